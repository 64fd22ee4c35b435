//! What a source reads of each version of a table.

use std::collections::HashMap;

use arrow::temporal_conversions::timestamp_ms_to_datetime;
use delta_kernel::Version;
use delta_kernel::snapshot::SnapshotRef;
use serde::Deserialize;
use wasmhost_core::declaration::{OptionReader, flag};
use wasmhost_core::output::CHANGE_TYPE;
use wasmhost_core::{Error, Result};

use super::files::{DataFile, LiveFile};
use super::log::Log;
use super::scan::{COMMIT_TIMESTAMP, COMMIT_VERSION, Selection};
use crate::file::provenance::Folders;

/// The options of a source.
#[derive(Clone, Copy)]
pub struct Following {
    pub start: Start,
    pub has_change_feed: bool,
    skips_changes: bool,
    ignores_deletes: bool,
}

#[derive(Clone, Copy)]
pub enum Start {
    /// With all rows that the table has.
    Snapshot,
    Version(Version),
    Latest,
}

/// The rows of one file that a version gives.
pub struct Slice {
    pub file: DataFile,
    /// The same file with other rows deleted. Only those count.
    less: Option<DataFile>,
    /// The columns of the change data feed that the file lacks.
    pub constants: Folders,
}

/// A line of a commit.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<DataFile>,
    remove: Option<DataFile>,
    cdc: Option<DataFile>,
    commit_info: Option<CommitInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitInfo {
    timestamp: Option<i64>,
    in_commit_timestamp: Option<i64>,
}

impl Following {
    pub fn new(options: &mut OptionReader) -> Self {
        let start = options.get("startingVersion", |text| match text.parse() {
            Ok(version) => Ok(Start::Version(version)),
            Err(_) if text.eq_ignore_ascii_case("latest") => Ok(Start::Latest),
            Err(_) => Err("expected the number of a version, or 'latest'".into()),
        });
        let mut is_set = |name| options.get(name, flag).unwrap_or(false);
        Self {
            start: start.unwrap_or(Start::Snapshot),
            has_change_feed: is_set("readChangeFeed"),
            skips_changes: is_set("skipChangeCommits"),
            ignores_deletes: is_set("ignoreDeletes"),
        }
    }

    /// All rows of a version, as if it had inserted them.
    pub fn of_snapshot(self, log: &Log, snapshot: &SnapshotRef) -> Result<Vec<Slice>> {
        let time = self.has_change_feed.then(|| log.with(|engine| snapshot.get_timestamp(engine)));
        let constants = self.constants(Some("insert"), snapshot.version(), time.transpose()?);
        let slice =
            |LiveFile { file, .. }| Slice { file, less: None, constants: constants.clone() };
        Ok(LiveFile::all(log, snapshot)?.into_iter().map(slice).collect())
    }

    /// What the commit with this `json` has changed.
    pub fn of_commit(self, log: &Log, version: Version, json: &[u8]) -> Result<Vec<Slice>> {
        let (mut added, mut removed, mut changes, mut time) = (vec![], vec![], vec![], None);
        for action in serde_json::Deserializer::from_slice(json).into_iter() {
            let damaged = |cause| Error::caused(format_args!("version {version} of {log}"), cause);
            let Action { add, remove, cdc, commit_info } = action.map_err(damaged)?;
            added.extend(add.filter(|file| file.data_change));
            removed.extend(remove.filter(|file| file.data_change));
            changes.extend(cdc);
            time = time.or(commit_info.and_then(|it| it.in_commit_timestamp.or(it.timestamp)));
        }
        let slices = |files: &[DataFile], kind, others: &[DataFile]| {
            let constants = self.constants(kind, version, time);
            let others = HashMap::<_, _>::from_iter(others.iter().map(|it| (&it.path, it)));
            Vec::from_iter(files.iter().map(|file| Slice {
                file: file.clone(),
                less: others.get(&file.path).copied().cloned(),
                constants: constants.clone(),
            }))
        };
        if self.has_change_feed && !changes.is_empty() {
            return Ok(slices(&changes, None, &[]));
        } else if self.has_change_feed || removed.is_empty() {
            let deletes = slices(&removed, Some("delete"), &added).into_iter();
            return Ok(deletes.chain(slices(&added, Some("insert"), &removed)).collect());
        } else if self.skips_changes || self.ignores_deletes && added.is_empty() {
            return Ok(Vec::new());
        }
        Err(Error::Failed(format!(
            "version {version} of {log} changes or deletes rows, and a source only takes new ones; \
             set skipChangeCommits = true to pass over all of that version, or readChangeFeed = true \
             to read its changes"
        )))
    }

    fn constants(self, kind: Option<&str>, version: Version, millis: Option<i64>) -> Folders {
        let time = millis.and_then(timestamp_ms_to_datetime).map(|time| time.to_string());
        let all = [(COMMIT_VERSION, Some(version.to_string())), (COMMIT_TIMESTAMP, time)];
        let all = all.into_iter().chain(kind.map(|kind| (CHANGE_TYPE, Some(kind.into()))));
        all.filter(|_| self.has_change_feed).map(|(name, value)| (name.into(), value)).collect()
    }
}

impl Slice {
    pub fn selection(&self, log: &Log) -> Result<Selection> {
        let deleted = self.file.deleted_rows(log)?;
        let Some(less) = &self.less else {
            return Ok(Selection { listed: deleted, is_inverse: true });
        };
        let mut listed = less.deleted_rows(log)?;
        listed.retain(|row| deleted.binary_search(row).is_err());
        Ok(Selection { listed, is_inverse: false })
    }
}
