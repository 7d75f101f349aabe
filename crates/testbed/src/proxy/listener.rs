//! An accept loop that gives up its port when dropped.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};

use crate::poll::{DEADLINE, poll};
use crate::port::loopback;

#[derive(Debug)]
pub(crate) struct Listener {
    port: u16,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(crate) fn start(port: u16, serve: impl Fn(TcpStream) + Send + 'static) -> Self {
        // A child being spawned on another thread briefly holds a copy of the previous socket.
        let socket = poll(DEADLINE, || TcpListener::bind(loopback(port)).ok())
            .unwrap_or_else(|| panic!("the proxy cannot listen on port {port}"));
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = stopping.clone();
        let thread = thread::spawn(move || {
            socket.incoming().take_while(|_| !stop.load(SeqCst)).flatten().for_each(serve);
        });
        Self { port, stopping, thread: Some(thread) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        // The only portable way to wake a blocked `accept`.
        let _ = TcpStream::connect(loopback(self.port));
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
