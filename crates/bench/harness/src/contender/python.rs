//! The contenders in `crates/bench/python`, each in a virtual environment of its own, since they
//! need different versions of redis-py.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use testbed::Process;

/// Long enough for a first release build of rillwork.
const INSTALL_LIMIT: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Package {
    Rillwork,
    Chasquimq,
    Taskiq,
    Celery,
}

impl Package {
    /// The contender's name, which also names its module, its requirements file and its virtual environment.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Rillwork => "rillwork-py",
            Self::Chasquimq => "chasquimq-py",
            Self::Taskiq => "taskiq",
            Self::Celery => "celery",
        }
    }

    /// Brings its environment up to date. rillwork comes from `wheel`, or else from its sources.
    pub(crate) fn install(self, wheel: Option<&Path>) -> Result<()> {
        let name = self.name();
        eprintln!("Installing {name}");
        if !self.environment().join("bin/pip").exists() {
            run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(self.environment()))?;
        }
        run(self.pip_install("-r").arg(in_bench(&format!("python/requirements/{name}.txt"))))?;
        if self == Self::Rillwork {
            // Reinstalled every time: only Cargo knows what has changed, and it rebuilds only that.
            let sources = in_bench("../rillwork-py");
            run(self.pip_install("--force-reinstall").arg(wheel.unwrap_or(&sources)))?;
        }
        Ok(())
    }

    /// The command that runs `trial.py` for this package. The caller adds the remaining arguments.
    pub(crate) fn trial(self) -> Command {
        let mut command = self.python();
        command.arg("-B").arg(in_bench("python/trial.py")).arg(self.name());
        // Celery would prefer a broker that the environment names to the one that it is given.
        let is_needed = |name: &_| name == "PATH" || name == "LD_LIBRARY_PATH";
        command.env_clear().envs(env::vars_os().filter(|(name, _)| is_needed(name)));
        command
    }

    fn pip_install(self, option: &str) -> Command {
        let mut command = self.python();
        command.args(["-m", "pip", "install", "--disable-pip-version-check", option]);
        // `cargo run` sets these, and ring's build script watches them, so passing them on would cause a rebuild.
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
                command.env_remove(name);
            }
        }
        command
    }

    fn python(self) -> Command {
        Command::new(self.environment().join("bin/python"))
    }

    fn environment(self) -> PathBuf {
        in_bench("target/python").join(self.name())
    }
}

fn in_bench(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn run(command: &mut Command) -> Result<()> {
    // `Process` would panic for a program that is missing.
    let version = Command::new(command.get_program()).arg("--version").output();
    version.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let child = Process::spawn(command);
    let status = child.wait_within(INSTALL_LIMIT);
    ensure!(status.success(), "{command:?} failed ({status}):\n{}", child.output());
    Ok(())
}
