//! `cargo xtask api`: the public API of each library against its committed listing.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::workspace::{self, cargo};

const LIBRARIES: [&str; 3] = ["rillwork", "rillwork-sql", "rillwork-web"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Additions {
    Report,
    Record,
}

pub(crate) fn run(additions: Additions) -> Result<()> {
    let mut findings = Vec::new();
    for library in LIBRARIES {
        let path = workspace::root().join("crates").join(library).join("public-api.txt");
        let (listed, present) = (workspace::read(&path)?, render(library)?);
        let found = problems(&listed, &present, additions);
        if found.is_empty() && additions == Additions::Record {
            fs::write(&path, present)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        findings.extend(found);
    }
    ensure!(
        findings.is_empty(),
        "the public API differs from public-api.txt:\n  {}\n\
         What is listed must stay. `cargo xtask api --record` lists what is new.",
        findings.join("\n  ")
    );
    eprintln!("Passed the check of the public API");
    Ok(())
}

fn render(library: &str) -> Result<String> {
    // Stable rustdoc writes JSON only for a crate that this variable names. Naming one crate leaves the
    // builds of its dependencies as they are.
    let name = library.replace('-', "_");
    // Hidden items are recorded too, since the sibling crates call them.
    let options =
        "--lib --all-features -- -Z unstable-options --output-format json --document-hidden-items";
    workspace::run(
        cargo(&format!("rustdoc --profile quick -p {library} {options}"))
            .env("RUSTC_BOOTSTRAP", &name),
    )?;
    let json = workspace::target().join("doc").join(name).with_extension("json");
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build();
    let api = api.context("cannot read rustdoc's JSON; the listings were made with Rust 1.95")?;
    let lines = api.items().map(|item| format!("{item}\n"));
    Ok(lines.filter(|line| is_a_promise(line)).collect())
}

/// Whether a line of the listing is something that programs can rely on. The lack of a trait is not, nor is a trait
/// that stable Rust cannot name.
fn is_a_promise(line: &str) -> bool {
    let unstable = ["marker::Freeze for", "marker::UnsafeUnpin for", "StructuralPartialEq for"];
    // The standard derives add these as hidden items, which differ between versions of Rust.
    let derived = ["TrivialClone for", "::assert_receiver_is_total_eq(", "::assert_fields_are_eq("];
    !line.contains(" !core::") && !unstable.iter().chain(&derived).any(|name| line.contains(name))
}

fn problems(listed: &str, present: &str, additions: Additions) -> Vec<String> {
    let gone = missing_from(present, listed).map(|item| format!("removed or changed: {item}"));
    let new = missing_from(listed, present).filter(|_| additions == Additions::Report);
    gone.chain(new.map(|item| format!("not listed: {item}"))).collect()
}

/// The lines of `wanted` that `listing` lacks.
fn missing_from<'a>(listing: &'a str, wanted: &'a str) -> impl Iterator<Item = &'a str> {
    let listing: BTreeSet<_> = listing.lines().collect();
    wanted.lines().filter(move |line| !listing.contains(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recording_takes_what_is_new_but_never_a_change() {
        let (listed, grown, changed) = ("fn a(u8)\n", "fn a(u8)\nfn b()\n", "fn a(u16)\n");
        assert_eq!(problems(listed, grown, Additions::Report), ["not listed: fn b()"]);
        assert_eq!(problems(listed, grown, Additions::Record), [""; 0]);
        assert_eq!(problems(listed, changed, Additions::Record), ["removed or changed: fn a(u8)"]);
    }
}
