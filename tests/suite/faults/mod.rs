//! Workers, connections and servers that fail.
