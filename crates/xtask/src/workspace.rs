//! Files and commands in the workspace, from whatever directory a task was started in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub(crate) fn root() -> &'static Path {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    root.expect("this crate is two levels below the workspace")
}

pub(crate) fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Cargo, with `args` split at spaces.
pub(crate) fn cargo(args: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).args(args.split(' '));
    // `cargo run` sets these for this program. ring's build script watches them, so passing them on
    // would rebuild it, and all that depends on it, at every task.
    let own = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(own) {
        command.env_remove(name);
    }
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let args: Vec<_> = command.get_args().map(|arg| arg.to_string_lossy()).collect();
    let line = format!("{} {}", program.display(), args.join(" "));
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Builds `targets`, as in `--bin chaos`, reusing what `cargo xtask test` has compiled, and gives their folder.
///
/// It asks for the whole workspace and an example to get the same features as the tests. Cargo chooses features by the
/// packages that it is asked for, and by whether any target is an example or a test.
pub(crate) fn build_as_for_tests(targets: &str) -> Result<PathBuf> {
    run(&mut cargo(&format!("build --workspace --example quick_start {targets}")))?;
    Ok(target().join("debug"))
}

/// The files with this extension anywhere under `dir`, sorted.
pub(crate) fn files(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension().is_some_and(|actual| actual == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// `package` is a directory below the root.
pub(crate) fn npm(package: &str, args: &str) -> Command {
    let mut command = Command::new("npm");
    command.current_dir(root().join(package)).args(args.split(' '));
    command
}
