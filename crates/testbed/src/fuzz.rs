//! Damage to valid encodings, for tests of parsers. Random bytes would seldom get past a parser's first check.

use std::{net::TcpListener, sync::LazyLock};

use fastrand::Rng;

/// Bytes to splice in: extreme lengths, bare and as MessagePack headers, and then sequences that are special in text.
const TOKENS: &[&[u8]] = &[
    b"\0\0\0\0",
    b"\xff\xff",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xc6\xff\xff\xff\xff",
    b"\xdb\x7f\xff\xff\xff",
    b"\xdd\xff\xff\xff\xff",
    b"\xdf\xff\xff\xff\xff",
    b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xd4\x53\xff",
    b"\xc0",
    b"\\ud800",
    b"%ff",
    b"null",
    b" ",
    b"\r\n",
    "é".as_bytes(),
    "\u{130}".as_bytes(),
    "\u{2003}".as_bytes(),
    "\u{feff}".as_bytes(),
    "\u{1f980}".as_bytes(),
];
const PUNCTUATION: &[u8] = b"\"\\{}[],:=~.-/#@%&";
const NUMBERS: &[&str] =
    &["0", "-1", "0.5", "65536", "4294967295", "4294967296", "18446744073709551615", "1e999"];
/// Depths of nesting: around the limit of 128 for payloads, and far past the limits of the parsing libraries.
const DEPTHS: &[usize] = &[2, 127, 129, 2000];

/// `valid` after a few edits, which depend only on `seed`.
pub fn mutate(valid: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (Rng::with_seed(seed), valid.to_vec());
    // Mostly a single edit, since each further one makes it less likely that a parser gets far.
    for _ in 0..pick(&mut random, &[1, 1, 1, 2, 2, 5]) {
        edit(&mut bytes, &mut random);
    }
    bytes
}

/// Like [`mutate`], for text. Bytes that are no longer UTF-8 become the replacement character.
pub fn mutate_text(valid: &str, seed: u64) -> String {
    String::from_utf8_lossy(&mutate(valid.as_bytes(), seed)).into_owned()
}

fn edit(bytes: &mut Vec<u8>, random: &mut Rng) {
    let (end, at) = (bytes.len(), random.usize(..=bytes.len()));
    let old = bytes.get(at).copied().unwrap_or_default();
    let (token, depth) = (pick(random, TOKENS), pick(random, DEPTHS));
    let digits = at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
    let digits =
        digits..digits + bytes[digits..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let next = |count: usize| at..end.min(at + count);
    let (range, new) = match random.u8(..12) {
        0 | 1 => (next(1), vec![old ^ (1 << random.u8(..8))]),
        2 => (next(1), vec![random.u8(..)]),
        3 => (next(0), vec![pick(random, PUNCTUATION)]),
        4 => (next(0), token.to_vec()),
        5 => (next(token.len()), token.to_vec()),
        6 => (next(random.usize(1..=8)), Vec::new()),
        7 => (at..end, Vec::new()),
        8 => (next(0), bytes[random.usize(..=end)..].iter().copied().take(40).collect()),
        9 => (digits, pick(random, NUMBERS).as_bytes().to_vec()),
        // Lists within lists, in JSON and in MessagePack.
        10 => (digits, [b"[".repeat(depth), b"]".repeat(depth)].concat()),
        _ => (next(0), vec![0x91; depth]),
    };
    bytes.splice(range, new);
}

fn pick<T: Copy>(random: &mut Rng, all: &[T]) -> T {
    all[random.usize(..all.len())]
}

/// The URL of a port of this process that never answers, for a client that only parses and encodes.
pub fn idle_url() -> String {
    static PORT: LazyLock<TcpListener> =
        LazyLock::new(|| TcpListener::bind("127.0.0.1:0").expect("a port is free"));
    format!("redis://{}", PORT.local_addr().expect("it is bound"))
}

/// A configuration of proptest that runs the same cases each time. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override it.
///
/// It is a macro so that programs which use this crate need not build proptest.
#[macro_export]
macro_rules! seeded {
    () => {
        ::proptest::test_runner::Config {
            rng_seed: ::proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..::proptest::test_runner::Config::default()
        }
    };
}
