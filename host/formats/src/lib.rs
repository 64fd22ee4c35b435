//! Bytes to rows, and rows to bytes.
//!
//! Reading text has two halves. A [`Splitter`] cuts a stream into blocks of whole records, which
//! is quick and must be done in order. A [`Layout`], which the stream's `head` decides, then parses
//! each block on any worker. [`parquet`] has the same halves. A [`Writer`] goes the other way.

mod builtin;
mod compression;
pub mod csv;
mod cursor;
pub mod debezium;
mod framing;
mod head;
pub mod json;
mod layout;
mod marks;
mod message;
mod origin;
pub mod parquet;
mod remarks;
mod splitter;
mod text_chunk;
mod times;
mod typed;
mod writer;

use std::io::{self, Read};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
pub use builtin::{BUILT_IN, BuiltIn, DEBEZIUM, JSON, PARQUET, TEXT, file_writer, input_format};
use bytesize::ByteSize;
pub use compression::{Compression, MaxRatio};
pub use cursor::{Checksum, Cursor, TAIL_BYTES};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashMap;
pub use framing::Framing;
pub use layout::{Layout, Parser};
pub use origin::RecordOrigin;
pub use remarks::{Remarks, Told, listed, missing_from};
pub use splitter::{Cut, Splitter};
pub use text_chunk::TextChunk;
pub use times::Epoch;
use wasmhost_core::connector::changelog_schema;
use wasmhost_core::declaration::{Declaration, OptionReader, count};
use wasmhost_core::format::{Decoder, Format};
use wasmhost_core::{Diagnostic, types};
pub use writer::Writer;

const USUAL_DEPTH: usize = 128;
const NOT_UTF8: &str = "is not UTF-8; set the option `encoding`, such as to 'windows-1252'";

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
    /// Each line is a value.
    Text,
    /// Each line is a record of a format that is not built in.
    Lines(Arc<dyn Decoder>),
    /// Parquet, which is read by its footer.
    Parquet {
        /// How deeply its columns may be nested.
        max_depth: usize,
    },
}

/// How sure it is that the writer of a file or a stream has finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finality {
    Open,
    /// Enough to report what is wrong with it, which is undone if it changes.
    Settled,
    /// Enough to take its end for the end of a record, which cannot be undone.
    Final,
}

/// Why a file or a stream cannot be read now.
#[derive(Debug)]
pub enum Trouble {
    /// It is no longer as it was listed.
    Changed,
    /// There is too little of it to go on.
    Incomplete,
    Refused(String),
}

impl Trouble {
    /// What is still being written is not judged.
    pub fn if_settled(self, settled: bool) -> Self {
        if settled { self } else { Self::Incomplete }
    }
}

impl From<io::Error> for Trouble {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::Changed,
            _ => Self::Refused(format!("cannot read it: {cause}")),
        }
    }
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
        let most = options.get("maxRecordBytes", |size| {
            let size =
                size.parse().ok().filter(|size| (ByteSize(1)..=ByteSize::mib(256)).contains(size));
            size.ok_or("expected a size of at most `256MiB`".into())
        });
        let is_text = !format.abilities().is_binary;
        let may_be_compressed = is_text && !declared.abilities.reads_stdin;
        Self {
            name: format.name(),
            encoding: if is_text { encoding(options) } else { None },
            compression: if may_be_compressed { Compression::chosen(options) } else { None },
            max_record_bytes: most.unwrap_or(ByteSize::mib(16)).as_u64() as usize,
            columns: match &declared.columns {
                None => syntax.undeclared_columns(format.name()),
                Some(columns) if format.abilities().is_changelog => {
                    check(columns).map(|()| Some(changelog_schema(declared.kind, columns).into()))
                }
                Some(columns) => check(columns).map(|()| Some(columns.clone())),
            },
            syntax,
        }
    }
}

impl Syntax {
    fn undeclared_columns(&self, format: &str) -> Result<Option<SchemaRef>, Diagnostic> {
        let format = match self {
            Self::Csv(_) | Self::Parquet { .. } => return Ok(None),
            Self::Text => return Ok(Some(strings(["value".into()]))),
            Self::Json(_) | Self::Debezium(_) => "JSON".into(),
            Self::Lines(_) => format!("`{format}`"),
        };
        Err(Diagnostic::new(format!("{format} needs its columns declared"))
            .help("list them after the name, as in `(id BIGINT, name STRING)`"))
    }
}

/// How many arrays and objects a value may be within, its record among them.
fn most_depth(options: &mut OptionReader) -> usize {
    options.get("maxNestingDepth", count).unwrap_or(USUAL_DEPTH)
}

/// The option `encoding`, unless it is UTF-8.
fn encoding(options: &mut OptionReader) -> Option<&'static Encoding> {
    let encoding = options.get("encoding", |label| {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes());
        encoding.ok_or("expected a name such as `UTF-8` or `windows-1252`".into())
    });
    encoding.filter(|encoding| *encoding != encoding_rs::UTF_8)
}

/// `input` as UTF-8. What is already meant to be UTF-8 is left as it is, even if it is not.
pub fn decode(input: impl Read, encoding: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(true)
        .build(input)
}

/// STRING columns of these names.
pub fn strings(names: impl IntoIterator<Item = String>) -> SchemaRef {
    let fields = names.into_iter().map(|name| Field::new(name, DataType::Utf8, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Whether two names of columns are the same one.
pub fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// Where each of `names` stands among them.
fn places_by(names: impl Iterator<Item = String>) -> HashMap<String, Vec<usize>> {
    let mut places = HashMap::<_, Vec<_>>::default();
    names.enumerate().for_each(|(place, name)| places.entry(name).or_default().push(place));
    places
}

fn describe(field: &Field) -> String {
    format!("column `{}` is {}", field.name(), types::name(field.data_type()))
}

fn too_long(max_record_bytes: usize) -> String {
    format!("it is longer than maxRecordBytes, which is {}", ByteSize(max_record_bytes as u64))
}
