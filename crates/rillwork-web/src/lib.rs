//! A dashboard and Prometheus metrics for rillwork.
