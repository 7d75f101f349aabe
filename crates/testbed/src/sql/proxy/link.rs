//! One client connection and its connection to the server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use super::record::occurrences;
use super::{Shared, State};
use crate::FaultHandle;
use crate::port::loopback;

const CHUNK: usize = 16 << 10;

/// Bounds the waits for a server that may be frozen, or may never hang up.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Link {
    client: TcpStream,
    upstream: TcpStream,
    /// The fault that waits for a reply.
    fault: OnceLock<FaultHandle>,
}

impl Link {
    pub(super) fn open(client: TcpStream, upstream_port: u16, shared: &Shared) -> io::Result<()> {
        let upstream = TcpStream::connect_timeout(&loopback(upstream_port), PATIENCE)?;
        client.set_nodelay(true)?;
        upstream.set_nodelay(true)?;
        let link = Arc::new(Self { client, upstream, fault: OnceLock::new() });
        let mut state = shared.lock();
        state.links.retain(|link| link.strong_count() > 0);
        state.links.push(Arc::downgrade(&link));

        let (sender, shared, stream) = (link.clone(), shared.clone(), state.record.open());
        thread::spawn(move || {
            let _ = sender.relay_requests(stream, &shared);
            // Only half closed, so that the server still runs and answers what it was sent.
            let _ = sender.upstream.shutdown(Shutdown::Write);
        });
        thread::spawn(move || {
            let _ = link.relay_replies();
            link.cut();
        });
        Ok(())
    }

    pub(super) fn cut(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.upstream.shutdown(Shutdown::Both);
    }

    fn relay_requests(&self, stream: usize, shared: &Shared) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK];
        // The latest chunk and some bytes before it, since a marker may begin in an earlier read.
        let mut recent = Vec::new();
        while let count @ 1.. = (&self.client).read(&mut chunk)? {
            recent.drain(..recent.len().saturating_sub(CHUNK));
            recent.extend_from_slice(&chunk[..count]);
            let mut state = shared.lock();
            state.record.append(stream, &chunk[..count]);
            self.take_fault(&mut state, &recent, count);
            drop(state);
            (&self.upstream).write_all(&chunk[..count])?;
        }
        Ok(())
    }

    /// Takes the oldest fault whose marker ends within the last `fresh` bytes.
    fn take_fault(&self, state: &mut State, recent: &[u8], fresh: usize) {
        let matched = state.armed.iter().position(|(marker, _)| {
            let start = recent.len().saturating_sub(fresh + marker.len() - 1);
            occurrences(&recent[start..], marker.as_bytes()) > 0
        });
        if let Some(index) = matched {
            self.fault.get_or_init(|| state.armed.remove(index).1);
        }
    }

    fn relay_replies(&self) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK];
        while let count @ 1.. = (&self.upstream).read(&mut chunk)? {
            if let Some(fault) = self.fault.get() {
                let _ = self.let_server_finish();
                fault.fire();
                break;
            }
            (&self.client).write_all(&chunk[..count])?;
        }
        Ok(())
    }

    /// Closes the sending side and waits for the server to hang up, by when it has run all that it was sent. The first
    /// bytes of a reply do not show that, since they may come before the commit.
    fn let_server_finish(&self) -> io::Result<u64> {
        self.upstream.shutdown(Shutdown::Write)?;
        self.upstream.set_read_timeout(Some(PATIENCE))?;
        io::copy(&mut &self.upstream, &mut io::sink())
    }
}
