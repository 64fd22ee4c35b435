//! Files as a sink. They are staged out of sight, and put in place once committed.
//!
//! Their `destination` is a `folder`, or a prefix in a `bucket`, which has a `mark` for a lock.
//! The `schema` keeps the files of all runs alike. A `replacement` is published by an `exchange` of folders.

mod bucket;
mod destination;
mod exchange;
mod folder;
mod mark;
mod replacement;
mod schema;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use wasmhost_core::connector::{
    CommitId, Condition, Encoder, Held, Opening, Refused, Replacement, Sink, SinkStatus, Staged,
};
use wasmhost_core::declaration::{OptionReader, OutputMode};
use wasmhost_core::format::Format;
use wasmhost_core::output::Output;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Error, Failures, Result};
use wasmhost_formats::{Writer, file_writer};
use wasmhost_objects::is_url;

use self::bucket::Bucket;
use self::destination::{Destination, OWN_FOLDER, partition_of};
use self::folder::Folder;
use self::replacement::{FileReplacement, old_files};
use self::schema::FolderSchema;
use super::hive;
use crate::partitions;
use crate::rolling::policy::{self, MINUTE, Policy, SECOND};
use crate::rolling::{self, Aside, FilePart, Files, Made, Roller};
use crate::store::{Room, Store};

/// A complete table always has the same name, so that one rename replaces it.
const COMPLETE: &str = "part-00000";

pub struct FileSink {
    folder: PathBuf,
    destination: Box<dyn Destination>,
    encoder: Arc<FileEncoder>,
    files: Files,
    /// How the names of an earlier run's files may end.
    other_suffixes: Vec<String>,
    roller: Option<Roller>,
    /// That of its own files, and what the folder's will be, if that is still to be stored.
    schema: FolderSchema,
    unstored: Option<FolderSchema>,
    has_written: bool,
    /// All of its old files are about to go, and from when on its next publication does that.
    is_replaced: bool,
    is_replacing: bool,
    /// Its place in the checkpoint and the job's threads, once it is open.
    opened: Option<(PathBuf, Pool)>,
}

struct FileEncoder {
    writer: Writer,
    /// The columns that name folders, and those that go in the files.
    partitions: Vec<usize>,
    contents: Vec<usize>,
    room: Room,
}

impl FileSink {
    pub fn new(
        folder: Option<PathBuf>,
        format: &dyn Format,
        output: &Output,
        is_replaced: bool,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let (schema, is_complete) = (&output.schema, output.mode == OutputMode::Complete);
        let partitions = options.get("partitionBy", |names| match is_complete {
            true => {
                Err("a complete table is one file; use outputMode = 'update' to partition".into())
            }
            false => hive::partition_columns(names, schema),
        });
        let partitions = partitions.unwrap_or_default();
        let contents: Vec<usize> =
            (0..schema.fields().len()).filter(|column| !partitions.contains(column)).collect();
        let writer = file_writer(format, &schema.project(&contents).ok()?, options);
        let policy = roll_policy(folder.as_deref(), writer.as_ref(), is_complete, options);
        let (folder, writer) = (folder?, writer?);
        let (suffix, other_suffixes) = writer.suffixes();
        let store = options.check(Store::at(&folder))?;
        let room = store.room(rolling::longest_stem() + suffix.len());
        let (header, parquet) = (writer.header.clone(), writer.parquet().map(|(it, _)| it.clone()));
        Some(Self {
            schema: FolderSchema::new(format, &writer, output, &partitions),
            unstored: None,
            has_written: false,
            is_replaced,
            is_replacing: false,
            opened: None,
            destination: destination_in(store),
            folder,
            files: Files { policy, suffix, header, parquet, is_complete },
            other_suffixes,
            roller: None,
            encoder: Arc::new(FileEncoder { writer, partitions, contents, room }),
        })
    }

    /// That of a folder which bears `mark`, unless our files cannot go there.
    fn status(&self, mark: Option<CommitId>) -> Result<SinkStatus> {
        for table in self.replaced() {
            if mark.is_none() && self.destination.holds(&table)? {
                let diagnostic = Diagnostic::new(format!(
                    "{} would be replaced, and no job has written it",
                    self.folder.join(table).display()
                ));
                return Err(diagnostic.help("move it away, or write to another folder").into());
            }
        }
        self.check_schema()?;
        Ok(SinkStatus::Marked(mark))
    }

    /// The names that a complete table may have had, all of which the next one replaces.
    fn replaced(&self) -> Vec<String> {
        let suffixes = self.other_suffixes.iter().chain([&self.files.suffix]);
        let tables = suffixes.map(|suffix| format!("{COMPLETE}{suffix}"));
        if self.files.is_complete { tables.collect() } else { Vec::new() }
    }

    /// The newest file that a sink has written to the folder, and that will stay beside ours.
    fn newest_file(&self) -> Result<Option<PathBuf>> {
        let replaced = self.replaced();
        let files = self.destination.files()?.into_iter().filter(|file| is_of_a_sink(file));
        let staying = files.filter(|file| !replaced.iter().any(|table| file == Path::new(table)));
        Ok(staying.max_by(|a, b| a.file_name().cmp(&b.file_name())))
    }

    /// Refuses to mix files that readers could not take as one table. Gives the folder's schema
    /// with our files in it, unless that is stored already.
    fn check_schema(&self) -> Result<Option<FolderSchema>> {
        if self.is_replaced {
            return Ok(Some(self.schema.clone()));
        }
        let stored: Option<FolderSchema> = serde_json::from_slice(&self.destination.schema()?).ok();
        if let Some(Ok(both)) = stored.as_ref().map(|stored| stored.with(&self.schema)) {
            return Ok((stored.as_ref() != Some(&both)).then_some(both));
        }
        let Some(newest) = self.newest_file()? else { return Ok(Some(self.schema.clone())) };
        let open = || self.destination.read(&newest);
        let found =
            stored.unwrap_or_else(|| self.schema.of_file(&self.files.suffix, &newest, open));
        found.with(&self.schema).map(Some).map_err(|difference| {
            let folder = self.folder.display();
            let diagnostic = Diagnostic::new(format!(
                "the sink's files would differ from those in {folder}: {difference}"
            ));
            let help = format!(
                "undo the change, as with a CAST; or write them all again with `wasmhost rebuild`; \
                 or move them elsewhere, and leave the hidden {OWN_FOLDER} where it is"
            );
            diagnostic.help(help).into()
        })
    }
}

fn destination_in(store: Store) -> Box<dyn Destination> {
    match store {
        Store::Prefix(prefix) => Box::new(Bucket::new(prefix)),
        Store::Folder(folder) => Box::new(Folder::new(&folder)),
    }
}

fn name_complete(table: &mut Made) {
    table.target.replace_range(..table.target.find('.').unwrap_or(0), COMPLETE);
}

fn roll_policy(
    folder: Option<&Path>,
    writer: Option<&Writer>,
    is_complete: bool,
    options: &mut OptionReader,
) -> Policy {
    if !is_complete {
        let is_costly = folder.is_some_and(is_url) || writer.and_then(Writer::parquet).is_some();
        return Policy::new(if is_costly { MINUTE } else { SECOND }, options);
    }
    if options.count_of(&[policy::SIZE]) > 0 {
        options.refuse(Diagnostic::new("a complete table is one file, so it takes no `rollSize`"));
    }
    // One file replaces another, so frequent ones do no harm.
    Policy { size: u64::MAX, ..Policy::new(Duration::ZERO, options) }
}

fn is_of_a_sink(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    rolling::is_rolled(file) || name.split('.').next() == Some(COMPLETE)
}

impl Sink<FilePart> for FileSink {
    fn encoder(&self) -> Arc<dyn Encoder<FilePart>> {
        self.encoder.clone()
    }

    fn peek(&self) -> Result<SinkStatus> {
        self.status(self.destination.peek()?)
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        let mark = self.destination.open(opening.watch)?;
        opening.staged.map_or(Ok(()), |staged| self.destination.verify(staged))?;
        let (folder, placement) = self.destination.workplace(&opening.folder)?;
        let roller = Roller::new(self.files.clone(), folder, placement, opening.pool);
        self.opened = Some((opening.folder.clone(), opening.pool.clone()));
        // An output that has lost its mark is refused for that, and not for its drafts.
        self.roller.insert(roller).resume(opening.held.filter(|_| mark.is_some()))?;
        self.status(mark)
    }

    fn discard(&mut self) -> Result<()> {
        // The last run's batch is only now among the files.
        self.unstored = self.check_schema()?;
        self.destination.discard()?;
        Roller::opened(&mut self.roller)?.discard()
    }

    fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        self.has_written = true;
        Roller::opened(&mut self.roller)?.write(batch, part)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let mut files = Roller::opened(&mut self.roller)?.stage(batch)?;
        if let Some(schema) = self.unstored.take_if(|_| self.has_written) {
            self.destination.set_schema(serde_json::to_vec(&schema)?)?;
        }
        let mut withdrawn = self.replaced();
        let Some(first) = files.first_mut() else { return Ok(None) };
        if self.files.is_complete {
            name_complete(first);
            withdrawn.retain(|name| *name != first.target);
        }
        self.destination.stage(Vec::new(), files, withdrawn)
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        self.destination.publish(batch, staged)?;
        if std::mem::take(&mut self.is_replacing) {
            self.destination.set_schema(serde_json::to_vec(&self.schema)?)?;
        }
        Roller::opened(&mut self.roller)?.committed().map(|()| None)
    }

    fn held(&self) -> Result<Option<Held>> {
        self.roller.as_ref().map_or(Ok(None), Roller::held)
    }

    fn roll(&mut self) {
        self.roller.iter_mut().for_each(Roller::roll);
    }

    fn to_replace(&mut self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        let old = old_files(&*self.destination, &self.schema.partition_by, condition)?;
        Ok(partitions::describe(&old))
    }

    fn gap(&self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        let old = old_files(&*self.destination, &self.schema.partition_by, condition)?;
        // A complete table is written over the last one.
        let table = self.files.is_complete.then(|| format!("{COMPLETE}{}", self.files.suffix));
        let removed = old.iter().map(|(name, _)| name).filter(|it| Some(*it) != table.as_ref());
        let folders = BTreeSet::from_iter(removed.map(|name| partition_of(name)));
        Ok(folders.into_iter().find_map(|folder| self.destination.gap(folder)))
    }

    fn replacement(
        &mut self,
        condition: Option<Arc<dyn Condition>>,
    ) -> Result<Box<dyn Replacement<FilePart>>> {
        let closed = || Error::Internal("a sink is not open".into());
        let (outbox, pool) = self.opened.as_ref().ok_or_else(closed)?;
        let (folder, placement) = self.destination.workplace(outbox)?;
        self.is_replacing = self.is_replaced;
        Ok(Box::new(FileReplacement {
            files: Aside::new(self.files.clone(), folder, placement, pool)?,
            destination: destination_in(Store::at(&self.folder)?),
            partition_by: self.schema.partition_by.clone(),
            condition,
            is_complete: self.files.is_complete,
            changes_schema: self.is_replaced,
        }))
    }
}

impl Encoder<FilePart> for FileEncoder {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<FilePart>> {
        let contents = rows.project(&self.contents)?;
        let routes = hive::routes(&rows.project(&self.partitions)?, self.room, failures)?;
        if let Some((_, schema)) = self.writer.parquet() {
            let rows = RecordBatch::try_new(schema.clone(), contents.columns().into())?;
            let is_void = routes.is_empty() && !self.partitions.is_empty();
            return Ok(Vec::from_iter((!is_void).then_some(FilePart::Rows(rows, routes))));
        } else if self.partitions.is_empty() {
            return Ok(vec![FilePart::Text(
                String::new(),
                self.writer.encode(&contents, failures)?,
            )]);
        }
        let parts = routes.into_iter().map(|(route, places)| {
            let places = UInt32Array::from(places);
            let part = match places.len() == contents.num_rows() {
                true => contents.clone(),
                false => take_record_batch(&contents, &places)?,
            };
            let mut own = Failures::default();
            let bytes = self.writer.encode(&part, &mut own)?;
            failures.absorb(own, |row| places.value(row) as usize);
            Ok(FilePart::Text(route, bytes))
        });
        parts.collect()
    }
}
