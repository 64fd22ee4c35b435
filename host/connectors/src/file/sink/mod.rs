//! Files as a sink. They are staged out of sight, and put in place once committed.
//!
//! Their `destination` is a `folder`, or a prefix in a `bucket`, which has a `spool` for its drafts
//! and a `mark` for a lock. The `schema` keeps the files of all runs alike.

mod bucket;
mod destination;
mod folder;
mod mark;
mod schema;
mod spool;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Schema};
use wasmhost_core::connector::{
    CommitId, Encoder, Opening, Payload, Refused, Sink, SinkStatus, Staged,
};
use wasmhost_core::declaration::{OptionReader, OutputMode};
use wasmhost_core::format::Format;
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Failures, Result};
use wasmhost_formats::{Writer, file_writer, same_name};
use wasmhost_objects::is_url;

use self::bucket::Bucket;
use self::destination::{Destination, OWN_FOLDER};
use self::folder::Folder;
use self::schema::FolderSchema;
use super::hive::{self, Room};

/// A complete table always has the same name, so that one rename replaces it.
const COMPLETE: &str = "part-00000";

pub struct FileSink {
    folder: PathBuf,
    destination: Box<dyn Destination>,
    encoder: Arc<FileEncoder>,
    /// How the names of its files end, and how those of an earlier run may.
    suffix: String,
    other_suffixes: Vec<String>,
    is_complete: bool,
    /// That of its own files, and what the folder's will be, if that is still to be stored.
    schema: FolderSchema,
    unstored: Option<FolderSchema>,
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
        let destination: Box<dyn Destination> = match is_url(&folder) {
            true => Box::new(options.check(Bucket::new(&folder, &writer))?),
            false => Box::new(Folder::new(&folder, &writer)),
        };
        let longest = CommitId { batch: 0, id: format!("{:x}", u64::MAX) };
        let room = destination.room(&file_name(&longest, &suffix));
        Some(Self {
            schema: FolderSchema::new(format, &writer, output, &partitions),
            unstored: None,
            destination,
            folder,
            suffix,
            other_suffixes,
            encoder: Arc::new(FileEncoder { writer, partitions, contents, room }),
            is_complete,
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
        let suffixes = self.other_suffixes.iter().chain([&self.suffix]);
        let tables = suffixes.map(|suffix| format!("{COMPLETE}{suffix}"));
        if self.is_complete { tables.collect() } else { Vec::new() }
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
        let stored: Option<FolderSchema> = serde_json::from_slice(&self.destination.schema()?).ok();
        if let Some(Ok(both)) = stored.as_ref().map(|stored| stored.with(&self.schema)) {
            return Ok((stored.as_ref() != Some(&both)).then_some(both));
        }
        let Some(newest) = self.newest_file()? else { return Ok(Some(self.schema.clone())) };
        let open = || self.destination.read(&newest);
        let found = stored.unwrap_or_else(|| self.schema.of_file(&self.suffix, &newest, open));
        found.with(&self.schema).map(Some).map_err(|difference| {
            let folder = self.folder.display();
            let diagnostic = Diagnostic::new(format!(
                "the sink's files would differ from those in {folder}: {difference}"
            ));
            let help = format!(
                "undo the change, as with a CAST; or move those files elsewhere, and leave the \
                 hidden {OWN_FOLDER} where it is"
            );
            diagnostic.help(help).into()
        })
    }
}

fn is_of_a_sink(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let digits = name.strip_prefix("part-").and_then(|it| it.split('-').next());
    digits.is_some_and(|it| it.len() == 10 && it.parse::<u64>().is_ok())
        || name.split('.').next() == Some(COMPLETE)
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
        self.status(self.destination.peek()?)
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        let mark = self.destination.open(opening.watch)?;
        self.status(mark)
    }

    fn discard(&mut self) -> Result<()> {
        // The last run's batch is only now among the files.
        self.unstored = self.check_schema()?;
        self.destination.discard()
    }

    fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        let target = match self.is_complete {
            true => format!("{COMPLETE}{}", self.suffix),
            false => part.route + &file_name(batch, &self.suffix),
        };
        if !self.destination.has_begun(&target) {
            self.destination.append(batch, &target, &self.encoder.writer.header)?;
            for suffix in self.other_suffixes.iter().filter(|_| self.is_complete) {
                self.destination.withdraw(&format!("{COMPLETE}{suffix}"));
            }
        }
        self.destination.append(batch, &target, &part.bytes)
    }

    fn stage(&mut self, _: &CommitId) -> Result<Option<Staged>> {
        let staged = self.destination.stage(&self.encoder.writer)?;
        if let Some(schema) = self.unstored.take_if(|_| staged.is_some()) {
            self.destination.set_schema(serde_json::to_vec(&schema)?)?;
        }
        Ok(staged)
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        self.destination.publish(batch, staged).map(|()| None)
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
