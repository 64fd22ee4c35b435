//! A folder as a sink. Its files are staged out of sight, and renamed into place once committed.

mod schema;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Schema};
use walkdir::{DirEntry, WalkDir};
use wasmhost_core::connector::{
    CommitId, Encoder, Opening, Payload, Refused, Sink, SinkStatus, Staged,
};
use wasmhost_core::declaration::{OptionReader, OutputMode};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::format::Format;
use wasmhost_core::output::Output;
use wasmhost_core::staging::Staging;
use wasmhost_core::{Diagnostic, Error, Failures, IoContext, Result, disk};
use wasmhost_formats::{Writer, file_writer, same_name};

use self::schema::FolderSchema;
use super::hive::{self, Room};

/// Holds the mark, the schema, the lock and what is staged. Readers pass over names with a dot
/// before them.
const OWN_FOLDER: &str = ".wasmhost-sink";
/// A complete table always has the same name, so that one rename replaces it.
const COMPLETE: &str = "part-00000";
/// The longest name of a folder, unless the file system allows less.
const MAX_NAME: usize = 255;

pub struct FileSink {
    folder: PathBuf,
    staging: Staging,
    encoder: Arc<FileEncoder>,
    /// How the names of its files end, and how those of an earlier run may.
    suffix: String,
    other_suffixes: Vec<String>,
    is_complete: bool,
    /// That of its own files, and what the folder's will be, if that is still to be stored.
    schema: FolderSchema,
    unstored: Option<FolderSchema>,
    _lock: Option<File>,
}

struct FileEncoder {
    writer: Writer,
    /// The columns that name folders, and those that go in the files.
    partitions: Vec<usize>,
    contents: Vec<usize>,
    room: Room,
}

/// Encoded rows for one file.
pub struct FilePart {
    /// The folders of its partition, each with a slash after it.
    route: String,
    bytes: Vec<u8>,
}

impl Payload for FilePart {
    fn size(&self) -> usize {
        self.bytes.len()
    }
}

impl FileSink {
    pub fn new(
        folder: Option<PathBuf>,
        format: &dyn Format,
        output: &Output,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let (schema, is_complete) = (&output.schema, output.mode == OutputMode::Complete);
        let partitions = options.get("partitionBy", |names| match is_complete {
            true => {
                Err("a complete table is one file; use outputMode = 'update' to partition".into())
            }
            false => partition_columns(names, schema),
        });
        let partitions = partitions.unwrap_or_default();
        let contents: Vec<usize> =
            (0..schema.fields().len()).filter(|column| !partitions.contains(column)).collect();
        let writer = file_writer(format, &schema.project(&contents).ok()?, options)?;
        let (folder, (suffix, other_suffixes)) = (folder?, writer.suffixes());
        let mut staging = Staging::new(folder.join(OWN_FOLDER).join("staged"), folder.clone());
        staging.holds_drafts = !writer.is_plain();
        let room = room(&folder, &suffix);
        Some(Self {
            schema: FolderSchema::new(format, &writer, output, &partitions),
            unstored: None,
            staging,
            folder,
            suffix,
            other_suffixes,
            encoder: Arc::new(FileEncoder { writer, partitions, contents, room }),
            is_complete,
            _lock: None,
        })
    }

    fn own(&self, name: &str) -> PathBuf {
        self.folder.join(OWN_FOLDER).join(name)
    }

    fn mark(&self) -> Result<Option<CommitId>> {
        let path = self.own("mark");
        match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)).doing("read", &path),
        }
    }

    /// The last commit to the folder, unless our files cannot go there.
    fn status(&self) -> Result<SinkStatus> {
        let mark = self.mark()?;
        if let Some(table) = self.replaced().iter().find(|it| mark.is_none() && it.exists()) {
            let diagnostic = Diagnostic::new(format!(
                "{} would be replaced, and no job has written it",
                table.display()
            ));
            return Err(diagnostic.help("move it away, or write to another folder").into());
        }
        self.check_schema()?;
        Ok(SinkStatus::Marked(mark))
    }

    /// The places that a complete table may have had, all of which the next one replaces.
    fn replaced(&self) -> Vec<PathBuf> {
        let suffixes = self.other_suffixes.iter().chain([&self.suffix]);
        let tables = suffixes.map(|suffix| self.folder.join(format!("{COMPLETE}{suffix}")));
        if self.is_complete { tables.collect() } else { Vec::new() }
    }

    /// The newest file that a sink has written to the folder, and that will stay beside ours.
    fn newest_file(&self) -> Option<PathBuf> {
        let is_ours = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let digits = name.strip_prefix("part-").and_then(|it| it.split('-').next());
            match entry.file_type().is_dir() {
                true => name.contains('='),
                false => {
                    digits.is_some_and(|it| it.len() == 10 && it.parse::<u64>().is_ok())
                        || name.split('.').next() == Some(COMPLETE)
                }
            }
        };
        let replaced = self.replaced();
        let entries = WalkDir::new(&self.folder).min_depth(1).into_iter().filter_entry(is_ours);
        let files = entries.flatten().filter(|entry| !entry.file_type().is_dir());
        let staying = files.filter(|file| !replaced.iter().any(|table| table == file.path()));
        staying.max_by(|a, b| a.file_name().cmp(b.file_name())).map(DirEntry::into_path)
    }

    /// Refuses to mix files that readers could not take as one table. Gives the folder's schema
    /// with our files in it, unless that is stored already.
    fn check_schema(&self) -> Result<Option<FolderSchema>, Diagnostic> {
        let json = fs::read(self.own("schema")).unwrap_or_default();
        let stored: Option<FolderSchema> = serde_json::from_slice(&json).ok();
        if let Some(Ok(both)) = stored.as_ref().map(|stored| stored.with(&self.schema)) {
            return Ok((stored.as_ref() != Some(&both)).then_some(both));
        }
        let Some(newest) = self.newest_file() else { return Ok(Some(self.schema.clone())) };
        let found =
            stored.unwrap_or_else(|| self.schema.of_file(&self.suffix, &self.folder, &newest));
        found.with(&self.schema).map(Some).map_err(|difference| {
            let folder = self.folder.display();
            Diagnostic::new(format!(
                "the sink's files would differ from those in {folder}: {difference}"
            ))
            .help(format!(
                "undo the change, as with a CAST; or move those files elsewhere, and leave \
                     the hidden {OWN_FOLDER} where it is"
            ))
        })
    }
}

/// What is left for partitions in the path of a file, however `folder` is reached.
fn room(folder: &Path, suffix: &str) -> Room {
    let full = std::path::absolute(folder).unwrap_or_default();
    let file = file_name(&CommitId { batch: 0, id: format!("{:x}", u64::MAX) }, suffix);
    let taken = [folder, &full].map(|it| it.join(&file).as_os_str().len());
    let system = full.ancestors().find_map(|above| rustix::fs::statvfs(above).ok());
    let name = system.map(|it| it.f_namemax as usize).filter(|max| (1..MAX_NAME).contains(max));
    Room {
        name: name.unwrap_or(MAX_NAME),
        route: disk::MAX_PATH_BYTES.saturating_sub(taken[0].max(taken[1])),
    }
}

fn file_name(batch: &CommitId, suffix: &str) -> String {
    format!("part-{batch}{suffix}")
}

fn partition_columns(names: &str, schema: &Schema) -> Result<Vec<usize>, String> {
    let mut columns = Vec::new();
    for name in names.split(',').map(str::trim) {
        let found =
            schema.fields().iter().enumerate().find(|(_, field)| same_name(field.name(), name));
        let Some((column, field)) = found else {
            let all: Vec<&str> =
                schema.fields().iter().map(|field| field.name().as_str()).collect();
            return Err(format!("the query has no column `{name}`, only `{}`", all.join("`, `")));
        };
        if field.data_type().is_nested()
            || *field.data_type() == DataType::Binary
            || columns.contains(&column)
        {
            return Err(format!(
                "`{name}` is given twice, or has a type that cannot name a folder"
            ));
        }
        columns.push(column);
    }
    if columns.len() == schema.fields().len() {
        Err("no column is left for the files".into())
    } else {
        Ok(columns)
    }
}

impl Sink<FilePart> for FileSink {
    fn encoder(&self) -> Arc<dyn Encoder<FilePart>> {
        self.encoder.clone()
    }

    fn peek(&self) -> Result<SinkStatus> {
        disk::check_place(&self.folder.join(OWN_FOLDER))?;
        self.status()
    }

    fn open(&mut self, _: &Opening) -> Result<SinkStatus> {
        disk::check_place(&self.folder.join(OWN_FOLDER))?;
        disk::create_folder(&self.folder.join(OWN_FOLDER))?;
        self._lock = disk::claim(&self.own("lock"))?;
        if self._lock.is_none() {
            let diagnostic = Diagnostic::new(format!(
                "another sink or another process is writing to {}",
                self.folder.display()
            ));
            return Err(diagnostic.help("give each sink a folder of its own").into());
        }
        self.status()
    }

    fn discard(&mut self) -> Result<()> {
        // The last run's batch is only now among the files.
        self.unstored = self.check_schema()?;
        self.staging.discard()
    }

    fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        let target = match self.is_complete {
            true => format!("{COMPLETE}{}", self.suffix),
            false => part.route + &file_name(batch, &self.suffix),
        };
        if !self.staging.has_begun(&target) {
            self.staging.append(batch, &target, &self.encoder.writer.header)?;
            for suffix in self.other_suffixes.iter().filter(|_| self.is_complete) {
                self.staging.withdraw(&format!("{COMPLETE}{suffix}"));
            }
        }
        self.staging.append(batch, &target, &part.bytes)
    }

    fn stage(&mut self, _: &CommitId) -> Result<Option<Staged>> {
        if self.staging.holds_drafts {
            self.staging.rewrite(|draft, file| self.encoder.writer.finish(draft, file))?;
        }
        let staged = self.staging.stage()?;
        if let Some(schema) = self.unstored.take_if(|_| staged.is_some()) {
            let json = serde_json::to_vec(&schema)?;
            disk::replace(&self.own("schema"), |file| file.write_all(&json))?;
        }
        Ok(staged)
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        // The mark goes first, so that no row is ever visible without it.
        if self.mark()?.as_ref() == Some(batch) {
            // The run that wrote it may have ended before it was synced.
            disk::sync(&self.folder.join(OWN_FOLDER))?;
        } else {
            if !self.staging.holds_all(staged)? {
                let (folder, batch) = (self.folder.display(), batch.batch);
                return Err(Error::Failed(format!(
                    "the staged files of batch {batch} are gone from {folder}; pass \
                     --start-over to read all input again"
                )));
            }
            let json = serde_json::to_vec(batch)?;
            disk::replace(&self.own("mark"), |file| file.write_all(&json))?;
            FailurePoint::Marked.pass();
        }
        self.staging.publish(staged).map(|()| None)
    }
}

impl Encoder<FilePart> for FileEncoder {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<FilePart>> {
        let contents = rows.project(&self.contents)?;
        if self.partitions.is_empty() {
            let bytes = self.writer.encode(&contents, failures)?;
            return Ok(vec![FilePart { route: String::new(), bytes }]);
        }
        let parts = hive::routes(&rows.project(&self.partitions)?, self.room, failures)?;
        let parts = parts.into_iter().map(|(route, places)| {
            let part = match places.len() == contents.num_rows() {
                true => contents.clone(),
                false => take_record_batch(&contents, &places)?,
            };
            let mut own = Failures::default();
            let bytes = self.writer.encode(&part, &mut own)?;
            failures.absorb(own, |row| places.value(row) as usize);
            Ok(FilePart { route, bytes })
        });
        parts.collect()
    }
}
