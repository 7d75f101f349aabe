//! What a check has found.

use std::fmt;

use crate::error::{Error, ErrorKind};

macro_rules! causes {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        /// What sort of thing a [`Finding`] reports. It prints as its [code](Self::code).
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Cause {
            $($(#[$doc])* $name,)*
        }

        impl Cause {
            /// Every cause.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// A name such as `no-worker`, which stays the same in every release.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$name => $code,)*
                }
            }
        }
    };
}

causes! {
    /// No worker is alive.
    NoWorker = "no-worker",
    /// A group has no worker while another keeps up.
    AbandonedGroup = "abandoned-group",
    /// The group is paused.
    Paused = "paused",
    /// Jobs wait for a tenant that is paused.
    PausedTenant = "paused-tenant",
    /// Jobs wait under a limit.
    Limited = "limited",
    /// The workers are behind.
    Backlog = "backlog",
    /// The queue is at its cap.
    QueueFull = "queue-full",
    /// No worker handles some jobs' kind.
    UnknownKind = "unknown-kind",
    /// The workers' type does not fit some payloads.
    Undecodable = "undecodable",
    /// The workers lack a codec or a key for some jobs.
    MissingCodec = "missing-codec",
    /// Workers keep dying with the same jobs.
    CrashLoop = "crash-loop",
    /// An attempt is far past its timeout.
    OverdueAttempt = "overdue-attempt",
    /// The group has dead letters.
    DeadLetters = "dead-letters",
    /// The group has suspended jobs.
    Suspended = "suspended",
    /// A workflow has a signal that none of its waits takes.
    UnreadSignal = "unread-signal",
    /// A schedule is paused.
    PausedSchedule = "paused-schedule",
    /// No live worker declares a schedule that one once did.
    OrphanedSchedule = "orphaned-schedule",
    /// Something could not be checked.
    Unreadable = "unreadable",
    /// A server drops keys when it is full.
    Eviction = "eviction",
    /// A server can lose jobs when it restarts.
    Persistence = "persistence",
    /// A server is nearly full, or has no limit.
    Memory = "memory",
    /// The URL turns TLS verification off.
    UnverifiedTls = "unverified-tls",
    /// No relay has reported on an outbox for long.
    NoRelay = "no-relay",
    /// Rows wait in an outbox.
    OutboxBacklog = "outbox-backlog",
    /// An outbox has rows that cannot become jobs.
    RowsSetAside = "rows-set-aside",
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.code())
    }
}

/// How much a [`Finding`] matters. The graver sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// Jobs are held up or at risk.
    Problem,
    /// Worth knowing, but possibly intended.
    Note,
}

impl Severity {
    /// `problem` or `note`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Problem => "problem",
            Self::Note => "note",
        }
    }
}

/// Something that holds jobs up or puts them at risk, with what to do about it. Made by
/// [`Client::examine`](crate::Client::examine), [`examine_servers`](crate::Client::examine_servers) and
/// [`Report::findings`](crate::outbox::Report::findings).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    severity: Severity,
    cause: Cause,
    subject: Subject,
    message: String,
    fix: String,
}

impl Finding {
    /// The finding for a queue that could not be read.
    pub fn unreadable(queue: &str, error: &Error) -> Self {
        let fix = match error.kind() {
            ErrorKind::UnknownQueue | ErrorKind::InvalidInput => {
                "If it is no longer used, SREM its name from the set PREFIX:queues. If it is, find out \
                 what removed its keys; its next job or worker declares it again."
            }
            ErrorKind::Unsupported => "Use a release that knows its format.",
            ErrorKind::Unavailable | ErrorKind::Auth | ErrorKind::Tls => {
                "Check that the server which holds it is up, and accepts this client."
            }
            _ => "Find the program that wrote to its keys, and mend the key or move it away.",
        };
        let message = format!("It cannot be read: {error}.");
        Subject::of(queue, None).problem(Cause::Unreadable, message, fix)
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What sort of thing it is.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The address of the server that it is about, if it is about one.
    pub fn server(&self) -> Option<&str> {
        self.subject.server.as_deref()
    }

    /// The name of the outbox that it is about, if it is about one.
    pub fn outbox(&self) -> Option<&str> {
        self.subject.outbox.as_deref()
    }

    /// The queue that it is about, if it is about one.
    pub fn queue(&self) -> Option<&str> {
        self.subject.queue.as_deref()
    }

    /// The group, unless it is about a whole queue or a server.
    pub fn group(&self) -> Option<&str> {
        self.subject.group.as_deref()
    }

    /// What was found, in words that may change between releases.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do. Commands and settings in it stand between backticks.
    pub fn fix(&self) -> &str {
        &self.fix
    }
}

/// What a finding is about.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Subject {
    server: Option<String>,
    outbox: Option<String>,
    queue: Option<String>,
    group: Option<String>,
}

impl Subject {
    pub(super) fn server(address: &str) -> Self {
        Self { server: Some(address.to_owned()), ..Self::default() }
    }

    pub(super) fn outbox(name: &str) -> Self {
        Self { outbox: Some(name.to_owned()), ..Self::default() }
    }

    pub(super) fn of(queue: &str, group: Option<&str>) -> Self {
        Self { queue: Some(queue.to_owned()), group: group.map(str::to_owned), ..Self::default() }
    }

    pub(super) fn problem(
        &self,
        cause: Cause,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        let (subject, message, fix) = (self.clone(), message.into(), fix.into());
        Finding { severity: Severity::Problem, cause, subject, message, fix }
    }

    pub(super) fn note(
        &self,
        cause: Cause,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Finding {
        Finding { severity: Severity::Note, ..self.problem(cause, message, fix) }
    }

    /// A `rillwork` command line for this queue and group, in backticks.
    pub(super) fn command(&self, subcommand: &str, options: &str) -> String {
        let group = self.group.as_ref().map(|group| format!(" --group {group}"));
        let (queue, group) = (self.queue.as_deref().unwrap_or_default(), group.unwrap_or_default());
        format!("`{}`", format!("rillwork {subcommand} {queue}{group} {options}").trim_end())
    }
}
