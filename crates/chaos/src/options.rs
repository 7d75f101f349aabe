//! The command line.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use crate::{fault, servers::Topology};

pub(crate) const USAGE: &str = "\
Usage: cargo xtask chaos [OPTIONS]

Options:
  --topology NAME   standalone (the default), sentinel or cluster
  --seed N          Decides the jobs and the faults; random by default
  --jobs N          10000 by default
  --faults N        By default, one of each kind that the topology has
  --server PATH     The Redis or Valkey program to run
  --short           In place of the first four: the short run of each topology that CI does
  --release         Build with optimisations, for a long run";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Options {
    pub(crate) topology: Topology,
    pub(crate) seed: u64,
    pub(crate) jobs: u32,
    pub(crate) faults: usize,
}

impl Options {
    /// `cargo xtask chaos` handles `--server`, `--short` and `--release` itself, so they never arrive here.
    pub(crate) fn parse(mut args: &[&str]) -> Result<Self> {
        let (mut topology, mut jobs, mut faults) = (Topology::Standalone, 10_000, None);
        let mut seed = fastrand::u64(..1_000_000);
        while let [name, rest @ ..] = args {
            let value = rest.first().copied().unwrap_or_default();
            let refusal = || format!("`{name}` cannot be `{value}`\n\n{USAGE}");
            match *name {
                "--topology" => topology = Topology::named(value).with_context(refusal)?,
                "--seed" => seed = value.parse().ok().with_context(refusal)?,
                "--jobs" => jobs = value.parse().ok().with_context(refusal)?,
                "--faults" => faults = Some(value.parse().ok().with_context(refusal)?),
                _ => bail!("unknown option `{name}`\n\n{USAGE}"),
            }
            args = &rest[1..];
        }
        ensure!(jobs > 0, "`--jobs` must be at least 1");
        let faults = faults.unwrap_or_else(|| fault::kinds(topology).count());
        Ok(Self { topology, seed, jobs, faults })
    }
}

impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topology, seed, jobs, faults } = self;
        write!(f, "--topology {} --seed {seed} --jobs {jobs} --faults {faults}", topology.name())
    }
}

#[cfg(test)]
mod tests {
    use super::Options;

    #[test]
    fn the_printed_options_repeat_the_run() {
        let options = Options::parse(&["--topology", "cluster", "--jobs", "7"]).unwrap();
        let printed = options.to_string();
        assert_eq!(Options::parse(&printed.split(' ').collect::<Vec<_>>()).unwrap(), options);
    }

    #[test]
    fn mistakes_are_refused() {
        for args in [&["--seed"][..], &["--jobs", "0"], &["--topology", "ring"], &["--job", "1"]] {
            assert!(Options::parse(args).is_err(), "{args:?}");
        }
    }
}
