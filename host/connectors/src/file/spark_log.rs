//! Spark's streaming file sink leaves the files of failed tasks beside the others. Only those that
//! its log names are committed.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, path};

use serde::Deserialize;

use super::digest::hash;
use super::listing::{Found, Listing, is_partition};

const FOLDER: &str = "_spark_metadata";

/// What has been read of such logs.
#[derive(Default)]
pub struct SparkLogs {
    batches: HashSet<(PathBuf, SystemTime)>,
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
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            if !name.starts_with(b"part-") || self.committed.contains(&hash(name)) {
                return true;
            }
            let log = has_log.entry(path.with_file_name("")).or_insert_with(|| log_of(path));
            let Some(log) = log else { return true };
            if is_read.insert(log.clone())
                && let Err(cause) = self.read(log)
            {
                errors.push((log.clone(), format!("cannot read it: {cause}")));
            }
            self.committed.contains(&hash(name))
        });
    }

    fn read(&mut self, log: &Path) -> io::Result<()> {
        for batch in log.read_dir()? {
            let batch = batch?;
            if !batch.file_name().as_encoded_bytes().first().is_some_and(u8::is_ascii_digit) {
                continue;
            }
            match self.read_batch(batch.path()) {
                // Spark removes a batch once a later one has all that it had.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                read => read?,
            }
        }
        Ok(())
    }

    /// Its first line is a version, and each of the others a file.
    fn read_batch(&mut self, path: PathBuf) -> io::Result<()> {
        let batch = (path.clone(), path.metadata()?.modified()?);
        if !self.batches.contains(&batch) {
            for line in BufReader::new(fs::File::open(path)?).lines().skip(1) {
                let Entry { path } = serde_json::from_str(&line?)?;
                self.committed.extend(path.rsplit('/').next().map(hash));
            }
            self.batches.insert(batch);
        }
        Ok(())
    }
}

/// The log that is beside a file, or beside the partitions that hold it.
fn log_of(file: &Path) -> Option<PathBuf> {
    let file = path::absolute(file).ok()?;
    for folder in file.ancestors().skip(1) {
        if folder.join(FOLDER).is_dir() {
            return Some(folder.join(FOLDER));
        }
        folder.file_name().filter(|name| is_partition(name))?;
    }
    None
}
