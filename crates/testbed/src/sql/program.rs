//! Finds the program of a server.

use std::collections::BTreeMap;
use std::path::{self, PathBuf};
use std::{env, io};

use parking_lot::Mutex;

use crate::install::Software;

/// The program that the software's environment variable names, else an installed one. It is installed if missing.
pub(super) fn find(software: &Software) -> PathBuf {
    // Failure is remembered too, so that each test does not repeat a hopeless installation.
    static FOUND: Mutex<BTreeMap<&str, Result<PathBuf, String>>> = Mutex::new(BTreeMap::new());
    let search = || search(software).map_err(|error| error.to_string());
    let found = FOUND.lock().entry(software.var).or_insert_with(search).clone();
    found.unwrap_or_else(|error| panic!("{error}"))
}

fn search(software: &Software) -> io::Result<PathBuf> {
    let var = software.var;
    if let Some(path) = env::var_os(var).filter(|path| !path.is_empty()) {
        let path = path::absolute(path)?;
        let fail = |error| io::Error::other(format!("{var} is {}: {error}", path.display()));
        return path.canonicalize().map_err(fail);
    }
    if software.installed().is_empty() {
        software.install()?;
    }
    let lost = || format!("a server was installed but is not in PATH; set {var} to its path");
    // Links are resolved, because the program's tools are beside the real file.
    software.installed().first().ok_or_else(|| io::Error::other(lost()))?.canonicalize()
}
