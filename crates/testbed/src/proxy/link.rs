//! One client connection and its connection to the server.

use std::io::{self, BufReader};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::line::Line;
use super::resp::{Frame, Request};
use super::{Fault, FaultHandle, Shared, State};
use crate::poll::INTERVAL;
use crate::port::loopback;

#[derive(Debug)]
pub(super) struct Link {
    client: TcpStream,
    /// `None` for a connection that was opened during `Proxy::blackhole`.
    upstream: Option<TcpStream>,
    closed: AtomicBool,
    /// Whether a blackhole has swallowed some of this connection's traffic.
    gap: AtomicBool,
    watch: Mutex<Watch>,
}

/// The faults that wait for a reply.
#[derive(Debug, Default)]
struct Watch {
    /// Each fault, with the number of the reply that it waits for, counted from the start of the connection.
    waiting: Vec<(usize, FaultHandle)>,
    hung_up: bool,
}

impl Link {
    pub(super) fn open(client: TcpStream, upstream_port: u16, shared: &Shared) -> io::Result<()> {
        let mut state = shared.lock();
        state.accepted += 1;
        client.set_nodelay(true)?;
        let mut upstream = None;
        if !state.blackholed {
            // Bounded, because a frozen server's backlog can fill up and the lock is held.
            let socket =
                TcpStream::connect_timeout(&loopback(upstream_port), Duration::from_secs(1))?;
            socket.set_nodelay(true)?;
            upstream = Some(socket);
        }
        let gap = AtomicBool::new(upstream.is_none());
        let link =
            Arc::new(Self { client, upstream, gap, closed: false.into(), watch: Mutex::default() });
        state.links.retain(|link| link.strong_count() > 0);
        state.links.push(Arc::downgrade(&link));

        let mut to_server = None;
        if let Some(upstream) = &link.upstream {
            let (reader, writer) = (upstream.try_clone()?, link.client.try_clone()?);
            // Only half closed, so that the server still runs and answers what it was sent.
            to_server = Some(Line::start(upstream.try_clone()?, |socket| {
                let _ = socket.shutdown(Shutdown::Write);
            }));
            let (owner, controls) = (link.clone(), shared.clone());
            let to_client = Line::start(writer, move |_| {
                if !owner.swallows(&controls.lock()) {
                    owner.close_client();
                }
            });
            let (link, shared) = (link.clone(), shared.clone());
            thread::spawn(move || link.relay_replies(reader, &to_client, &shared));
        }
        let shared = shared.clone();
        thread::spawn(move || {
            link.relay_requests(to_server.as_ref(), &shared);
            link.close_client();
        });
        Ok(())
    }

    pub(super) fn is_open(&self) -> bool {
        !self.closed.load(SeqCst)
    }

    pub(super) fn has_gap(&self) -> bool {
        self.gap.load(SeqCst)
    }

    pub(super) fn cut(&self) {
        self.close_client();
        // The server's side stays open while a fault waits: a held command needs its login and selected database.
        if let (Some(upstream), true) = (&self.upstream, self.watch.lock().waiting.is_empty()) {
            let _ = upstream.shutdown(Shutdown::Both);
        }
    }

    fn close_client(&self) {
        self.closed.store(true, SeqCst);
        let _ = self.client.shutdown(Shutdown::Both);
    }

    /// Whether to drop traffic, as during a blackhole and ever after a gap. It takes the locked state so that `restore`
    /// cannot miss a gap.
    fn swallows(&self, state: &State) -> bool {
        self.gap.fetch_or(state.blackholed, SeqCst) || state.blackholed
    }

    fn relay_requests(&self, to_server: Option<&Line>, shared: &Shared) {
        let mut reader = BufReader::new(&self.client);
        let mut replies_due = 0;
        while let Some(frame) = Frame::read(&mut reader).filter(|_| self.is_open()) {
            let request = Request::new(&frame);
            let mut state = shared.lock();
            state.record(&request);
            let Some(to_server) = to_server.filter(|_| !self.swallows(&state)) else { continue };
            let matched = state.armed.iter_mut().position(|armed| (armed.matches)(&request));
            let handle = matched.map(|index| state.armed.remove(index).handle);
            let delay = state.delay;
            let substitute = state.substitute(&request);
            drop(state);
            replies_due += request.replies();
            let bytes = substitute.unwrap_or(frame.bytes);

            match handle.as_ref().map(|handle| (handle.fault, handle)) {
                None => to_server.send(bytes, delay),
                Some((Fault::DropRequest, handle)) => return handle.fire(),
                Some((Fault::DropReply, handle)) => {
                    self.watch_reply(replies_due, handle);
                    to_server.send(bytes, delay);
                    // Hanging up now would abort a blocking read before it has a reply to lose.
                    let _ = io::copy(&mut reader, &mut io::sink());
                    return;
                }
                Some((Fault::Hold | Fault::HoldAndCut, handle)) => {
                    self.watch_reply(replies_due, handle);
                    if !self.hold(handle, shared) {
                        return;
                    }
                    to_server.send(bytes, delay);
                }
            }
        }
    }

    /// Holds a command until it is released or the proxy is dropped, and says whether it was released.
    fn hold(&self, handle: &FaultHandle, shared: &Shared) -> bool {
        handle.fire();
        if handle.fault == Fault::HoldAndCut {
            self.close_client();
        }
        while !handle.released() && !shared.lock().dropped {
            thread::sleep(INTERVAL);
        }
        handle.released()
    }

    fn watch_reply(&self, position: usize, handle: &FaultHandle) {
        let mut watch = self.watch.lock();
        if watch.hung_up {
            handle.settle();
        } else {
            watch.waiting.push((position, handle.clone()));
        }
    }

    fn relay_replies(&self, upstream: TcpStream, to_client: &Line, shared: &Shared) {
        let mut reader = BufReader::new(upstream);
        let mut replies = 0;
        while let Some(frame) = Frame::read(&mut reader) {
            replies += usize::from(!frame.is_unsolicited());
            let due = self.watch.lock().waiting.extract_if(.., |(at, _)| *at <= replies).next();
            if let Some((_, handle)) = due {
                handle.settle();
                if handle.fault == Fault::DropReply {
                    break;
                }
            }
            let state = shared.lock();
            if !self.swallows(&state) {
                to_client.send(frame.bytes, state.delay);
            }
        }
        let mut watch = self.watch.lock();
        watch.hung_up = true;
        watch.waiting.drain(..).for_each(|(_, handle)| handle.settle());
    }
}
