//! How the command ends when it does not succeed.

use std::{env, io, process::ExitCode};

use rillwork::ErrorKind;

use crate::{keys, output};

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Other = 1,
    Usage = 2,
    NotFound = 3,
    Unreachable = 4,
    Refused = 5,
    Problems = 6,
    SetAside = 7,
    Unconfirmed = 8,
    NoResult = 9,
    TimedOut = 10,
    Interrupted = 130,
}

impl Exit {
    pub(crate) fn of(error: &rillwork::Error) -> Self {
        Self::of_kind(error.kind())
    }

    fn of_kind(kind: ErrorKind) -> Self {
        use ErrorKind as Kind;
        match kind {
            Kind::InvalidUrl
            | Kind::InvalidInput
            | Kind::PayloadTooLarge
            | Kind::PayloadTooDeep
            | Kind::Encode => Self::Usage,
            Kind::UnknownQueue | Kind::UnknownGroup | Kind::UnknownJob => Self::NotFound,
            Kind::Unavailable | Kind::Auth | Kind::Tls => Self::Unreachable,
            Kind::InUse
            | Kind::QueueFull
            | Kind::OutOfMemory
            | Kind::Unsupported
            | Kind::Sharded => Self::Refused,
            Kind::Unconfirmed => Self::Unconfirmed,
            Kind::JobDied | Kind::JobExpired | Kind::JobCancelled => Self::NoResult,
            _ => Self::Other,
        }
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure { exit: self, message: message.into() }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

impl Failure {
    #[expect(clippy::needless_pass_by_value, reason = "made for `map_err`")]
    pub(crate) fn of_output(error: io::Error) -> Self {
        Exit::Other.because(format!("cannot write the output: {error}"))
    }

    pub(crate) fn report(self) -> ExitCode {
        report([format!("rillwork: {}", self.message).as_str()]);
        self.exit.into()
    }
}

impl From<rillwork::Error> for Failure {
    fn from(error: rillwork::Error) -> Self {
        Exit::of(&error).because(match error.kind() {
            ErrorKind::MissingCodec => format!("{error}; {}", keys::ADVICE),
            _ => error.to_string(),
        })
    }
}

impl From<rillwork_sql::Error> for Failure {
    fn from(error: rillwork_sql::Error) -> Self {
        use rillwork_sql::ErrorKind as Kind;
        let exit = match error.kind() {
            Kind::InvalidUrl | Kind::InvalidInput => Exit::Usage,
            Kind::Schema => Exit::NotFound,
            Kind::Auth | Kind::Unavailable => Exit::Unreachable,
            Kind::Rillwork(kind) => Exit::of_kind(kind),
            _ => Exit::Other,
        };
        exit.because(error.to_string())
    }
}

/// Errors quote arguments, and a URL that was put in the wrong place may hold a password.
pub(crate) fn report<'a>(lines: impl IntoIterator<Item = &'a str>) {
    let arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let urls: Vec<_> =
        arguments.filter_map(|text| Some(text[text.find("://")?..].trim().to_owned())).collect();
    for line in lines {
        let line = urls.iter().fold(line.to_owned(), |line, url| {
            let quoted = format!("{url:?}");
            line.replace(url, "://…").replace(&quoted[1..quoted.len() - 1], "://…")
        });
        output::notice(&line);
    }
}
