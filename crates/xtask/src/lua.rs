//! Lints the Lua files, and links each script as the build does.

#[path = "../../rillwork/src/store/script/loader.rs"]
mod loader;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::loader::Sources;
use crate::workspace::{self, files, read};

pub(crate) fn check(dir: &Path) -> Result<Vec<String>> {
    let mut findings = luacheck(dir)?;
    let (sources, mut shipped) = (Sources::read(dir)?, BTreeSet::new());
    for script in sources.scripts() {
        match sources.link(script) {
            Ok(linked) => {
                shipped.extend(linked.origins.into_iter().map(|(_, file, line)| (file, line)));
            }
            Err(why) => findings.push(why),
        }
    }
    // Finds the functions of modules that no script uses, which Luacheck cannot see across files.
    for path in files(dir, "lua")? {
        let file = path.strip_prefix(dir)?.with_extension("").to_string_lossy().replace('\\', "/");
        let mut part_start = 1;
        for (number, line) in (1..).zip(read(&path)?.lines()) {
            if line.starts_with("function ") && !shipped.contains(&(file.clone(), part_start)) {
                findings.push(format!("{}:{number}: no script uses this", path.display()));
            } else if !line.is_empty() && !line.starts_with("--") {
                part_start = number + 1;
            }
        }
    }
    Ok(findings)
}

fn luacheck(dir: &Path) -> Result<Vec<String>> {
    let output = Command::new("luacheck")
        .arg(dir)
        .args(["--formatter", "plain", "--codes"])
        .current_dir(workspace::root())
        .output()
        .context("cannot run luacheck (package `lua-check` on Debian, `luacheck` elsewhere)")?;
    let warnings: Vec<_> =
        String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect();
    ensure!(output.status.success() || !warnings.is_empty(), "luacheck failed ({})", output.status);
    Ok(warnings)
}

#[cfg(test)]
mod tests;
