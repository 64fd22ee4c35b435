//! A table as a sink.
//!
//! The query's columns must `fit` the table's. The `encoder` gives rows the table's `layout`, and a roller
//! makes files of them, which no reader knows of until the `committer` adds them to the log, with their
//! `statistics`. Changes by key wait in the checkpoint instead, for an `upsert` to `rewrite` the files that
//! they touch, which `skipping` narrows down. `maintenance` keeps small files and the log in bounds.
//! A `replacement` is one commit too. What is staged for a commit is a `publication`.

mod committer;
mod encoder;
mod fit;
mod layout;
mod maintenance;
mod publication;
mod replacement;
mod rewrite;
mod skipping;
mod statistics;
mod upsert;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::datatypes::Fields;
use delta_kernel::snapshot::SnapshotRef;
use delta_kernel::transaction::UpdateTableOperation;
use wasmhost_core::connector::{
    CommitId, Condition, Context, Encoder, Held, Opening, Refused, Replacement, Sink, SinkStatus,
    Staged,
};
use wasmhost_core::declaration::{OptionReader, OutputMode, flag};
use wasmhost_core::output::{Output, is_added};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Error, Result, disk, from_json, lock};
use wasmhost_formats::parquet;

use self::committer::{Committer, Edit, mark_of};
use self::encoder::DeltaEncoder;
use self::fit::Wanted;
use self::maintenance::Maintenance;
use self::publication::Publication;
use self::replacement::{DeltaReplacement, Replaced, old_files};
use self::rewrite::Rewriting;
use self::statistics::describe;
use self::upsert::Upsert;
use super::files::LiveFile;
use super::log::Log;
use crate::file::hive;
use crate::file::table_formats::is_delta;
use crate::partitions;
use crate::rolling::policy::{MINUTE, Policy};
use crate::rolling::{Aside, FilePart, Files, Placement, Roller};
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
    pool: Pool,
}

impl DeltaSink {
    pub fn new(
        place: Option<PathBuf>,
        context: &Context,
        output: &Output,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let (sink, is_complete) = (&output.declaration, output.mode == OutputMode::Complete);
        let own = output.schema.fields().iter().filter(|field| !is_added(field));
        let columns: Fields = own.cloned().collect();
        let schema = arrow::datatypes::Schema::new(columns.clone());
        let partition_by =
            options.get("partitionBy", |names| hive::partition_columns(names, &schema));
        let merges_schema = options.get("mergeSchema", flag).unwrap_or(context.is_replaced);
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
            app_id: app_id
                .unwrap_or_else(|| format!("wasmhost/{}/{}", context.job, sink.name.key())),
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

    /// The table's log and its latest version, unless it is still to be created.
    fn existing_table(&self) -> Result<Option<(Log, SnapshotRef)>> {
        if !is_delta(&self.place)? {
            return Ok(None);
        }
        let log = Log::new(&self.place, None)?;
        let snapshot = log.latest()?;
        Ok(snapshot.map(|snapshot| (log, snapshot)))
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
        let Some((log, snapshot)) = self.existing_table()? else {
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
        if let Some(staged) = opening.staged.filter(|_| status.mark() != opening.last) {
            from_json::<Publication>(&staged.0)?.verify(&log.store, &opening.folder)?;
        }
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
        let pool = opening.pool.clone();
        self.opened = Some(Opened { committer, rewriting, maintenance, outbox, pool });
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
        match Publication::of(made, &self.encoder)? {
            Publication::Append(files) if self.wanted.is_complete => Publication::Overwrite(files),
            other => other,
        }
        .staged()
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        let Opened { committer, rewriting, maintenance, outbox, .. } = self.opened()?;
        let (log, operation) = (&rewriting.log, UpdateTableOperation::StreamingUpdate);
        let (replaced, publication) = match from_json(&staged.0)? {
            Publication::Replace(replaced, by) => (Some(replaced), *by),
            Publication::Overwrite(files) => (Some(Replaced::All), Publication::Append(files)),
            other => (None, other),
        };
        let removed =
            |snapshot: &_| replaced.as_ref().map(|it| it.files(log, snapshot)).transpose();
        match &publication {
            Publication::Append(files) => {
                let mut added = None;
                lock(committer).commit(Some(batch), operation, |snapshot| {
                    if added.is_none() {
                        added = Some(describe(log, files)?);
                    }
                    let removed = removed(snapshot)?.unwrap_or_default();
                    Ok(Some(Edit { added: added.clone().unwrap_or_default(), removed }))
                })?;
            }
            Publication::Upsert { key, changes, .. } => {
                // A compaction would rewrite the same files.
                maintenance.wait();
                let changes = Vec::from_iter(changes.iter().map(|name| outbox.join(name)));
                let mut upsert = Upsert::new(rewriting, batch, key, &changes);
                lock(committer).commit(Some(batch), operation, |snapshot| {
                    Ok(Some(match removed(snapshot)? {
                        Some(removed) => Edit { removed, ..upsert.edit(snapshot, Vec::new())? },
                        None => upsert.edit(snapshot, LiveFile::all(log, snapshot)?)?,
                    }))
                })?;
                changes.iter().try_for_each(|path| disk::remove(path))?;
            }
            Publication::Overwrite(_) | Publication::Replace(..) => {
                return Err(Error::Damaged("it has a replacement within another".into()));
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

    fn to_replace(&mut self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        let Some((log, snapshot)) = self.existing_table()? else { return Ok(None) };
        // A table that could not be overwritten is refused for the same reasons.
        Wanted { is_complete: true, ..self.wanted.clone() }.lacking(&log, &snapshot)?;
        Ok(partitions::describe(&old_files(&log, &snapshot, condition)?))
    }

    fn replacement(
        &mut self,
        condition: Option<Arc<dyn Condition>>,
    ) -> Result<Box<dyn Replacement<FilePart>>> {
        let (files, encoder) = (self.files.clone(), self.encoder.clone());
        let is_keyed = self.wanted.key.is_some();
        let Opened { rewriting, outbox, pool, .. } = self.opened()?;
        let log = rewriting.log.clone();
        let placement = match is_keyed {
            true => Placement::Staged(Store::Folder(outbox.clone())),
            false => Placement::Final(log.store.clone()),
        };
        let files = Aside::new(files, outbox.clone(), placement, pool)?;
        Ok(Box::new(DeltaReplacement { files, log, encoder, condition }))
    }
}
