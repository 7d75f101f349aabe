//! The Lua scripts, each joined to the helper files that its first line names.

use std::sync::OnceLock;

macro_rules! includes {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("lua/include/", $name, ".lua")))),*]
    };
}

const INCLUDES: &[(&str, &str)] = includes!(
    "batch",
    "census",
    "dead",
    "ending",
    "enqueue_ready",
    "header",
    "history",
    "intake",
    "key_upkeep",
    "keyed",
    "limits",
    "places",
    "prelude",
    "shared",
    "workers"
);

pub(super) struct Script {
    body: &'static str,
    joined: OnceLock<(String, String)>,
}

impl Script {
    pub(super) const fn new(body: &'static str) -> Self {
        Self { body, joined: OnceLock::new() }
    }

    pub(super) fn source(&self) -> &str {
        &self.joined().0
    }

    pub(super) fn sha(&self) -> &str {
        &self.joined().1
    }

    fn joined(&self) -> &(String, String) {
        self.joined.get_or_init(|| {
            let first_line = self.body.lines().next().unwrap_or_default();
            let named = first_line.split([' ', ',', '.']);
            let includes = named.filter_map(|word| INCLUDES.iter().find(|(name, _)| *name == word));
            let source: String = includes.map(|(_, text)| *text).chain([self.body]).collect();
            let sha = fred::util::sha1_hash(&source);
            (source, sha)
        })
    }
}

/// The script in `lua/NAME.lua`.
macro_rules! script {
    ($name:literal) => {{
        use $crate::store::script::Script;
        static SCRIPT: Script = Script::new(include_str!(concat!("lua/", $name, ".lua")));
        &SCRIPT
    }};
}

pub(super) use script;
