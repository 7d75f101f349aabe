//! Finds the server program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fmt, io, path};

use crate::install::REDIS;

/// The environment variable that gives the path of the server to test against.
pub const SERVER_VAR: &str = "RILLWORK_SERVER";

const OLDEST_MAJOR: u32 = 7;

/// A Redis or Valkey server program, version 7.0 or newer.
#[derive(Clone, Debug)]
pub struct ServerBinary {
    path: PathBuf,
    version: String,
}

impl ServerBinary {
    /// The server that [`SERVER_VAR`] names, else `redis-server` or `valkey-server` from `PATH`,
    /// else one newly installed with the system's package manager.
    pub fn find() -> io::Result<Self> {
        // Failure is remembered too, so that each test does not repeat a hopeless installation.
        static FOUND: OnceLock<Result<ServerBinary, String>> = OnceLock::new();
        let found = FOUND.get_or_init(|| Self::search().map_err(|error| error.to_string()));
        found.clone().map_err(io::Error::other)
    }

    /// The server at `path`, once its version has been checked.
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        // Symbolic links stay unresolved: the program picks its role from the name it is called by.
        let path = path::absolute(path)?;
        let fail = |why: &str| io::Error::other(format!("{} {why}", path.display()));
        let output = Command::new(&path).arg("--version").output();
        let output = output.map_err(|error| fail(&format!("cannot be run: {error}")))?;
        let banner = String::from_utf8_lossy(&output.stdout);
        let (major, version) =
            parse_version(&banner).ok_or_else(|| fail("is not a Redis or Valkey server"))?;
        if major < OLDEST_MAJOR {
            return Err(fail(&format!(
                "is version {version}, but rillwork needs {OLDEST_MAJOR}.0 or newer; \
                 install a newer server, or set {SERVER_VAR} to the path of one"
            )));
        }
        Ok(Self { version: version.to_owned(), path })
    }

    /// The absolute path of the program.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The version, such as `7.0.15`.
    pub fn version(&self) -> &str {
        &self.version
    }

    fn search() -> io::Result<Self> {
        if let Some(path) = env::var_os(SERVER_VAR).filter(|path| !path.is_empty()) {
            return Self::at(path);
        }
        if REDIS.installed().is_empty() {
            REDIS.install()?;
        }
        let mut failure = io::Error::other(format!(
            "a server was installed but is not in PATH; set {SERVER_VAR} to its path"
        ));
        for path in REDIS.installed() {
            match Self::at(path) {
                Ok(binary) => return Ok(binary),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

impl fmt::Display for ServerBinary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path.display(), self.version)
    }
}

fn parse_version(banner: &str) -> Option<(u32, &str)> {
    let version = banner.split_whitespace().find_map(|word| word.strip_prefix("v="))?;
    Some((version.split('.').next()?.parse().ok()?, version))
}

#[cfg(test)]
mod tests {
    use super::parse_version;

    #[test]
    fn versions_are_read_from_the_banner() {
        assert_eq!(parse_version("Redis server v=6.2.14 sha=0:0 bits=64"), Some((6, "6.2.14")));
        assert_eq!(parse_version("Valkey server v=10.0.1 sha=0:0"), Some((10, "10.0.1")));
        assert_eq!(parse_version("redis-cli 7.0.15"), None);
    }
}
