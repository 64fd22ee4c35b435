//! Where a sink's files go: a folder, or a prefix in an object store.

use std::fs::File;
use std::path::{Path, PathBuf};

use wasmhost_core::connector::{CommitId, Staged, Watch};
use wasmhost_core::{Diagnostic, Error, Result};

use crate::rolling::{Made, Placement};

/// Holds the mark, the schema and what is staged. Readers pass over names with a dot before them.
pub const OWN_FOLDER: &str = ".wasmhost-sink";
/// The names within [`OWN_FOLDER`].
pub const MARK: &str = "mark";
pub const SCHEMA: &str = "schema";
pub const STAGED: &str = "staged";

/// Its methods are called as a [`Sink`](wasmhost_core::connector::Sink)'s are. Names are relative
/// to it.
pub trait Destination: Send {
    /// The mark that it bears.
    fn peek(&self) -> Result<Option<CommitId>>;
    /// The same, for a run that will write there.
    fn open(&mut self, watch: &Watch) -> Result<Option<CommitId>>;
    /// Removes what an earlier run staged and did not commit.
    fn discard(&mut self) -> Result<()>;

    /// The JSON of the schema that is stored there, or nothing.
    fn schema(&self) -> Result<Vec<u8>>;
    fn set_schema(&self, json: Vec<u8>) -> Result<()>;
    fn holds(&self, name: &str) -> Result<bool>;
    /// The files that lie in it, or in its partitions.
    fn files(&self) -> Result<Vec<PathBuf>>;
    /// One of those, if it can be read.
    fn read(&self, name: &Path) -> Option<File>;

    /// The folder for its drafts, which is the checkpoint's `outbox` if it has none of its own, and where
    /// the files go that are made of those.
    fn workplace(&self, outbox: &Path) -> Result<(PathBuf, Placement)>;
    /// Makes those files durable. When they are published, the `replaced` ones go before them or at
    /// the same instant, and the `withdrawn` ones after them.
    fn stage(
        &self,
        replaced: Vec<String>,
        files: Vec<Made>,
        withdrawn: Vec<String>,
    ) -> Result<Option<Staged>>;
    /// Why the files of a `partition` cannot be replaced at one instant, if they cannot.
    fn gap(&self, partition: &Path) -> Option<String>;
    /// Refuses what an earlier run has staged, if that is damaged.
    fn verify(&self, staged: &Staged) -> Result<()>;
    /// The mark goes first, so that no row is ever visible without it.
    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<()>;
}

/// The folder of a file, which is empty unless its sink is partitioned.
pub fn partition_of(name: &str) -> &Path {
    Path::new(name).parent().unwrap_or(Path::new(""))
}

pub fn taken(place: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("another sink or another process is writing to {place}"))
        .help("give each sink a folder of its own")
}

pub fn gone(batch: &CommitId, place: impl std::fmt::Display) -> Error {
    Error::Failed(format!(
        "the staged files of batch {} are gone from {place}; pass --start-over=replace to compute all outputs again",
        batch.batch
    ))
}
