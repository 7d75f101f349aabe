use std::{borrow::Cow, time::Duration};

use bytes::{Bytes, BytesMut};
use fred::types::Value;

use super::failure;
use crate::{
    error::{Error, ErrorKind, Signal},
    job::{EntryId, JobId},
    store::script::Script,
};

/// How long a healthy server may take over a small command.
const PATIENCE: Duration = Duration::from_secs(3);

/// A request, kept whole so that it can be sent again.
#[derive(Clone)]
pub(crate) struct Command {
    pub(super) name: &'static str,
    pub(super) args: Vec<Value>,
    pub(super) slot: u16,
    script: Option<&'static Script>,
    scratch: Scratch,
    bytes: usize,
    pub(super) blocks_for: Duration,
}

impl Command {
    pub(crate) fn new(name: &'static str, slot: u16) -> Self {
        let (args, scratch) = (Vec::with_capacity(12), Scratch::default());
        Self { name, args, slot, script: None, scratch, bytes: 0, blocks_for: Duration::ZERO }
    }

    /// A call of a script. The first `keys` arguments added are its keys.
    pub(in crate::store) fn script(script: &'static Script, slot: u16, keys: usize) -> Self {
        Self { script: Some(script), ..Self::new("EVALSHA", slot) }.arg(script.sha()).arg(keys)
    }

    /// The same call with the script's text, for a server that does not have it.
    pub(super) fn with_source(&self) -> Cow<'_, Self> {
        let Some(script) = self.script else { return Cow::Borrowed(self) };
        let mut command = Self { name: "EVAL", ..self.clone() };
        if let Some(sha) = command.args.first_mut() {
            *sha = Value::Bytes(script.source().into_bytes(&mut command.scratch));
        }
        Cow::Owned(command)
    }

    /// Turns the server's error text into an error. One that no user could have caused says where in a script it arose.
    pub(super) fn refusal(&self, text: &str) -> Error {
        let error = failure::from_server(text);
        match self.script.and_then(|script| script.origin_of(text)) {
            // The connection was let in once, so its token has expired since.
            _ if (error.kind(), error.signal()) == (ErrorKind::Auth, Some(Signal::Reconnect)) => {
                error.with_signal(Signal::LoggedOut)
            }
            Some(origin) if error.kind() == ErrorKind::Server => error.context(origin),
            _ => error,
        }
    }

    pub(crate) fn arg(mut self, arg: impl Arg) -> Self {
        self.push(arg);
        self
    }

    pub(crate) fn args<A: Arg>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        let args = args.into_iter();
        self.args.reserve(args.size_hint().0);
        args.for_each(|arg| self.push(arg));
        self
    }

    pub(crate) fn push(&mut self, arg: impl Arg) {
        let bytes = arg.into_bytes(&mut self.scratch);
        self.bytes += bytes.len();
        self.args.push(Value::Bytes(bytes));
    }

    pub(crate) fn blocking(self, blocks_for: Duration) -> Self {
        Self { blocks_for, ..self }
    }

    /// The silence after which the connection is given up. A large request gets a second a megabyte.
    pub(super) fn patience(&self) -> Duration {
        PATIENCE + self.blocks_for + Duration::from_micros(self.bytes as u64)
    }
}

/// Everything is sent as bytes, since fred sends some other values in forms that Redis refuses.
pub(crate) trait Arg {
    fn into_bytes(self, scratch: &mut Scratch) -> Bytes;
}

/// Room for a command's short arguments. One with a buffer of its own would cost an allocation, and another when it is
/// first cloned.
#[derive(Clone, Default)]
pub(crate) struct Scratch(BytesMut);

impl Scratch {
    const BLOCK_BYTES: usize = 960;

    /// Gives what `write` adds, which is about `size` bytes.
    fn write(&mut self, size: usize, write: impl FnOnce(&mut BytesMut)) -> Bytes {
        if self.0.capacity() < size {
            self.0 = BytesMut::with_capacity(size.max(Self::BLOCK_BYTES));
        }
        write(&mut self.0);
        self.0.split().freeze()
    }

    fn copy(&mut self, bytes: &[u8]) -> Bytes {
        self.write(bytes.len(), |out| out.extend_from_slice(bytes))
    }
}

impl Arg for Bytes {
    fn into_bytes(self, _: &mut Scratch) -> Bytes {
        self
    }
}

impl Arg for &Bytes {
    fn into_bytes(self, _: &mut Scratch) -> Bytes {
        self.clone()
    }
}

impl Arg for &'static str {
    fn into_bytes(self, _: &mut Scratch) -> Bytes {
        Bytes::from_static(self.as_bytes())
    }
}

impl Arg for String {
    fn into_bytes(self, _: &mut Scratch) -> Bytes {
        self.into()
    }
}

impl Arg for bool {
    fn into_bytes(self, scratch: &mut Scratch) -> Bytes {
        if self { "1" } else { "0" }.into_bytes(scratch)
    }
}

macro_rules! integer_args {
    ($($integer:ty),*) => {$(
        impl Arg for $integer {
            fn into_bytes(self, scratch: &mut Scratch) -> Bytes {
                scratch.copy(itoa::Buffer::new().format(self).as_bytes())
            }
        }
    )*};
}

integer_args!(u8, u32, u64, usize);

impl Arg for Duration {
    fn into_bytes(self, scratch: &mut Scratch) -> Bytes {
        crate::job::time::millis(self).into_bytes(scratch)
    }
}

impl Arg for JobId {
    fn into_bytes(self, scratch: &mut Scratch) -> Bytes {
        scratch.copy(&self.to_ascii())
    }
}

impl Arg for EntryId {
    fn into_bytes(self, scratch: &mut Scratch) -> Bytes {
        scratch.write(Self::USUAL_TEXT_BYTES, |out| self.write(out))
    }
}
