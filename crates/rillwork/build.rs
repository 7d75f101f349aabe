//! Links each Lua script, so that a name which does not exist fails the build.

#[path = "src/store/script/loader.rs"]
mod loader;

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/store");
    let (sources, out) = (loader::Sources::read(Path::new("src/store"))?, env::var("OUT_DIR")?);
    for script in sources.scripts() {
        let loader::Linked { text, mut origins } = sources.link(script)?;
        // Lines that follow on from the run before need no entry.
        origins.dedup_by(|next, run| next.1 == run.1 && next.0 - run.0 + run.2 == next.2);
        let path = Path::new(&out).join(format!("{script}.rs"));
        fs::create_dir_all(path.parent().ok_or("a script has no folder")?)?;
        fs::write(path, format!("Script::new({text:?}, &{origins:?})"))?;
    }
    Ok(())
}
