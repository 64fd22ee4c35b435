//! The path of a source or a table, and the columns that its files give.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use wasmhost_core::connector::{Decoded, Demand, METADATA, Original, metadata_field};
use wasmhost_core::declaration::{Declaration, Span, UnreadFields};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_formats::avro::Container;
use wasmhost_formats::parquet::{self, Footer};
use wasmhost_formats::{
    Compression, Finality, InputFormat, MaxRatio, Syntax, Trouble, same_name, strings,
};

use super::content::Opened;
use super::hive;
use super::listing::{Found, Selection};

/// Some files, and how they are read.
pub struct Input {
    pub files: Selection,
    pub schema: SchemaRef,
    pub(super) format: InputFormat,
    pub(super) max_ratio: MaxRatio,
    /// Nobody has said that the files are text, so one that is named as CSV is not taken for it.
    pub(super) is_text_by_guess: bool,
    /// Its columns are those of its oldest file.
    pub(super) is_inferred: bool,
    pub(super) unread: UnreadFields,
    pub(super) demand: OnceLock<Demand>,
}

impl Input {
    pub fn new(
        files: Selection,
        format: InputFormat,
        max_ratio: MaxRatio,
        is_text_by_guess: bool,
        declared: &Declaration,
    ) -> Result<Self> {
        let problem = match files.root.metadata() {
            _ if files.prefix.is_some() => None,
            Ok(metadata) if metadata.is_dir() || metadata.is_file() => None,
            Ok(_) => Some("it is neither a file nor a folder".into()),
            Err(cause) => Some(cause.to_string()),
        };
        if let Some(problem) = problem {
            let diagnostic = Diagnostic::new(format!(
                "{declared} cannot read {}: {problem}",
                files.root.display()
            ));
            let is_in_a_job_file = declared.name.span != Span::empty();
            return Err(if is_in_a_job_file {
                diagnostic.help("a path is relative to the job file").into()
            } else {
                diagnostic.into()
            });
        }
        if !files.is_folder()
            && !matches!(format.syntax, Syntax::Binary)
            && let Some(cause) = super::reader::unsupported(&files.root)
        {
            return Err(Diagnostic::new(format!("{declared}: {cause}")).into());
        }
        let columns = format.columns.clone()?;
        let mut input = Self {
            files,
            schema: strings([]),
            format,
            max_ratio,
            is_text_by_guess,
            is_inferred: columns.is_none(),
            unread: declared.unread.clone(),
            demand: OnceLock::new(),
        };
        let mut fields = match columns {
            Some(declared) => declared.fields().to_vec(),
            None => {
                let inferred = input.columns_of_the_oldest();
                input.files.check()?;
                inferred?
            }
        };
        if declared.wants_metadata && !fields.iter().any(|it| same_name(it.name(), METADATA)) {
            fields.push(metadata_field().into());
        }
        input.schema = Arc::new(Schema::new(fields));
        Ok(input)
    }

    pub fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        let origin = |record: &Original| self.recalled_origin(record);
        let decoded = self.format.decode_again(records, &self.schema, origin)?;
        if self.is_parquet() { parquet::check_again(records, decoded) } else { Ok(decoded) }
    }

    /// The columns of the oldest file that shows any.
    fn columns_of_the_oldest(&self) -> Result<Vec<FieldRef>, Diagnostic> {
        let mut fault = None;
        for file in self.files.list().files.iter().filter(|file| file.stamp.size > 0) {
            match self.columns_of(file) {
                Ok(columns) => return Ok(columns),
                Err(Trouble::Refused(cause)) if fault.is_none() => {
                    fault = Some(format!("; {}: {cause}", file.path.display()));
                }
                Err(_) => {}
            }
        }
        let what = match self.format.syntax {
            Syntax::Parquet { .. } => "Parquet file",
            Syntax::Avro => "Avro file",
            _ => "CSV header",
        };
        let help =
            if fault.is_none() { "put a file there first, or declare" } else { "or declare" };
        let (root, fault) = (self.files.root.display(), fault.unwrap_or_default());
        Err(Diagnostic::new(format!("{root} has no {what} to take the columns from{fault}"))
            .help(format!("{help} the columns in a job file")))
    }

    /// A file's own columns, and then those of its folders as STRING.
    fn columns_of(&self, file: &Found) -> Result<Vec<FieldRef>, Trouble> {
        let own = match self.format.syntax {
            Syntax::Parquet { max_depth } => {
                Footer::read(Opened(self.files.open(file)?), max_depth)?.columns()
            }
            Syntax::Avro => Container::read(Opened(self.files.open(file)?))?.columns()?,
            _ => {
                self.check_name(file)?;
                self.format.header(&self.head(file, self.format.encoding)?, Finality::Final)?
            }
        };
        let folders = strings(hive::values(&file.relative).into_iter().map(|(key, _)| key));
        let mut columns: Vec<FieldRef> = Vec::new();
        for field in own.fields().iter().chain(folders.fields()) {
            if !columns.iter().any(|earlier| same_name(earlier.name(), field.name())) {
                columns.push(field.clone());
            }
        }
        if columns.is_empty() { Err(Trouble::Incomplete) } else { Ok(columns) }
    }

    /// As its name says, or else the option `compression`.
    pub(super) fn compression(&self, file: &Found) -> Option<Compression> {
        if self.is_binary_file() {
            return None;
        }
        Compression::of(&file.path).or(self.format.compression)
    }

    pub(super) fn is_binary_file(&self) -> bool {
        matches!(self.format.syntax, Syntax::Binary)
    }

    fn is_parquet(&self) -> bool {
        matches!(self.format.syntax, Syntax::Parquet { .. })
    }
}
