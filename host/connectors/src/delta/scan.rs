//! Reads the files of a table as chunks of some of its columns.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use delta_kernel::snapshot::Snapshot;
use serde_json::Map;
use wasmhost_core::connector::{Chunk, Decoded, Demand, Original};
use wasmhost_core::declaration::{Declaration, OptionReader};
use wasmhost_core::output::CHANGE_TYPE;
use wasmhost_core::{Diagnostic, Error, Result, types};
use wasmhost_formats::parquet::{self, Footer};
use wasmhost_formats::{
    Cursor, InputFormat, MaxRatio, PARQUET, RecordOrigin, Syntax, Trouble, input_format, place_of,
    same_name,
};
use wasmhost_objects::Object;

use super::columns::Columns;
use super::files::DataFile;
use super::log::Log;
use crate::file::content::Opened;
use crate::file::downloads::Downloads;
use crate::file::provenance::{FOLDERS, Folders, folder_value, recalled_folders};
use crate::selected::Selected;
use crate::store::Store;

/// The columns that the change data feed adds, besides [`CHANGE_TYPE`].
pub const COMMIT_VERSION: &str = "_commit_version";
pub const COMMIT_TIMESTAMP: &str = "_commit_timestamp";

/// The options that a source or a table shares with one of Parquet.
pub struct Limits {
    format: InputFormat,
    max_ratio: MaxRatio,
}

impl Limits {
    pub fn new(declared: &Declaration, options: &mut OptionReader) -> Option<Self> {
        let (format, max_ratio) =
            (input_format(&PARQUET, declared, options), MaxRatio::new(options));
        Some(Self { format: format?, max_ratio })
    }
}

pub struct Scan {
    pub log: Log,
    /// The columns that are read.
    pub schema: SchemaRef,
    /// Those that files may have.
    pub columns: Columns,
    /// A sink has none, since it must keep every row of a file that it rewrites.
    limits: Option<Arc<Limits>>,
    pub demand: Option<Demand>,
    downloads: Downloads,
}

/// Some rows of a file.
pub struct Selection {
    /// Their numbers, in order.
    pub listed: Vec<u64>,
    /// It is all the other rows.
    pub is_inverse: bool,
}

impl Scan {
    /// For a source or a table.
    pub fn new(
        log: Log,
        declared: &Declaration,
        limits: Limits,
        has_change_feed: bool,
    ) -> Result<Self> {
        let snapshot = log.snapshot()?;
        let refuse = |problem| Diagnostic::new(format!("{declared} cannot read {log}: {problem}"));
        let mut columns = Columns::of(&snapshot);
        if has_change_feed {
            if snapshot.table_properties().enable_change_data_feed != Some(true) {
                let help = "set the table's property `delta.enableChangeDataFeed`, or leave out readChangeFeed";
                return Err(refuse("it has no change data feed".into()).help(help).into());
            }
            columns.add(CHANGE_TYPE, DataType::Utf8);
            columns.add(COMMIT_VERSION, DataType::Int64);
            columns.add(COMMIT_TIMESTAMP, types::timestamp());
        }
        let logical = &columns.mapping.logical;
        let fields = declared.columns.as_ref().map_or(logical, |it| it.fields());
        columns
            .check_supported(|name| declared.columns.is_none() || place_of(fields, name).is_some())
            .map_err(|problem| refuse(problem).help("declare the columns without it"))?;
        for field in declared.columns.iter().flat_map(|it| it.fields()) {
            if !columns.mapping.check(field).map_err(refuse)? {
                let names = logical.iter().map(|it| it.name().as_str());
                let problem = refuse(format!("it has no column `{}`", field.name()));
                return Err(problem.suggest(field.name(), names).into());
            }
        }
        let fields = fields.clone();
        Ok(Self { limits: Some(limits.into()), ..Self::of(log, columns, fields) })
    }

    /// For a sink, which reads these `fields` as they are.
    pub fn of(log: Log, columns: Columns, fields: Fields) -> Self {
        let schema = Arc::new(Schema::new(fields));
        Self { log, schema, columns, limits: None, demand: None, downloads: Downloads::default() }
    }

    /// Another that reads the same.
    pub fn twin(&self) -> Self {
        let fields = self.schema.fields().clone();
        Self {
            limits: self.limits.clone(),
            ..Self::of(self.log.clone(), self.columns.clone(), fields)
        }
    }

    /// Says which of the columns that are read is no longer the same in `snapshot`.
    pub fn check_columns(&self, snapshot: &Snapshot) -> Result<(), String> {
        let now = Columns::of(snapshot);
        let is_added = |name| {
            [CHANGE_TYPE, COMMIT_VERSION, COMMIT_TIMESTAMP].iter().any(|it| same_name(it, name))
        };
        let mut names = self.schema.fields().iter().map(|field| field.name().as_str());
        match names
            .find(|it| now.physical_name(it) != self.columns.physical_name(it) && !is_added(it))
        {
            Some(name) => {
                Err(format!("the column `{name}` of {} was dropped or renamed", self.log))
            }
            None => Ok(()),
        }
    }

    /// Begins to download the `next` files, in the order in which they will be read.
    pub fn prefetch<'a>(&mut self, next: impl Iterator<Item = &'a DataFile>) -> Result<()> {
        let Store::Prefix(prefix) = &self.log.store else { return Ok(()) };
        let objects = next.take(Downloads::MAX_OBJECTS).map_while(|it| object(it, &self.log).ok());
        self.downloads.prefetch(prefix, Vec::from_iter(objects).iter())
    }

    /// The rows of `file` that are not deleted.
    pub fn open(&mut self, file: &DataFile) -> Result<FileReader> {
        let selection = Selection { listed: file.deleted_rows(&self.log)?, is_inverse: true };
        self.open_some(file, selection, Folders::new(), 0)
    }

    /// Those in `selection`, from the row `first` on. They have the values of `constants`.
    pub fn open_some(
        &mut self,
        file: &DataFile,
        selection: Selection,
        mut constants: Folders,
        first: u64,
    ) -> Result<FileReader> {
        for (physical, value) in &file.partition_values {
            let value = value.clone().filter(|value| !value.is_empty());
            constants.extend(self.columns.logical_name(physical).map(|name| (name.clone(), value)));
        }
        let object = object(file, &self.log)?;
        let opened = match &self.log.store {
            Store::Folder(folder) => File::open(folder.join(&object.name)),
            Store::Prefix(prefix) => self.downloads.open(prefix, &object)?,
        };
        self.read(format!("{}/{}", self.log, object.name), opened, constants, selection, first)
    }

    /// The same for a local file that messages call `name`.
    pub fn read(
        &self,
        name: String,
        file: io::Result<File>,
        constants: Folders,
        selection: Selection,
        first: u64,
    ) -> Result<FileReader> {
        let (max_depth, max_bytes, max_ratio) = match self.limits.as_deref() {
            Some(Limits { format, max_ratio })
                if let Syntax::Parquet { max_depth } = format.syntax =>
            {
                (max_depth, format.max_record_bytes, *max_ratio)
            }
            _ => (usize::MAX, usize::MAX, MaxRatio::UNLIMITED),
        };
        let open = || {
            let file = file?;
            // The log tells its files apart, so their first records need no checksum.
            let mut cursor = Cursor { lines: first, first: Some(0), ..Cursor::default() };
            cursor.taken.length = file.metadata()?.len();
            let footer = Footer::read(Opened(file), max_depth)?.within(&self.columns.mapping);
            let origin = self.origin(&name, constants).map_err(Trouble::Refused)?;
            parquet::Reader::new(footer, origin, cursor, self.demand.as_ref(), max_bytes, max_ratio)
        };
        Ok(FileReader {
            reader: open().map_err(|trouble| unreadable(&name, trouble))?,
            selection,
            name,
        })
    }

    fn origin(&self, name: &str, constants: Folders) -> Result<RecordOrigin, String> {
        let values = self.schema.fields().iter().map(|field| folder_value(&constants, field));
        let values = values.collect::<Result<_, _>>()?;
        let context =
            (!constants.is_empty()).then(|| (FOLDERS.into(), constants.into_iter().collect()));
        let context = Map::from_iter(context).into();
        Ok(RecordOrigin {
            name: name.into(),
            schema: self.schema.clone(),
            constants: values,
            context,
        })
    }

    pub fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        let limits =
            self.limits.as_ref().ok_or(Error::Internal("a sink rejects no input".into()))?;
        let origin = |record: &Original| self.origin("", recalled_folders(record));
        parquet::check_again(records, limits.format.decode_again(records, &self.schema, origin)?)
    }
}

impl Columns {
    /// Adds one that some files have, and that is none of the table's.
    pub fn add(&mut self, name: &str, of: DataType) {
        let field = Arc::new(Field::new(name, of, true));
        for fields in [&mut self.mapping.logical, &mut self.mapping.physical] {
            *fields = fields.iter().chain([&field]).cloned().collect();
        }
    }
}

fn object(file: &DataFile, log: &Log) -> Result<Object> {
    Ok(Object {
        name: file.name(log)?,
        size: file.size,
        modified: SystemTime::UNIX_EPOCH,
        e_tag: None,
    })
}

/// No file of a table may be passed over, since its rows would be missing without a trace.
fn unreadable(name: &str, trouble: Trouble) -> Error {
    Error::Failed(match trouble {
        Trouble::Refused(cause) => format!("{name}: {cause}"),
        Trouble::Changed | Trouble::Incomplete => {
            format!("{name} is in its table's log, and is gone; VACUUM may have removed it")
        }
    })
}

pub struct FileReader {
    name: String,
    reader: parquet::Reader,
    selection: Selection,
}

impl FileReader {
    /// The number of the next row, and whether the file ends there.
    pub fn position(&self) -> (u64, bool) {
        (self.reader.cursor.lines, self.reader.unread_share() == 0.0)
    }

    /// It leaves out the rows from the number `end` on.
    pub fn next_chunk(&mut self, end: u64) -> Result<Option<Box<dyn Chunk>>> {
        while self.reader.cursor.lines < end {
            self.reader.fill().map_err(|trouble| unreadable(&self.name, trouble))?;
            let first = self.reader.cursor.lines;
            let Some(chunk) = self.reader.take() else { return Ok(None) };
            let (rows, Selection { listed, is_inverse }) =
                (first..self.reader.cursor.lines, &self.selection);
            let [from, to] =
                [rows.start, rows.end].map(|row| listed.partition_point(|it| *it < row));
            let listed = &listed[from..to];
            if listed.is_empty() && *is_inverse && rows.end <= end {
                return Ok(Some(chunk));
            }
            let kept =
                rows.filter(|row| *row < end && listed.binary_search(row).is_ok() != *is_inverse);
            let kept = UInt32Array::from_iter_values(kept.map(|row| (row - first) as u32));
            if !kept.is_empty() {
                return Ok(Some(Box::new(Selected { chunk, kept })));
            }
        }
        Ok(None)
    }

    /// The next rows, none of which may fail.
    pub fn next_rows(&mut self) -> Result<Option<RecordBatch>> {
        let Some(chunk) = self.next_chunk(u64::MAX)? else { return Ok(None) };
        let Decoded { rows, failures } = chunk.decode()?;
        match failures.into_sorted().first() {
            Some((_, reason)) => Err(Error::Failed(format!("{}: {reason}", self.name))),
            None => Ok(Some(rows)),
        }
    }
}
