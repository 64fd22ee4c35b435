//! The formats that come with wasmhost, each declared once.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{Declaration, OptionReader};
use wasmhost_core::format::{Decoder, Format, FormatAbilities, RecordEncoder};

use crate::input::{InputFormat, Syntax};
use crate::layout::Parser;
use crate::limits::max_depth;
use crate::separator::{LineSep, Separator};
use crate::writer::{Form, Writer, check_text};
use crate::{avro, binary, csv, debezium, json, parquet};

/// A [`Format`] whose files are more than a record on each line: they may have a header, records
/// that span lines, or a footer.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    name: &'static str,
    abilities: FormatAbilities,
    /// Its files name their own columns, so `USING auto` takes it for a file with its extension.
    has_header: bool,
    check_read: fn(&Schema) -> Result<(), Diagnostic>,
    check_written: fn(&Schema) -> Result<(), Diagnostic>,
    read_file: fn(&Declaration, &mut OptionReader) -> Syntax,
    write_file: Option<Maker<Option<Form>>>,
    read_message: Option<fn(&Declaration, &Schema, &mut OptionReader) -> Parser>,
    write_message: Option<Maker<Box<dyn RecordEncoder>>>,
}

type Maker<T> = fn(&Schema, &mut OptionReader) -> T;

/// All of them, in the order in which they are offered.
pub const BUILT_IN: [BuiltIn; 6] = [CSV, JSON, TEXT, PARQUET, AVRO, DEBEZIUM];

const TEXT_FILES: FormatAbilities = FormatAbilities {
    reads: true,
    writes: true,
    runs_on_spark: true,
    spark_lacks: &[("compression", "zstd")],
    ..FormatAbilities::NONE
};

/// `text`: each line is a value, or what its [`Separator`] ends.
pub const TEXT: BuiltIn = BuiltIn {
    name: "text",
    abilities: FormatAbilities { extensions: &["txt"], ..TEXT_FILES },
    has_header: false,
    check_read: |columns| match columns.field(0).data_type() {
        DataType::Utf8 => Ok(()),
        _ => {
            Err(Diagnostic::new("the first column takes each line of text, so it must be a STRING"))
        }
    },
    check_written: check_text,
    read_file: |_, options| Syntax::Text(Separator::of_source(options)),
    write_file: Some(|_, options| Some(Form::Text(LineSep::chosen(options)))),
    read_message: None,
    write_message: None,
};

/// `binaryFile`: each file is a record. No option `format` names it, so it is not in [`BUILT_IN`].
pub const BINARY_FILE: BuiltIn = BuiltIn {
    name: "binaryfile",
    abilities: FormatAbilities { reads: true, is_binary: true, ..FormatAbilities::NONE },
    check_read: binary::check,
    read_file: |_, _| Syntax::Binary,
    write_file: None,
    ..TEXT
};

const CSV: BuiltIn = BuiltIn {
    name: "csv",
    abilities: FormatAbilities {
        in_messages: true,
        extensions: &["csv", "tsv"],
        is_positional: true,
        ..TEXT_FILES
    },
    has_header: true,
    check_read: csv::check_flat,
    check_written: csv::check_flat,
    read_file: |_, options| Syntax::Csv(csv::Options::new(options)),
    write_file: Some(|_, options| Some(Form::Csv(csv::Writer::new(options)))),
    read_message: Some(|_, columns, options| {
        Parser::Csv(csv::Parser::headless(options, columns.fields().len()))
    }),
    write_message: Some(|_, options| Box::new(csv::Writer::for_values(options))),
};

/// `json`: an object for each row.
pub const JSON: BuiltIn = BuiltIn {
    name: "json",
    abilities: FormatAbilities {
        in_messages: true,
        extensions: &["json"],
        spark_lacks: &[("compression", "zstd"), ("multiline", "true")],
        ..TEXT_FILES
    },
    has_header: false,
    check_read: json::check_keys,
    check_written: |_| Ok(()),
    read_file: |declared, options| {
        Syntax::Json(json::Parser::new(options).of_source(declared, options))
    },
    write_file: Some(|_, options| Some(Form::Json(json::Writer::new(options)))),
    read_message: Some(|declared, _, options| {
        Parser::Json(json::Parser::for_values(options).of_source(declared, options))
    }),
    write_message: Some(|_, options| Box::new(json::Writer::new(options))),
};

/// `parquet`. Without the Cargo feature of that name, it refuses every file.
pub const PARQUET: BuiltIn = BuiltIn {
    name: "parquet",
    abilities: FormatAbilities {
        reads: true,
        writes: true,
        extensions: &["parquet"],
        is_binary: true,
        is_typed: true,
        runs_on_spark: true,
        ..FormatAbilities::NONE
    },
    has_header: true,
    check_read: |_| Ok(()),
    check_written: parquet::check,
    read_file: |_, options| Syntax::Parquet { max_depth: max_depth(options) },
    write_file: Some(|columns, options| Some(Form::parquet(columns, options))),
    read_message: None,
    write_message: None,
};

/// `avro`: container files. Its messages need a schema from elsewhere, which their connector finds.
pub const AVRO: BuiltIn = BuiltIn {
    name: "avro",
    abilities: FormatAbilities {
        in_messages: true,
        has_schemas: true,
        extensions: &["avro"],
        ..PARQUET.abilities
    },
    check_written: |_| Ok(()),
    read_file: |_, _| Syntax::Avro,
    write_file: Some(|columns, options| avro::Writer::new(columns, options).map(Form::Avro)),
    ..PARQUET
};

/// `debezium-json`: the changes to a table of a database.
pub const DEBEZIUM: BuiltIn = BuiltIn {
    name: "debezium-json",
    abilities: FormatAbilities {
        reads: true,
        in_messages: true,
        dialect_of: Some(JSON.name),
        is_changelog: true,
        ..FormatAbilities::NONE
    },
    read_file: |declared, options| Syntax::Debezium(debezium::Parser::new(declared, options)),
    write_file: None,
    read_message: Some(|declared, _, options| {
        Parser::Debezium(debezium::Parser::new(declared, options))
    }),
    write_message: None,
    ..JSON
};

impl BuiltIn {
    /// The format whose files have this extension, which is in lower case.
    pub fn with_extension(extension: &str) -> Option<Self> {
        BUILT_IN.into_iter().find(|format| format.abilities.extensions.contains(&extension))
    }

    /// The same, if such a file names its own columns.
    pub fn self_describing(extension: &str) -> Option<Self> {
        Self::with_extension(extension).filter(|format| format.has_header)
    }

    fn of(format: &dyn Format) -> Option<&Self> {
        (format as &dyn Any).downcast_ref()
    }
}

impl Format for BuiltIn {
    fn name(&self) -> &'static str {
        self.name
    }

    fn abilities(&self) -> FormatAbilities {
        self.abilities
    }

    fn decoder(
        &self,
        declared: &Declaration,
        columns: &Schema,
        options: &mut OptionReader,
    ) -> Option<Arc<dyn Decoder>> {
        let parser = self.read_message?(declared, columns, options);
        options.check((self.check_read)(columns))?;
        Some(Arc::new(parser))
    }

    fn encoder(
        &self,
        columns: &Schema,
        options: &mut OptionReader,
    ) -> Option<Box<dyn RecordEncoder>> {
        let encoder = self.write_message?(columns, options);
        options.check((self.check_written)(columns)).map(|()| encoder)
    }
}

/// How `declared` reads files or a stream in `format`. A format that is not built in has a record
/// on each line.
pub fn input_format(
    format: &dyn Format,
    declared: &Declaration,
    options: &mut OptionReader,
) -> Option<InputFormat> {
    if let Some(built_in) = BuiltIn::of(format) {
        let syntax = (built_in.read_file)(declared, options);
        return Some(InputFormat::new(format, syntax, built_in.check_read, declared, options));
    }
    let columns = declared.columns.clone().unwrap_or_else(|| Schema::empty().into());
    let decoder = format.decoder(declared, &columns, options);
    // The options of all text are read even if the format has refused its own.
    let syntax = decoder.clone().map_or(Syntax::Text(None), Syntax::Lines);
    let input = InputFormat::new(format, syntax, |_| Ok(()), declared, options);
    decoder.and(Some(input))
}

/// How a sink writes rows of `columns` to files in `format`. A format that is not built in has a
/// record on each line.
pub fn file_writer(
    format: &dyn Format,
    columns: &Schema,
    options: &mut OptionReader,
) -> Option<Writer> {
    let (form, checked) = match BuiltIn::of(format) {
        Some(built_in) => {
            (built_in.write_file?(columns, options), (built_in.check_written)(columns))
        }
        None => (format.encoder(columns, options).map(Form::Lines), Ok(())),
    };
    let form = options.check(checked).and(form);
    Writer::new(format.abilities(), form, columns, options)
}
