//! Initialised data directories, kept between runs because making one takes seconds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::SqlServer;
use super::engine::Engine;
use super::home::{Home, Owner};
use crate::install::{lock, own_dir};

/// Gives `home` a data directory with the user and the empty database.
pub(super) fn fill(home: &Home, engine: &dyn Engine) -> io::Result<()> {
    copy(&template(engine)?, &home.data(), home.owner)
}

fn template(engine: &dyn Engine) -> io::Result<PathBuf> {
    let name = format!("data-{:016x}", fingerprint(engine)?);
    let template = own_dir().join(&name);
    let _lock = lock(&name)?;
    if !template.is_dir() {
        let scratch = Home::new(engine.refuses_root());
        engine.initialise(&scratch);
        // Renamed into place, so that a killed test leaves no half of one.
        let staging = template.with_extension("partial");
        let _ = fs::remove_dir_all(&staging);
        copy(&scratch.data(), &staging, None)?;
        fs::rename(staging, &template)?;
    }
    Ok(template)
}

/// Identifies a template. It changes with the server program, with the code that initialises, and with the user who
/// runs the tests.
fn fingerprint(engine: &dyn Engine) -> io::Result<u64> {
    let file = fs::metadata(engine.program())?;
    let mut hasher = DefaultHasher::new();
    (engine.program(), file.len(), file.modified()?).hash(&mut hasher);
    (include_str!("postgres.rs"), include_str!("mysql.rs"), SqlServer::PASSWORD).hash(&mut hasher);
    rustix::process::geteuid().as_raw().hash(&mut hasher);
    Ok(hasher.finish())
}

fn copy(from: &Path, to: &Path, owner: Option<Owner>) -> io::Result<()> {
    if from.is_dir() {
        fs::DirBuilder::new().mode(0o700).create(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name), owner)?;
        }
    } else {
        fs::copy(from, to)?;
    }
    owner.map_or(Ok(()), |(user, group)| chown(to, Some(user), Some(group)))
}
