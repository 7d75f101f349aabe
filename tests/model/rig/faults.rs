//! Makes one command inside a script fail.

use std::cell::Cell;

use testbed::{Proxy, Server};

use super::servers::{Servers, Topology};

/// `fail_nth.lua` counts this key down.
const COUNTDOWN: &str = "countdown";

/// The servers and, if commands are to fail, a proxy that puts `fail_nth.lua` in front of every script.
pub(crate) struct Redis {
    pub(super) servers: Servers,
    proxy: Option<Proxy>,
    is_armed: Cell<bool>,
    pub(crate) commands_failed: Cell<usize>,
}

impl Redis {
    pub(crate) fn start(topology: Topology, has_faults: bool) -> Self {
        let servers = Servers::start(topology);
        let proxy = has_faults.then(|| Proxy::start(servers.home().port()));
        Self { servers, proxy, is_armed: false.into(), commands_failed: 0.into() }
    }

    pub(super) fn server(&self) -> &Server {
        self.servers.home()
    }

    pub(super) fn url(&self) -> String {
        self.proxy.as_ref().map_or_else(|| self.servers.url(), Proxy::url)
    }

    /// Makes the `nth` command from now fail. The count runs across all scripts, including those of the workers'
    /// upkeep.
    pub(crate) fn fail_command(&self, nth: u32) {
        // The prefix is joined into one line, so that the script's own lines keep their numbers.
        let code =
            include_str!("fail_nth.lua").lines().filter(|line| !line.trim().starts_with("--"));
        self.server().run(&["SET", COUNTDOWN, &nth.to_string()]);
        self.proxy.as_ref().unwrap().prefix_scripts(Some(code.collect::<Vec<_>>().join(" ")));
        self.is_armed.set(true);
    }

    /// Whether the chosen command has been reached.
    pub(crate) fn has_failed(&self) -> bool {
        self.is_armed.get() && self.server().query::<i64>(&["GET", COUNTDOWN]) <= 0
    }

    pub(crate) fn has_ever_failed(&self) -> bool {
        self.commands_failed.get() > 0 || self.has_failed()
    }

    pub(crate) fn disarm(&self) {
        if let (true, Some(proxy)) = (self.is_armed.take(), &self.proxy) {
            proxy.prefix_scripts(None);
            // Reads and resets the countdown in one command: scripts in flight still count down, and could fail between
            // two.
            let left: i64 = self.server().query(&["SET", COUNTDOWN, "0", "GET"]);
            self.commands_failed.set(self.commands_failed.get() + usize::from(left <= 0));
        }
    }
}
