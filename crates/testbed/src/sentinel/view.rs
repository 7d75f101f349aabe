//! What one sentinel believes.

use std::collections::HashMap;

use super::SERVICE;
use crate::Server;

type Record = HashMap<String, String>;

pub(super) fn primary_port(sentinel: &Server) -> Option<u16> {
    let (_host, port): (String, u16) =
        sentinel.probe(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE])?;
    Some(port)
}

/// Whether `sentinel` names `primary` and has no failover under way.
pub(super) fn is_idle_on(sentinel: &Server, primary: &Server) -> bool {
    flags(sentinel, "MASTERS", primary).is_some_and(|flags| !flags.contains("failover"))
}

/// Whether `sentinel` finds both servers well, and would promote the replica.
pub(super) fn is_ready(sentinel: &Server, primary: &Server, replica: &Server) -> bool {
    let promotable = |record: Record| {
        let wanted = [("flags", "slave"), ("role-reported", "slave"), ("master-link-status", "ok")];
        wanted.iter().all(|&(name, value)| record.get(name).is_some_and(|actual| actual == value))
    };
    flags(sentinel, "MASTERS", primary).is_some_and(|flags| flags == "master")
        && record(sentinel, "REPLICAS", replica).is_some_and(promotable)
        && sentinel.probe_info("sentinel_tilt") == Some(0_u8)
}

pub(super) fn reaches(sentinel: &Server, peer: &Server) -> bool {
    // Valkey keeps a peer's `master_down` after the failover is over.
    flags(sentinel, "SENTINELS", peer)
        .is_some_and(|flags| flags == "sentinel" || flags == "sentinel,master_down")
}

fn flags(sentinel: &Server, list: &str, server: &Server) -> Option<String> {
    record(sentinel, list, server)?.remove("flags")
}

fn record(sentinel: &Server, list: &str, server: &Server) -> Option<Record> {
    let service = if list == "MASTERS" { &[][..] } else { &[SERVICE] };
    let records: Vec<Record> = sentinel.probe(&[&["SENTINEL", list], service].concat())?;
    let port = server.port().to_string();
    records.into_iter().find(|record| record.get("port") == Some(&port))
}
