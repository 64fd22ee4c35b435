//! Reads the files of `rejected/`, which users may have edited or deleted.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use wasmhost_core::{IoContext, Result};
use wasmhost_state::Snapshot;

use crate::output::rejections::{FOLDER, Line, batch_of};

/// A file of rejected records.
pub struct RejectedLines {
    pub name: String,
    pub path: PathBuf,
    /// The batch that rejected them.
    pub batch: i64,
    /// The job has started over since, and so has read its records again.
    pub is_superseded: bool,
}

/// A rejected record, as far as choosing and counting need to know.
#[derive(Debug)]
pub struct Stored<'a> {
    /// Its line in `rejected/`.
    pub json: &'a [u8],
    /// Why it was rejected.
    pub reason: &'a str,
    /// Whether it can be fed in again.
    pub can_be_retried: bool,
}

/// The files that are there now, the oldest first.
pub fn parts(checkpoint: &Path, first_batch: i64) -> Result<Vec<RejectedLines>> {
    let folder = checkpoint.join(FOLDER);
    let entries = match fs::read_dir(&folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.doing("list", &folder)?,
    };
    let parts = entries.flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let batch = batch_of(&name)?;
        Some(RejectedLines { path: entry.path(), name, batch, is_superseded: batch < first_batch })
    });
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(parts)
}

impl RejectedLines {
    /// `None` if it is gone.
    pub fn open(&self) -> Result<Option<BufReader<File>>> {
        match File::open(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            file => Ok(Some(BufReader::new(file.doing("read", &self.path)?))),
        }
    }

    /// The next line, with its end.
    pub fn read_line(&self, reader: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        let length = reader.read_until(b'\n', &mut line).doing("read", &self.path)?;
        Ok((length > 0).then_some(line))
    }
}

/// Shows `visit` each rejected record in a checkpoint, the oldest first.
pub fn each_stored(checkpoint: &Path, mut visit: impl FnMut(Stored) -> Result<()>) -> Result<()> {
    let first_batch = Snapshot::open(checkpoint)?.first_batch()?;
    for part in parts(checkpoint, first_batch)? {
        let Some(mut reader) = part.open()? else { continue };
        while let Some(json) = part.read_line(&mut reader)? {
            let line = Line::read(&json);
            let reason = line.as_ref().map_or(Line::UNREADABLE, |line| &line.reason);
            let can_be_retried = !part.is_superseded && line.as_ref().is_some_and(Line::is_whole);
            visit(Stored { json: json.trim_ascii_end(), reason, can_be_retried })?;
        }
    }
    Ok(())
}
