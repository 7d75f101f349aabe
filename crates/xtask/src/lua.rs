//! Lints each script as the server sees it, with its helper files in front.
//!
//! Helper files are those in `include/`. A script names the ones that it needs, in order, in a
//! first line such as `-- Includes: prelude, shared.`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, files, read};

/// Luacheck's codes for a local that is unused, or set and never read.
const UNUSED: [&str; 3] = ["(W211)", "(W231)", "(W241)"];

pub(crate) fn check(dir: &Path) -> Result<Vec<String>> {
    let include = dir.join("include");
    let (mut unclaimed, scripts): (Vec<_>, Vec<_>) =
        files(dir, "lua")?.into_iter().partition(|path| path.starts_with(&include));
    let mut findings = Vec::new();
    for script in scripts {
        let helpers: Vec<_> =
            includes(&read(&script)?).map(|name| include.join(format!("{name}.lua"))).collect();
        unclaimed.retain(|path| !helpers.contains(path));
        let found = match helpers.iter().find(|path| !path.is_file()) {
            Some(path) => vec![format!("{}:1: there is no {}", script.display(), path.display())],
            None => lint(&helpers, &script)?,
        };
        for finding in found {
            // A helper's faults show in every script that includes it.
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    // These would otherwise go unchecked.
    findings.extend(unclaimed.iter().map(|path| format!("{}:1: never included", path.display())));
    Ok(findings)
}

fn includes(script: &str) -> impl Iterator<Item = &str> {
    let list = script.lines().next().and_then(|line| line.strip_prefix("-- Includes:"));
    let names = list.unwrap_or_default().trim_end().trim_end_matches('.').split(',');
    names.map(str::trim).filter(|name| !name.is_empty())
}

fn lint(helpers: &[PathBuf], script: &Path) -> Result<Vec<String>> {
    let mut source = String::new();
    // The file and line number of each line of `source`, and whether it may be unused.
    let mut origins = Vec::new();
    for path in helpers.iter().map(PathBuf::as_path).chain([script]) {
        for (number, text) in (1..).zip(read(path)?.lines()) {
            source.extend([text, "\n"]);
            // No script uses every helper.
            origins.push((path, number, path != script && text.starts_with("local ")));
        }
    }
    let mut findings = Vec::new();
    for warning in luacheck(&source)?.lines() {
        let unexpected = || format!("luacheck printed `{warning}`");
        let (line, rest) = locate(warning).with_context(unexpected)?;
        // An unclosed block is reported past the last line.
        let origin = origins.get(line.saturating_sub(1)).or(origins.last());
        let &(path, number, optional) = origin.with_context(unexpected)?;
        if !(optional && is_unused(rest)) {
            findings.push(format!("{}:{number}:{rest}", path.display()));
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

#[cfg(test)]
mod tests {
    use super::includes;

    #[test]
    fn only_the_first_line_names_helpers() {
        let names = |script| includes(script).collect::<Vec<_>>();
        assert_eq!(names("-- Includes: prelude, shared.\nreturn 1"), ["prelude", "shared"]);
        assert_eq!(names("-- Includes: prelude."), ["prelude"]);
        assert!(names("-- Keys: none.\n-- Includes: prelude.").is_empty());
    }
}
