//! A table as a sink.
//!
//! The query's columns must `fit` the table's. The `encoder` gives rows the table's `layout`, and a roller
//! makes files of them, which no reader knows of until the `committer` adds them to the log, with their
//! `statistics`. Changes by key wait in the checkpoint instead, for an `upsert` to `rewrite` the files that
//! they touch, which `skipping` narrows down. `maintenance` keeps small files and the log in bounds.

mod committer;
mod encoder;
mod fit;
mod layout;
mod maintenance;
mod rewrite;
mod skipping;
mod statistics;
mod upsert;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::datatypes::Fields;
use delta_kernel::transaction::UpdateTableOperation;
use serde::{Deserialize, Serialize};
use wasmhost_core::connector::{
    CommitId, Encoder, Held, Opening, Refused, Sink, SinkStatus, Staged,
};
use wasmhost_core::declaration::{OptionReader, OutputMode, flag};
use wasmhost_core::output::{Output, is_added};
use wasmhost_core::{Diagnostic, Error, Result, disk, from_json, lock};
use wasmhost_formats::parquet;

use self::committer::{Committer, Edit, mark_of};
use self::encoder::DeltaEncoder;
use self::fit::Wanted;
use self::maintenance::Maintenance;
use self::rewrite::Rewriting;
use self::statistics::{NewFile, describe};
use self::upsert::Upsert;
use super::files::LiveFile;
use super::log::Log;
use crate::file::hive;
use crate::file::table_formats::is_delta;
use crate::rolling::policy::{MINUTE, Policy};
use crate::rolling::{FilePart, Files, Placement, Roller};
use crate::store::Store;

/// How the names of the table's files end, and those of changes that wait in the checkpoint.
const DATA: &str = ".parquet";
const CHANGES: &str = ".changes";

/// The keys of an upsert are held in memory, so it is due once it has so many rows.
const MAX_HELD_CHANGES: usize = 2_000_000;

pub struct DeltaSink {
    place: PathBuf,
    /// Whose `txn` actions bear its mark.
    app_id: String,
    wanted: Wanted,
    files: Files,
    encoder: Arc<DeltaEncoder>,
    opened: Option<Opened>,
    roller: Option<Roller>,
    held_changes: usize,
}

struct Opened {
    committer: Arc<Mutex<Committer>>,
    rewriting: Rewriting,
    maintenance: Maintenance,
    outbox: PathBuf,
}

/// What is staged. It is stored as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Publication {
    Append(Vec<NewFile>),
    Overwrite(Vec<NewFile>),
    /// The physical names of the key's columns, and the files in the outbox that hold the changes.
    Upsert {
        key: Vec<String>,
        changes: Vec<String>,
    },
}

impl DeltaSink {
    pub fn new(
        place: Option<PathBuf>,
        job: &str,
        output: &Output,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let (sink, is_complete) = (&output.declaration, output.mode == OutputMode::Complete);
        let own = output.schema.fields().iter().filter(|field| !is_added(field));
        let columns: Fields = own.cloned().collect();
        let schema = arrow::datatypes::Schema::new(columns.clone());
        let partition_by =
            options.get("partitionBy", |names| hive::partition_columns(names, &schema));
        let merges_schema = options.get("mergeSchema", flag).unwrap_or(false);
        let app_id = options.get("txnAppId", |id| Ok(id.to_owned()));
        let (policy, parquet) = (Policy::new(MINUTE, options), Some(parquet::Writer::new(options)));
        let is_keyed =
            output.mode == OutputMode::Update || !is_complete && !sink.primary_key.is_empty();
        // One that no valid query writes to has been given no key.
        if is_keyed && output.key.is_none() && sink.primary_key.is_empty() && sink.mode.is_some() {
            let problem =
                format!("{sink} takes updates, and needs the columns that tell its rows apart");
            options.refuse(Diagnostic::new(problem).help("give it a `PRIMARY KEY (…)`"));
        }
        let (place, key) = (place?, output.key.clone().filter(|_| is_keyed));
        options.check(Store::at(&place))?;
        let suffix = if key.is_some() { CHANGES } else { DATA }.into();
        Some(Self {
            app_id: app_id.unwrap_or_else(|| format!("wasmhost/{job}/{}", sink.name.key())),
            place,
            wanted: Wanted { columns, partition_by, key, is_complete, merges_schema },
            files: Files { policy, suffix, header: Vec::new(), parquet, is_complete },
            encoder: Arc::default(),
            opened: None,
            roller: None,
            held_changes: 0,
        })
    }

    fn opened(&mut self) -> Result<&mut Opened> {
        self.opened.as_mut().ok_or_else(|| Error::Internal("a sink is not open".into()))
    }

    /// Refuses a table that is not there, unless it could be created.
    fn check_new(&self) -> Result<()> {
        let names = match Store::at(&self.place)? {
            Store::Folder(folder) => {
                disk::check_place(&folder)?;
                let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
                Vec::from_iter(entries.map(|it| it.file_name().to_string_lossy().into_owned()))
            }
            Store::Prefix(prefix) => prefix.probe()?.into_iter().map(|it| it.name).collect(),
        };
        // Another job may have created it just now.
        if let Some(name) =
            names.iter().find(|name| !name.is_empty() && !name.starts_with(['.', '_']))
            && !is_delta(&self.place)?
        {
            let problem = format!(
                "{} is no Delta table, and holds `{name}`, which a VACUUM would delete",
                self.place.display()
            );
            return Err(Diagnostic::new(problem)
                .help("write to an empty folder, or run CONVERT TO DELTA on this one")
                .into());
        }
        self.wanted.new_schema(self.place.display()).map(drop)
    }
}

impl Sink<FilePart> for DeltaSink {
    fn encoder(&self) -> Arc<dyn Encoder<FilePart>> {
        self.encoder.clone()
    }

    fn peek(&self) -> Result<SinkStatus> {
        let log = is_delta(&self.place)?.then(|| Log::new(&self.place, None)).transpose()?;
        let snapshot = log.as_ref().map(Log::latest).transpose()?.flatten();
        let Some((log, snapshot)) = log.zip(snapshot) else {
            return self.check_new().map(|()| SinkStatus::Marked(None));
        };
        self.wanted.lacking(&log, &snapshot)?;
        mark_of(&log, &snapshot, &self.app_id).map(SinkStatus::Marked)
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        if !is_delta(&self.place)? {
            self.check_new()?;
        }
        if let Store::Folder(folder) = Store::at(&self.place)? {
            disk::create_folder(&folder)?;
        }
        let log = Log::new(&self.place, Some(opening.watch))?;
        let committer = Committer::new(log.clone(), self.app_id.clone(), self.wanted.clone())?;
        let status = SinkStatus::Marked(committer.mark.clone());
        let placement = match self.wanted.key {
            Some(_) => Placement::InPlace,
            None => Placement::Final(log.store.clone()),
        };
        let roller =
            Roller::new(self.files.clone(), opening.folder.clone(), placement, opening.pool);
        self.roller.insert(roller).resume(opening.held)?;
        let rewriting = Rewriting::new(log, &self.files, self.wanted.key.is_some(), opening.pool);
        let (committer, outbox) = (Arc::new(Mutex::new(committer)), opening.folder.clone());
        let maintenance = Maintenance::new(!self.wanted.is_complete);
        self.opened = Some(Opened { committer, rewriting, maintenance, outbox });
        Ok(status)
    }

    /// Files that were made and never committed are left for VACUUM, since a copy of the job may yet
    /// commit them.
    fn discard(&mut self) -> Result<()> {
        let Opened { committer, rewriting, .. } = self.opened()?;
        let (snapshot, store) = (lock(committer).prepare()?, rewriting.log.store.clone());
        self.encoder.set_table(&snapshot, &store, &self.wanted);
        Roller::opened(&mut self.roller)?.discard()
    }

    fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        if let (FilePart::Rows(rows, _), Some(_)) = (&part, &self.wanted.key) {
            self.held_changes += rows.num_rows();
        }
        if self.held_changes > MAX_HELD_CHANGES {
            self.roll();
        }
        Roller::opened(&mut self.roller)?.write(batch, part)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let made = Roller::opened(&mut self.roller)?.stage(batch)?;
        if made.is_empty() {
            return Ok(None);
        } else if made.iter().any(|file| !file.target.ends_with(&self.files.suffix)) {
            let problem = "the PRIMARY KEY of a sink was added or removed while rows waited for it";
            return Err(Diagnostic::new(problem).help("run the job once more as it was").into());
        }
        self.held_changes = 0;
        let files = made.into_iter().map(NewFile::from);
        let publication = match self.encoder.physical_key()? {
            Some(key) => Publication::Upsert { key, changes: files.map(|it| it.name).collect() },
            None if self.wanted.is_complete => Publication::Overwrite(files.collect()),
            None => Publication::Append(files.collect()),
        };
        Ok(Some(Staged(serde_json::to_string(&publication)?)))
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        let Opened { committer, rewriting, maintenance, outbox } = self.opened()?;
        let (log, publication) = (&rewriting.log, from_json(&staged.0)?);
        let operation = UpdateTableOperation::StreamingUpdate;
        match &publication {
            Publication::Append(files) | Publication::Overwrite(files) => {
                let (replaces, mut added) =
                    (matches!(publication, Publication::Overwrite(_)), None);
                lock(committer).commit(Some(batch), operation, |snapshot| {
                    if added.is_none() {
                        added = Some(describe(log, files)?);
                    }
                    let removed = if replaces { LiveFile::all(log, snapshot)? } else { Vec::new() };
                    Ok(Some(Edit { added: added.clone().unwrap_or_default(), removed }))
                })?;
            }
            Publication::Upsert { key, changes } => {
                // A compaction would rewrite the same files.
                maintenance.wait();
                let changes = Vec::from_iter(changes.iter().map(|name| outbox.join(name)));
                let mut upsert = Upsert::new(rewriting, batch, key, &changes);
                lock(committer).commit(Some(batch), operation, |it| upsert.edit(it).map(Some))?;
                changes.iter().try_for_each(|path| disk::remove(path))?;
            }
        }
        maintenance.note_commit(committer, rewriting, batch);
        Roller::opened(&mut self.roller)?.committed().map(|()| None)
    }

    fn held(&self) -> Result<Option<Held>> {
        self.roller.as_ref().map_or(Ok(None), Roller::held)
    }

    fn roll(&mut self) {
        self.roller.iter_mut().for_each(Roller::roll);
    }
}
