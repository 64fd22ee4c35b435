//! Rows to the files of a sink.
//!
//! Workers [`encode`](Writer::encode) rows as text or as blocks of Avro, whose parts are put end to end in a draft. That is
//! compressed once it is whole, so that a batch needs no compressor for each partition. Rows for Parquet
//! are gathered as they are, for a [`parquet::Writer`].

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::format::{FormatAbilities, RecordEncoder};
use wasmhost_core::{Diagnostic, Error, Failures, Result};
use wasmhost_functions::cast::cast;

use crate::compression::Compression;
use crate::encoding::encoding;
use crate::separator::LineSep;
use crate::{avro, csv, json, parquet};

/// Writes the files of one sink.
pub struct Writer {
    form: Form,
    abilities: FormatAbilities,
    /// `None` is UTF-8.
    encoding: Option<&'static Encoding>,
    compression: Option<Compression>,
    /// What each file begins with.
    pub header: Vec<u8>,
}

pub(crate) enum Form {
    Csv(csv::Writer),
    Json(json::Writer),
    Text(Option<LineSep>),
    /// A format that is not built in, with a record on each line.
    Lines(Box<dyn RecordEncoder>),
    Avro(avro::Writer),
    Parquet(parquet::Writer, SchemaRef),
}

impl Form {
    pub(crate) fn parquet(columns: &Schema, options: &mut OptionReader) -> Self {
        let fields = columns.fields().iter().map(|field| (**field).clone().with_nullable(true));
        Self::Parquet(parquet::Writer::new(options), Schema::new(Fields::from_iter(fields)).into())
    }
}

impl Writer {
    /// For files that hold the columns of `schema`. `form` is `None` if it has been refused.
    pub(crate) fn new(
        abilities: FormatAbilities,
        form: Option<Form>,
        schema: &Schema,
        options: &mut OptionReader,
    ) -> Option<Self> {
        let (compression, encoding) = match abilities.is_binary {
            true => (None, None),
            false => (Compression::chosen(options), encoding(options)),
        };
        let mut writer = Self { form: form?, abilities, encoding, compression, header: Vec::new() };
        writer.header = options.check(writer.first_bytes(schema))?;
        Some(writer)
    }

    fn first_bytes(&self, schema: &Schema) -> Result<Vec<u8>, Diagnostic> {
        let mut header = if let Form::Avro(avro) = &self.form { avro.header() } else { Vec::new() };
        if self.encoding.is_some_and(|encoding| [UTF_16LE, UTF_16BE].contains(&encoding)) {
            header.extend("\u{feff}".bytes());
        }
        if let Form::Csv(csv) = &self.form {
            header.extend(csv.header(schema).map_err(|cause| Diagnostic::new(cause.to_string()))?);
        }
        self.transcode(header).ok_or_else(|| Diagnostic::new(self.unwritable("the header")))
    }

    /// How the names of its files end, and then how they would under another `compression`.
    pub fn suffixes(&self) -> (String, Vec<String>) {
        let extension = format!(".{}", self.abilities.extensions.first().unwrap_or(&""));
        if self.abilities.is_binary {
            return (extension, Vec::new());
        }
        let suffix =
            |it: Option<Compression>| extension.clone() + it.map_or("", Compression::suffix);
        let others = Compression::ALL.map(Some).into_iter().chain([None]);
        (
            suffix(self.compression),
            others.filter(|it| *it != self.compression).map(suffix).collect(),
        )
    }

    /// The rows of `table`, as a part of a file that is not Parquet. It is of no use if some of them fail.
    pub fn encode(&self, table: &RecordBatch, failures: &mut Failures) -> Result<Vec<u8>> {
        if let Some(bytes) = self.transcode(self.print(table, failures)?) {
            return Ok(bytes);
        }
        for row in 0..table.num_rows() {
            let alone = self.print(&table.slice(row, 1), &mut Failures::default())?;
            if self.transcode(alone).is_none() {
                failures.push(row, self.unwritable("it"));
            }
        }
        Ok(Vec::new())
    }

    fn print(&self, table: &RecordBatch, failures: &mut Failures) -> Result<Vec<u8>> {
        match &self.form {
            Form::Csv(csv) => csv.write(table),
            Form::Json(json) => json.write(table),
            Form::Text(line_sep) => {
                let texts = cast(table.column(0), &DataType::Utf8, failures)?;
                let texts = texts.as_string::<i32>().clone().into();
                Ok(match line_sep {
                    Some(line_sep) => line_sep.join(&texts, failures),
                    None => lines(&texts, failures),
                })
            }
            Form::Lines(encoder) => Ok(lines(&encoder.encode(table, failures)?, failures)),
            Form::Avro(avro) => avro.block(table, failures),
            Form::Parquet(..) => Err(Error::Internal("Parquet is not text".into())),
        }
    }

    /// `None` if the encoding lacks one of the characters.
    fn transcode(&self, utf8: Vec<u8>) -> Option<Vec<u8>> {
        let Some(encoding) = self.encoding else { return Some(utf8) };
        let text = str::from_utf8(&utf8).ok()?;
        // The library decodes UTF-16, but does not encode it.
        if encoding == UTF_16LE || encoding == UTF_16BE {
            let order = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(order).collect());
        }
        let (bytes, _, has_lost) = encoding.encode(text);
        (!has_lost).then(|| bytes.into_owned())
    }

    fn unwritable(&self, what: &str) -> String {
        let encoding = self.encoding.map_or("UTF-8", Encoding::name);
        format!("{what} has a character that the sink's `encoding`, {encoding}, cannot write")
    }

    /// Whether its files show the names and types of their columns, as lines of text do not.
    pub fn has_columns(&self) -> bool {
        !matches!(self.form, Form::Text(_))
    }

    /// If its files are Parquet: what takes their rows, and the schema that those must have.
    pub fn parquet(&self) -> Option<(&parquet::Writer, &SchemaRef)> {
        if let Form::Parquet(writer, schema) = &self.form { Some((writer, schema)) } else { None }
    }
}

pub fn check_text(schema: &Schema) -> Result<(), Diagnostic> {
    match schema.fields().as_ref() {
        [only] if matches!(only.data_type(), DataType::Utf8 | DataType::Binary) => Ok(()),
        _ => Err(Diagnostic::new("text takes one STRING column, besides those of `partitionBy`")
            .help("join the values with `concat`, or use JSON or CSV")),
    }
}

/// As in Spark, NULL is an empty line.
fn lines(records: &BinaryArray, failures: &mut Failures) -> Vec<u8> {
    let mut out = Vec::new();
    for (row, record) in records.iter().enumerate() {
        let record = record.unwrap_or_default();
        if memchr::memchr2(b'\r', b'\n', record).is_some() {
            failures.push(row, "it has a line break, and so is not one line of text");
        }
        out.extend_from_slice(record);
        out.push(b'\n');
    }
    out
}
