//! Just enough RESP2 and RESP3 to find where a command or a reply ends.

use std::io::{BufRead, Read};
use std::ops::Range;
use std::str;

/// One whole value, as it was on the wire.
#[derive(Debug, Default)]
pub(super) struct Frame {
    pub(super) bytes: Vec<u8>,
    bulk_strings: Vec<Range<usize>>,
}

impl Frame {
    /// Reads one frame. `None` at the end of the stream, or at a line that is empty or does not end in CRLF.
    pub(super) fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut frame = Self::default();
        let mut missing = 1_usize;
        while missing > 0 {
            missing -= 1;
            let start = frame.bytes.len();
            reader.read_until(b'\n', &mut frame.bytes).ok()?;
            let (kind, rest) = frame.bytes[start..].strip_suffix(b"\r\n")?.split_first()?;
            // Nulls have length -1 and nothing after the header.
            let length = str::from_utf8(rest).ok().and_then(|text| text.parse::<u32>().ok());
            match (kind, length.map(|length| length as usize)) {
                (b'*' | b'~' | b'>', Some(length)) => missing += length,
                (b'%', Some(length)) => missing += 2 * length,
                // Attributes come before the value that they describe.
                (b'|', Some(length)) => missing += 2 * length + 1,
                (b'$' | b'=' | b'!', Some(length)) => {
                    let body = frame.bytes.len();
                    let read = reader.take(length as u64 + 2).read_to_end(&mut frame.bytes).ok()?;
                    if read < length + 2 {
                        return None;
                    }
                    frame.bulk_strings.push(body..body + length);
                }
                _ => {}
            }
        }
        Some(frame)
    }

    /// Whether this is a published message, which answers no command.
    pub(super) fn is_unsolicited(&self) -> bool {
        matches!(self.bytes[0], b'*' | b'>')
            && matches!(self.strings().next(), Some(b"message" | b"pmessage" | b"smessage"))
    }

    fn strings(&self) -> impl Iterator<Item = &[u8]> {
        self.bulk_strings.iter().map(|range| &self.bytes[range.clone()])
    }
}

/// A command on its way through a [`Proxy`](super::Proxy).
#[derive(Debug)]
pub struct Request<'a> {
    args: Vec<&'a [u8]>,
}

impl<'a> Request<'a> {
    pub(super) fn new(frame: &'a Frame) -> Self {
        Self { args: frame.strings().collect() }
    }

    /// The name and the arguments.
    pub fn args(&self) -> &[&'a [u8]] {
        &self.args
    }

    /// The name, in upper case.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.args.first().copied().unwrap_or_default()).to_uppercase()
    }

    /// Whether the command has this name, in any case.
    pub fn is(&self, name: &str) -> bool {
        self.args.first().is_some_and(|first| first.eq_ignore_ascii_case(name.as_bytes()))
    }

    /// Whether `needle` occurs within any argument.
    pub fn contains(&self, needle: impl AsRef<[u8]>) -> bool {
        let needle = needle.as_ref();
        needle.is_empty()
            || self.args.iter().any(|arg| arg.windows(needle.len()).any(|part| part == needle))
    }

    /// Rewrites a call of a script so that it runs only with `lua` in front. A call by hash gets an unknown hash, so
    /// that the client sends the text. `None` for any other command.
    pub(super) fn with_prefix(&self, lua: &str) -> Option<Vec<u8>> {
        let [name, script, rest @ ..] = &self.args[..] else { return None };
        let script = match &*self.name() {
            "EVAL" | "EVAL_RO" => [lua.as_bytes(), script].concat(),
            "EVALSHA" | "EVALSHA_RO" => vec![b'0'; script.len()],
            _ => return None,
        };
        Some(redis::Cmd::new().arg(name).arg(script).arg(rest).get_packed_command())
    }

    /// How many replies the command gets: one, or one for each channel that it subscribes to or leaves.
    pub(super) fn replies(&self) -> usize {
        if self.name().ends_with("SUBSCRIBE") { (self.args.len() - 1).max(1) } else { 1 }
    }
}

/// A command that makes the server reply with this error. Coming from the server, the error keeps its place among the
/// other replies.
pub(super) fn request_for_error(text: &str) -> Vec<u8> {
    redis::cmd("EVAL").arg("return { err = ARGV[1] }").arg(0).arg(text).get_packed_command()
}

#[cfg(test)]
mod tests {
    use super::Frame;

    #[test]
    fn a_frame_is_read_whole_or_not_at_all() {
        let frames: [&[u8]; 5] = [
            b":12\r\n",
            b"$-1\r\n",
            b"*2\r\n$4\r\n\r\n\xff\0\r\n*-1\r\n",
            b"%1\r\n+key\r\n~2\r\n_\r\n$0\r\n\r\n",
            b"|1\r\n+ttl\r\n:1\r\n#t\r\n",
        ];
        for bytes in frames {
            let stream = [bytes, b"+next\r\n"].concat();
            assert_eq!(Frame::read(&mut &stream[..]).unwrap().bytes, bytes);
            for end in 0..bytes.len() {
                assert!(Frame::read(&mut &bytes[..end]).is_none());
            }
        }
    }
}
