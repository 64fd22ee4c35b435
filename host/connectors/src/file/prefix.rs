//! The objects at or under a URL, as files to be read.
//!
//! A reader knows only that a file cannot be read. So an outage that outlasts the job's patience, or
//! a stop in the middle of one, is kept here until the source or the table [asks](Prefix::check).

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use wasmhost_core::connector::Watch;
use wasmhost_core::{Error, Result, lock};
use wasmhost_objects::{Location, Object};

use super::downloads::Downloads;
use super::listing::{Found, is_partition};
use super::spark_log::{self, SparkLogs};
use super::stamp::Stamp;
use super::table_formats;

/// Of an object that is not found in the version that two listings have shown.
pub const UNAVAILABLE: &str = "the store lists it, and does not give it";

pub struct Prefix {
    url: PathBuf,
    location: Location,
    watch: OnceLock<Watch>,
    /// The URL named one object at the start.
    pub is_object: bool,
    /// The log of Spark's sink, if the URL names a partition of its output.
    log_above: Option<Location>,
    /// What was there when the job was prepared. It serves until the job starts.
    first: Mutex<Vec<Object>>,
    downloads: Mutex<Downloads>,
    spark_logs: Mutex<SparkLogs>,
    failure: Mutex<Option<Error>>,
}

impl Prefix {
    pub fn open(url: &Path) -> Result<Self> {
        let location = Location::open(url)?;
        // Only a listing says why a request is refused.
        let object = match location.head().wait() {
            Err(error) if error.is_transient() => return Err(error),
            found => found.ok().flatten().filter(|object| object.size > 0),
        };
        let is_object = object.is_some();
        let (mut first, mut log_above) = (Vec::from_iter(object), None);
        if !is_object {
            first = location.probe_all()?;
            log_above = look_above(&location)?;
        }
        Ok(Self {
            url: url.into(),
            location,
            watch: OnceLock::new(),
            is_object,
            log_above,
            first: first.into(),
            downloads: Mutex::default(),
            spark_logs: Mutex::default(),
            failure: Mutex::default(),
        })
    }

    /// Has it wait for the store as the job does.
    pub fn watch(&self, watch: &Watch) {
        self.watch.get_or_init(|| watch.clone());
        *lock(&self.first) = Vec::new();
    }

    /// Fails if a listing or a download has, since the last call. What was read meanwhile must then
    /// not be committed.
    pub fn check(&self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// The objects whose names are `wanted`, and that hold a plain table's rows.
    pub fn list(&self, wanted: impl Fn(&Path) -> bool) -> Vec<Found> {
        self.try_list(wanted).unwrap_or_else(|error| {
            lock(&self.failure).get_or_insert(error);
            Vec::new()
        })
    }

    fn try_list(&self, wanted: impl Fn(&Path) -> bool) -> Result<Vec<Found>> {
        let location = self.watched(&self.location);
        let objects = match self.watch.get() {
            None => lock(&self.first).clone(),
            Some(_) if self.is_object => Vec::from_iter(location.head().wait()?),
            Some(_) => match location.list().wait()? {
                // It may yet turn out to name an object. An empty one may stand for a folder.
                none if none.is_empty() => {
                    Vec::from_iter(location.head().wait()?.filter(|it| it.size > 0))
                }
                objects => objects,
            },
        };
        let all = objects.into_iter().map(|object| self.as_file(object));
        let (mut files, others): (Vec<_>, Vec<_>) = all.partition(|file| wanted(&file.relative));
        if self.is_object {
            return Ok(files);
        }
        table_formats::check_objects(&self.url, &files, &others)?;
        let mut logs = lock(&self.spark_logs);
        for batch in others.iter().filter(|file| spark_log::is_in_log(&file.relative)) {
            logs.read_object(&location.join(&batch.name())?, batch.stamp)?;
        }
        if let Some(log) = self.log_above.as_ref().map(|log| self.watched(log)) {
            for batch in log.list().wait()? {
                logs.read_object(&log.join(&batch.name)?, Stamp::of_object(&batch))?;
            }
        }
        logs.drop_uncommitted_objects(&mut files, &others, self.log_above.is_some());
        Ok(files)
    }

    fn as_file(&self, object: Object) -> Found {
        let (path, relative) = match object.name.is_empty() {
            true => (self.url.clone(), self.url.file_name().unwrap_or_default().into()),
            false => (self.url.join(&object.name), PathBuf::from(&object.name)),
        };
        let stamp = Stamp::of_object(&object);
        Found { path, relative, device: 0, stamp, is_selected: true, object: Some(object.into()) }
    }

    /// Begins to download the first of `files`, and forgets the copies of any others.
    pub fn prefetch<'a>(&self, files: impl Iterator<Item = &'a Found>) {
        let objects = files.filter_map(|file| file.object.as_deref());
        if let Err(error) = lock(&self.downloads).prefetch(&self.watched(&self.location), objects) {
            lock(&self.failure).get_or_insert(error);
        }
    }

    /// Whether reading it would cost no further download.
    pub fn has_fetched(&self, object: &Object) -> bool {
        lock(&self.downloads).has(object)
    }

    /// A local copy of all of it.
    pub fn read(&self, object: &Object) -> io::Result<File> {
        let mut failure = lock(&self.failure);
        if failure.is_none() {
            match lock(&self.downloads).open(&self.watched(&self.location), object) {
                Ok(opened) => return opened,
                Err(error) => *failure = Some(error),
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }

    fn watched(&self, location: &Location) -> Location {
        self.watch.get().map_or_else(|| location.clone(), |watch| location.watched(watch))
    }
}

/// Refuses a prefix that is a part of a Delta table or the like. Gives Spark's log, if it is a part
/// of Spark's output. A prefix that may not be listed is taken to hold no log.
fn look_above(prefix: &Location) -> Result<Option<Location>> {
    let (mut part, mut are_partitions) = (prefix.clone(), true);
    while let Some((above, name)) = part.split_last()
        && table_formats::is_part_of_a_table(name.as_ref())
    {
        let first_in = |log: &str| match above.join(log)?.probe() {
            Err(Error::Unusable(_)) => Ok(Vec::new()),
            found => found,
        };
        table_formats::check_prefix(&above, first_in)?;
        are_partitions &= is_partition(name.as_ref());
        if are_partitions && !first_in(spark_log::FOLDER)?.is_empty() {
            return above.join(spark_log::FOLDER).map(Some);
        }
        part = above;
    }
    Ok(None)
}
