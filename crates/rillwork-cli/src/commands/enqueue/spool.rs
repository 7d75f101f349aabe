//! Checked jobs wait in a temporary file, since stdin can be read only once and may be large.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Lines, Seek, Write},
};

use super::input::Checked;
use crate::failure::{Exit, Failure, Result};

const CHUNK_JOBS: usize = 2000;
const CHUNK_BYTES: usize = 4 << 20;

pub(super) struct Spool {
    file: BufWriter<File>,
    jobs: u64,
}

impl Spool {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(failed)?), jobs: 0 })
    }

    pub(super) fn len(&self) -> u64 {
        self.jobs
    }

    pub(super) fn push(&mut self, job: &Checked) -> Result {
        self.jobs += 1;
        serde_json::to_writer(&mut self.file, job).map_err(failed)?;
        self.file.write_all(b"\n").map_err(failed)
    }

    pub(super) fn into_chunks(self) -> Result<Chunks> {
        let mut file = self.file.into_inner().map_err(failed)?;
        file.rewind().map_err(failed)?;
        Ok(Chunks(BufReader::new(file).lines()))
    }
}

pub(super) struct Chunks(Lines<BufReader<File>>);

impl Chunks {
    pub(super) fn next(&mut self) -> Result<Option<Vec<Checked>>> {
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        while jobs.len() < CHUNK_JOBS && bytes < CHUNK_BYTES {
            let Some(line) = self.0.next().transpose().map_err(failed)? else { break };
            bytes += line.len();
            jobs.push(serde_json::from_str(&line).map_err(failed)?);
        }
        Ok((!jobs.is_empty()).then_some(jobs))
    }
}

fn failed(error: impl Into<io::Error>) -> Failure {
    Exit::Other.because(format!("cannot use a temporary file: {}", error.into()))
}
