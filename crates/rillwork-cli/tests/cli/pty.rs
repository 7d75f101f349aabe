//! Runs the command on a terminal.

use std::{
    fs::File,
    io::{Read, Write},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use rustix::{
    fs::{Mode, OFlags},
    pty::{self, OpenptFlags},
};
use testbed::wait_until;

pub(crate) struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    pub(crate) fn run(mut command: Command) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let path = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let side = || rustix::fs::open(&*path, flags, Mode::empty()).unwrap();
        command.env("TERM", "xterm").stdin(side()).stdout(side()).stderr(side());
        let child = command.spawn().unwrap();

        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut display, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        let reader = thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut chunk) {
                shown.lock().unwrap().extend(&chunk[..count]);
            }
        });
        Self { child, keyboard, screen, reader }
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub(crate) fn shows(self, text: &str) -> Self {
        wait_until(&format!("the terminal shows {text:?}"), || self.screen().contains(text));
        self
    }

    pub(crate) fn types(mut self, text: &str) -> Self {
        self.keyboard.write_all(text.as_bytes()).unwrap();
        self
    }

    /// Gives all that was shown.
    #[track_caller]
    pub(crate) fn exits(mut self, code: i32) -> String {
        wait_until("the command ends", || self.reader.is_finished());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.screen());
        self.screen()
    }
}

impl Drop for Terminal {
    /// A failed test may leave the command at its prompt.
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
