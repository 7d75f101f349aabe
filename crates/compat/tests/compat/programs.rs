//! The driver, as built on each library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

const PRESENT: &str = env!("CARGO_BIN_EXE_driver");
const EXAMPLE: &str = "released-driver";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    Released,
    Present,
}

impl Version {
    pub(crate) const BOTH: [Self; 2] = [Self::Released, Self::Present];

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Released => Self::Present,
            Self::Present => Self::Released,
        }
    }

    pub(crate) fn program(self) -> &'static Path {
        static RELEASED: LazyLock<PathBuf> = LazyLock::new(build_on_release);
        match self {
            Self::Released => &RELEASED,
            Self::Present => Path::new(PRESENT),
        }
    }
}

/// Builds the driver on the released library, as an example in the release's own workspace. There its dependencies get
/// the same features as in these tests, so with the same lock file and target directory only the released library is
/// left to compile.
fn build_on_release() -> PathBuf {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = package.ancestors().nth(2).unwrap();
    let released = root.join("target/released");
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    run(&mut Command::new(package.join("export-release")));

    copy_changed(&package.join("src"), &released.join("tests/examples").join(EXAMPLE));
    fs::copy(root.join("Cargo.lock"), released.join("Cargo.lock")).unwrap();

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--example", EXAMPLE, "--target-dir"]).arg(target);
    // ring's build script watches these, so passing them on would rebuild all that depends on it.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    run(cargo.current_dir(released));
    target.join("debug/examples").join(EXAMPLE)
}

/// Copies only the files that differ, so that Cargo does not rebuild for the others.
fn copy_changed(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (source, copy) = (fs::read(file.path()).unwrap(), to.join(file.file_name()));
        if fs::read(&copy).ok().as_ref() != Some(&source) {
            fs::write(copy, source).unwrap();
        }
    }
}

fn run(command: &mut Command) {
    let status = command.status().unwrap();
    assert!(status.success(), "cannot build the release: {command:?} ended with {status}");
}
