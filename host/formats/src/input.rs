//! The options of a source that say how its bytes are read.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use encoding_rs::Encoding;
use wasmhost_core::Diagnostic;
use wasmhost_core::connector::changelog_schema;
use wasmhost_core::declaration::{Declaration, OptionReader};
use wasmhost_core::format::{Decoder, Format};

use crate::columns::strings;
use crate::compression::Compression;
use crate::encoding::encoding;
use crate::limits::max_record_bytes;
use crate::separator::Separator;
use crate::{binary, csv, debezium, json};

/// How the records of a source's files or stream are written.
pub struct InputFormat {
    /// The name of the format.
    pub name: &'static str,
    /// How its bytes are parsed.
    pub syntax: Syntax,
    /// `None` is UTF-8. A byte order mark wins over either.
    pub encoding: Option<&'static Encoding>,
    /// The compression of files whose names show none.
    pub compression: Option<Compression>,
    /// A longer record is rejected.
    pub max_record_bytes: usize,
    /// The source's columns, or `None` if they must come from its input.
    pub columns: Result<Option<SchemaRef>, Diagnostic>,
}

/// A format, with its options.
pub enum Syntax {
    /// CSV, whose header is still to be found.
    Csv(csv::Options),
    /// JSON, on lines or not.
    Json(json::Parser),
    /// Debezium's events, framed as JSON.
    Debezium(debezium::Parser),
    /// Each line is a value, unless something else separates them.
    Text(Option<Separator>),
    /// Each file is a record, as it is stored.
    Binary,
    /// Each line is a record of a format that is not built in.
    Lines(Arc<dyn Decoder>),
    /// Avro, in container files.
    Avro,
    /// Parquet, which is read by its footer.
    Parquet {
        /// How deeply its columns may be nested.
        max_depth: usize,
    },
}

impl InputFormat {
    /// `check` refuses declared columns that `format` cannot hold.
    pub(crate) fn new(
        format: &dyn Format,
        syntax: Syntax,
        check: fn(&Schema) -> Result<(), Diagnostic>,
        declared: &Declaration,
        options: &mut OptionReader,
    ) -> Self {
        let is_text = !format.abilities().is_binary;
        let may_be_compressed = is_text && !declared.abilities.reads_stdin;
        Self {
            name: format.name(),
            encoding: if is_text { encoding(options) } else { None },
            compression: if may_be_compressed { Compression::chosen(options) } else { None },
            max_record_bytes: max_record_bytes(options),
            columns: match &declared.columns {
                None => syntax.undeclared_columns(format.name()),
                Some(columns) if format.abilities().is_changelog => {
                    check(columns).map(|()| Some(changelog_schema(declared, columns).into()))
                }
                Some(columns) => check(columns).map(|()| Some(columns.clone())),
            },
            syntax,
        }
    }
}

impl Syntax {
    /// Whether each file is one record.
    pub fn is_whole(&self) -> bool {
        self.separator() == Some(Separator::End)
    }

    /// Whether a file says the names and types of its columns, and is not read as a stream of bytes.
    pub fn is_container(&self) -> bool {
        matches!(self, Self::Avro | Self::Parquet { .. })
    }

    pub(crate) fn separator(&self) -> Option<Separator> {
        match self {
            Self::Text(separator) => *separator,
            Self::Binary => Some(Separator::End),
            _ => None,
        }
    }

    fn undeclared_columns(&self, format: &str) -> Result<Option<SchemaRef>, Diagnostic> {
        let format = match self {
            Self::Csv(_) | Self::Avro | Self::Parquet { .. } => return Ok(None),
            Self::Text(_) => return Ok(Some(strings(["value".into()]))),
            Self::Binary => return Ok(Some(binary::schema().into())),
            Self::Json(_) | Self::Debezium(_) => "JSON".into(),
            Self::Lines(_) => format!("`{format}`"),
        };
        Err(Diagnostic::new(format!("{format} needs its columns declared"))
            .help("list them after the name, as in `(id BIGINT, name STRING)`; `wasmhost describe` finds them"))
    }
}
