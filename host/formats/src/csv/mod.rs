//! CSV, and its kin with other separators.
//!
//! The `header` of a file is sought among its first `rows`: by the names of the `columns`, or else
//! as the row below any `title`. It gives a parser, which `read`s each record in its dialect.

mod columns;
mod header;
mod numbers;
mod read;
mod repeats;
mod rows;
mod title;
mod write;

use arrow::datatypes::Schema;
pub use header::{Declared, FirstRow, Head};
use num_format::Locale;
pub use read::Parser;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{OptionReader, flag};
pub use write::Writer;

use crate::columns::describe;
use crate::framing::dialect::Dialect;
use crate::times::Times;

/// The separators that a file is tried with, unless it is given one.
const SEPARATORS: [u8; 4] = *b",;\t|";

/// How to read it.
#[derive(Debug)]
pub struct Options {
    /// `None` demands a header that names the columns.
    header: Option<bool>,
    by_position: bool,
    /// How many lines come before the table. `None` leaves it to them to show that.
    skip_rows: Option<usize>,
    /// Those that a file might have. It is left to the header to show which.
    dialects: Vec<Dialect>,
    locale: Option<Locale>,
    null: Option<String>,
    pads_with_null: bool,
    times: Times,
}

impl Options {
    pub fn new(options: &mut OptionReader) -> Self {
        let mut read = Self::headless(options);
        read.header = options.get("header", flag);
        read.by_position = options.get("enforceSchema", flag).unwrap_or(false);
        read.skip_rows =
            options.get("skipRows", |it| it.parse().or(Err("expected a number of lines".into())));
        let is_multi_line = options.get("multiLine", flag);
        let comment = options.get("comment", optional_character).flatten();
        for dialect in &mut read.dialects {
            dialect.is_multi_line = is_multi_line.unwrap_or(true);
            dialect.doubts_quotes = is_multi_line.is_none();
            dialect.comment = comment;
        }
        read
    }

    /// For records that come one by one.
    fn headless(options: &mut OptionReader) -> Self {
        Self {
            header: Some(false),
            by_position: false,
            skip_rows: None,
            dialects: dialects(options),
            locale: locale(options),
            null: null(options),
            pads_with_null: options.get("nullPadding", flag).unwrap_or(false),
            times: Times::new(options),
        }
    }
}

fn locale(options: &mut OptionReader) -> Option<Locale> {
    options.get("locale", |tag| {
        let language = tag.split(['-', '_']).next().unwrap_or(tag);
        let locale = [&tag.replace('_', "-"), language]
            .into_iter()
            .find_map(|name| Locale::from_name(name).ok());
        locale.ok_or("expected a language tag such as `en-US` or `de-DE`".into())
    })
}

fn null(options: &mut OptionReader) -> Option<String> {
    options.get("nullValue", |text| Ok(text.into()))
}

fn character(text: &str, taken: &[Option<u8>]) -> Result<u8, String> {
    match text.replace(r"\t", "\t").as_bytes() {
        [byte] if taken.contains(&Some(*byte)) => Err("it is the quote or the escape too".into()),
        [byte] if !b"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, other than a line break".to_owned()),
    }
}

/// As in Spark, both the empty string and NUL stand for no character.
fn optional_character(text: &str) -> Result<Option<u8>, String> {
    match text {
        "" | "\0" => Ok(None),
        _ => character(text, &[]).map(Some),
    }
}

/// The dialects that the options leave open, the most usual first. There is at least one.
fn dialects(options: &mut OptionReader) -> Vec<Dialect> {
    let quote = options.get("quote", optional_character).unwrap_or(Some(b'"'));
    let escape = options.get("escape", optional_character).flatten();
    let escape = escape.filter(|escape| Some(*escape) != quote);
    let given = ["sep", "delimiter"]
        .map(|name| options.get(name, |text| character(text, &[quote, escape])))
        .into_iter()
        .find_map(|separator| separator);
    let separators = given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref).iter();
    separators
        .filter(|separator| ![quote, escape].contains(&Some(**separator)))
        .map(|&separator| Dialect { separator, quote, escape, ..Dialect::default() })
        .collect()
}

pub fn check_flat(schema: &Schema) -> Result<(), Diagnostic> {
    match schema.fields().iter().find(|field| field.data_type().is_nested()) {
        Some(field) => {
            Err(Diagnostic::new(format!("{}, which CSV cannot hold", describe(field)))
                .help("use JSON"))
        }
        None => Ok(()),
    }
}
