//! Lints each script as the server sees it, with the prelude in front.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, files, read};

/// Luacheck's codes for a local that is unused, or set and never read.
const UNUSED: [&str; 3] = ["(W211)", "(W231)", "(W241)"];

pub(crate) fn check(dir: &Path) -> Result<Vec<String>> {
    let prelude_path = dir.join("prelude.lua");
    let prelude = read(&prelude_path)?;
    let prelude_lines: Vec<_> = prelude.lines().collect();
    let mut findings = Vec::new();
    for script in files(dir, "lua")?.iter().filter(|&path| *path != prelude_path) {
        for warning in luacheck(&format!("{prelude}{}", read(script)?))?.lines() {
            let (line, rest) =
                locate(warning).with_context(|| format!("luacheck printed `{warning}`"))?;
            let (path, line) = match prelude_lines.get(line.saturating_sub(1)) {
                // No script uses every helper.
                Some(text) if text.starts_with("local ") && is_unused(rest) => continue,
                Some(_) => (&prelude_path, line),
                None => (script, line - prelude_lines.len()),
            };
            let finding = format!("{}:{line}:{rest}", path.display());
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    Ok(findings)
}

fn is_unused(warning: &str) -> bool {
    UNUSED.iter().any(|code| warning.contains(code))
}

/// Splits `stdin:12:3: text` into the line and what follows it.
fn locate(warning: &str) -> Option<(usize, &str)> {
    let (line, rest) = warning.strip_prefix("stdin:")?.split_once(':')?;
    Some((line.parse().ok()?, rest))
}

fn luacheck(source: &str) -> Result<String> {
    let mut child = Command::new("luacheck")
        .args(["-", "--formatter", "plain", "--codes"])
        .current_dir(workspace::root())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run luacheck (package `lua-check` on Debian, `luacheck` elsewhere)")?;
    child.stdin.take().context("no pipe to luacheck")?.write_all(source.as_bytes())?;
    let output = child.wait_with_output()?;
    let warnings = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success() || !warnings.is_empty(), "luacheck failed ({})", output.status);
    Ok(warnings)
}
