//! What operators and other programs use.
