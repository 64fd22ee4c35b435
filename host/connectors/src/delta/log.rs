//! A table's `_delta_log`, as the kernel reads and writes it.

use std::error::Error as _;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use delta_kernel::object_store::DynObjectStore;
use delta_kernel::object_store::local::LocalFileSystem;
use delta_kernel::snapshot::{Snapshot, SnapshotRef};
use delta_kernel::{Engine, KernelError, KernelResult, Version};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use url::Url;
use wasmhost_core::connector::Watch;
use wasmhost_core::{Diagnostic, Error, Result};
use wasmhost_objects::{Rooted, runtime};

use crate::file::table_formats::{DELTA_LOG, is_delta};
use crate::store::Store;

/// What the kernel takes for the table's URL. Its store has the table at the root, so no path in a log
/// can lead out of that. Under this scheme the kernel sorts listings itself.
pub const ROOT: &str = "file:///";

/// How many files of the log are read at once.
const READ_AHEAD: std::num::NonZeroUsize = std::num::NonZeroUsize::new(16).unwrap();

#[derive(Clone)]
pub struct Log {
    place: PathBuf,
    pub store: Store,
    engine: Arc<dyn Engine>,
    watch: Option<Watch>,
}

/// The size and the time of a file, or `None` if there is none.
pub type Stamp = Option<(u64, i64)>;

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.place.display().fmt(f)
    }
}

impl Log {
    /// That of a table which must exist.
    pub fn at(place: &Path) -> Result<Self> {
        if !is_delta(place)? {
            let problem =
                format!("there is no Delta table at {}: it has no `{DELTA_LOG}`", place.display());
            return Err(Diagnostic::new(problem).into());
        }
        Self::new(place, None)
    }

    /// A local folder must exist. With a `watch`, outages are waited for as a job does.
    pub fn new(place: &Path, watch: Option<&Watch>) -> Result<Self> {
        let mut store = Store::at(place)?;
        let objects: Arc<DynObjectStore> = match &mut store {
            Store::Folder(folder) => {
                let files = LocalFileSystem::new_with_prefix(&folder);
                let failed =
                    |cause| Error::caused(format_args!("cannot read {}", folder.display()), cause);
                Arc::new(files.map_err(failed)?.with_fsync(true))
            }
            Store::Prefix(prefix) => {
                watch.into_iter().for_each(|watch| *prefix = prefix.watched(watch));
                Arc::new(Rooted(prefix.clone()))
            }
        };
        let executor = Arc::new(TokioMultiThreadExecutor::new(runtime()?));
        let engine = DefaultEngineBuilder::new(objects).with_buffer_size(READ_AHEAD);
        let engine = Arc::new(engine.with_task_executor(executor).build());
        Ok(Self { place: place.into(), store, engine, watch: watch.cloned() })
    }

    pub fn watched(&self, watch: &Watch) -> Result<Self> {
        Self::new(&self.place, Some(watch))
    }

    pub fn is_stopping(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.control.is_stopping())
    }

    /// Has the kernel do something, and says whose table it was if that fails.
    pub fn with<T>(&self, work: impl FnOnce(&dyn Engine) -> KernelResult<T>) -> Result<T> {
        work(&*self.engine).map_err(|cause| self.explain(cause))
    }

    fn explain(&self, mut cause: KernelError) -> Error {
        while let KernelError::Backtraced { source, .. } = cause {
            cause = *source;
        }
        let first: Option<&(dyn std::error::Error + 'static)> = match &cause {
            KernelError::ObjectStore(cause) => Some(cause),
            other => other.source(),
        };
        let mut causes = std::iter::successors(first, |cause| (*cause).source());
        match (causes.find_map(|cause| cause.downcast_ref::<Error>()), &cause) {
            (Some(Error::Stopped), _) => Error::Stopped,
            (Some(ours), _) if ours.is_transient() => Error::transient(self, ours.to_string()),
            (Some(ours), _) => Error::Failed(ours.to_string()),
            (None, KernelError::Unsupported(what)) => {
                Diagnostic::new(format!("the Delta table {self} cannot be used: {what}")).into()
            }
            (None, _) => Error::Failed(format!("Delta table {self}: {cause}").replace(ROOT, "")),
        }
    }

    /// Its latest version, unless it has none yet.
    pub fn latest(&self) -> Result<Option<SnapshotRef>> {
        self.with(|engine| match Snapshot::builder_for(ROOT).build(engine) {
            Err(KernelError::EmptyLog) => Ok(None),
            built => built.map(Some),
        })
    }

    /// The same, of a table that must have one.
    pub fn snapshot(&self) -> Result<SnapshotRef> {
        self.latest()?
            .ok_or_else(|| Error::Failed(format!("the Delta table {self} is empty or gone")))
    }

    pub fn snapshot_at(&self, version: Version) -> Result<SnapshotRef> {
        self.with(|engine| Snapshot::builder_for(ROOT).at_version(version).build(engine))
    }

    pub fn stamp(&self, version: Version) -> Result<Stamp> {
        self.with(|engine| match engine.storage_handler().head(&url(&commit_path(version))?) {
            Err(KernelError::FileNotFound(_)) => Ok(None),
            found => found.map(|file| Some((file.size, file.last_modified))),
        })
    }

    /// The content of files, or ranges of them, by their paths as a log has them. It ends ahead of the
    /// first that is missing.
    pub fn read(&self, files: Vec<(String, Option<Range<u64>>)>) -> Result<Vec<Vec<u8>>> {
        self.with(|engine| {
            let files = files.into_iter().map(|(path, range)| Ok((url(&path)?, range)));
            let contents =
                engine.storage_handler().read_files(files.collect::<KernelResult<_>>()?)?;
            let present =
                contents.take_while(|it| !matches!(it, Err(KernelError::FileNotFound(_))));
            present.map(|content| content.map(Vec::from)).collect()
        })
    }
}

/// That of a path within the table.
pub fn url(path: &str) -> KernelResult<Url> {
    Ok(Url::parse(&format!("{ROOT}{path}"))?)
}

pub fn commit_path(version: Version) -> String {
    format!("{DELTA_LOG}/{version:020}.json")
}

/// The latest version of a table that others write to.
#[derive(Clone)]
pub struct Head {
    pub snapshot: SnapshotRef,
    /// That of its commit. It is another if the table has been made anew.
    stamp: Stamp,
}

impl Head {
    pub fn read(log: &Log) -> Result<Self> {
        Self::at(log, log.snapshot()?)
    }

    pub fn at(log: &Log, snapshot: SnapshotRef) -> Result<Self> {
        Ok(Self { stamp: log.stamp(snapshot.version())?, snapshot })
    }

    /// Says whether it has moved. If not, that has cost two requests.
    pub fn refresh(&mut self, log: &Log) -> Result<bool> {
        let version = self.snapshot.version();
        let has_moved = log.stamp(version + 1)?.is_some() || log.stamp(version)? != self.stamp;
        if has_moved {
            *self = Self::read(log)?;
        }
        Ok(has_moved)
    }

    /// What tells the table from any other.
    pub fn table_id(&self) -> &str {
        self.snapshot.table_configuration().metadata().id()
    }
}
