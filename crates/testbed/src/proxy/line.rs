//! Writes frames to one socket, each after its delay. Every frame has its own due time, so delays do not add up.

use std::io::{self, BufWriter, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

pub(super) struct Line(Sender<(Instant, Vec<u8>)>);

impl Line {
    /// `finish` runs once the line is dropped and all is written, or once a write fails.
    pub(super) fn start(
        socket: TcpStream,
        finish: impl FnOnce(&TcpStream) + Send + 'static,
    ) -> Self {
        let (sender, frames) = mpsc::channel();
        thread::spawn(move || {
            let _ = write_all(&socket, &frames);
            finish(&socket);
        });
        Self(sender)
    }

    pub(super) fn send(&self, frame: Vec<u8>, delay: Duration) {
        let _ = self.0.send((Instant::now() + delay, frame));
    }
}

fn write_all(socket: &TcpStream, frames: &Receiver<(Instant, Vec<u8>)>) -> io::Result<()> {
    let mut writer = BufWriter::new(socket);
    while let Ok(first) = frames.recv() {
        for (due, frame) in [first].into_iter().chain(frames.try_iter()) {
            if due > Instant::now() {
                writer.flush()?;
                thread::sleep(due.saturating_duration_since(Instant::now()));
            }
            writer.write_all(&frame)?;
        }
        writer.flush()?;
    }
    Ok(())
}
