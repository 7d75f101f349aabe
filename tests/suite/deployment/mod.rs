//! Sentinel, Cluster, TLS, ACLs, confirmed writes and shards.
