//! Spark's streaming file sink leaves the files of failed tasks beside the others. Only those that
//! its log names are committed.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::{fs, path};

use serde::Deserialize;
use wasmhost_core::{Error, Result};
use wasmhost_objects::Location;

use super::digest::hash;
use super::listing::{Found, Listing, is_partition};
use super::stamp::Stamp;

pub const FOLDER: &str = "_spark_metadata";

/// What has been read of such logs.
#[derive(Default)]
pub struct SparkLogs {
    /// Each with the time when it was written.
    batches: HashSet<(PathBuf, u64)>,
    /// The hashes of the names of committed files, each of which has a UUID in it.
    committed: HashSet<u64>,
}

#[derive(Deserialize)]
struct Entry {
    path: String,
}

impl SparkLogs {
    /// Takes the files out of `listing` that Spark has written and not committed.
    pub fn drop_uncommitted(&mut self, Listing { files, errors }: &mut Listing) {
        let (mut has_log, mut is_read) = (HashMap::new(), HashSet::new());
        files.retain(|Found { path, .. }| {
            if !self.may_be_uncommitted(path) {
                return true;
            }
            let log = has_log.entry(path.with_file_name("")).or_insert_with(|| log_of(path));
            let Some(log) = log else { return true };
            if is_read.insert(log.clone())
                && let Err(cause) = self.read(log)
            {
                errors.push((log.clone(), format!("cannot read it: {cause}")));
            }
            !self.may_be_uncommitted(path)
        });
    }

    /// The same for the objects of a listing, whose logs have been [read](Self::read_object). The
    /// logs are among the `others`, unless there is one above them all.
    pub fn drop_uncommitted_objects(
        &self,
        files: &mut Vec<Found>,
        others: &[Found],
        is_above: bool,
    ) {
        let logs = others.iter().flat_map(|other| other.relative.ancestors().take(2));
        let outputs: HashSet<_> =
            logs.filter(|it| it.ends_with(FOLDER)).flat_map(Path::parent).collect();
        files.retain(|Found { relative, .. }| {
            let has_log = || is_above || holders_of(relative).any(|it| outputs.contains(it));
            !(self.may_be_uncommitted(relative) && has_log())
        });
    }

    /// Reads a file of a log in an object store, unless it has been, or is no batch.
    pub fn read_object(&mut self, object: &Location, stamp: Stamp) -> Result<()> {
        let batch = (PathBuf::from(object.to_string()), stamp.modified_ns);
        if is_batch(&batch.0)
            && !self.batches.contains(&batch)
            && let Some((content, _)) = object.get().wait()?
        {
            let read = self.read_batch(batch, &content[..]);
            read.map_err(|cause| Error::caused(format_args!("cannot read {object}"), cause))?;
        }
        Ok(())
    }

    fn may_be_uncommitted(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"part-") && !self.committed.contains(&hash(name))
    }

    fn read(&mut self, log: &Path) -> io::Result<()> {
        for batch in log.read_dir()? {
            match self.read_file(batch?.path()) {
                // Spark removes a batch once a later one has all that it had.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                read => read?,
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: PathBuf) -> io::Result<()> {
        let batch = (path.clone(), Stamp::of(&path.metadata()?).modified_ns);
        match is_batch(&path) && !self.batches.contains(&batch) {
            true => self.read_batch(batch, BufReader::new(fs::File::open(path)?)),
            false => Ok(()),
        }
    }

    /// Its first line is a version, and each of the others a file.
    fn read_batch(&mut self, batch: (PathBuf, u64), content: impl BufRead) -> io::Result<()> {
        for line in content.lines().skip(1) {
            let Entry { path } = serde_json::from_str(&line?)?;
            self.committed.extend(path.rsplit('/').next().map(hash));
        }
        self.batches.insert(batch);
        Ok(())
    }
}

pub fn is_in_log(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with(FOLDER))
}

fn is_batch(file: &Path) -> bool {
    file.file_name().and_then(|it| it.as_encoded_bytes().first()).is_some_and(u8::is_ascii_digit)
}

/// The log that is beside a file, or beside the partitions that hold it.
fn log_of(file: &Path) -> Option<PathBuf> {
    holders_of(&path::absolute(file).ok()?).map(|it| it.join(FOLDER)).find(|log| log.is_dir())
}

/// The partitions that hold a file, the innermost first, and then the folder that holds those.
fn holders_of(file: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(file.parent(), |folder| {
        folder.parent().filter(|_| folder.file_name().is_some_and(is_partition))
    })
}
