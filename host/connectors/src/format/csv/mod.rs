//! CSV, and its kin with other separators.

mod header;
mod numbers;
mod read;
mod write;

use arrow::datatypes::Schema;
pub use header::{FirstRow, HEAD_BYTES, Head};
use num_format::Locale;
pub use read::Parser;
use wasmhost_engine::Mistake;
use wasmhost_engine::job::{OptionReader, flag};
pub use write::Writer;

/// How to read it.
#[derive(Debug)]
pub struct Options {
    /// `None` demands a header that names the columns.
    header: Option<bool>,
    by_position: bool,
    /// `None` leaves it to the header to show.
    separator: Option<u8>,
    locale: Option<Locale>,
}

impl Options {
    pub fn new(options: &mut OptionReader) -> Self {
        Self {
            header: options.get("header", flag),
            by_position: options.get("enforceSchema", flag).unwrap_or(false),
            separator: separator(options),
            locale: locale(options),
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

fn separator(options: &mut OptionReader) -> Option<u8> {
    let parse = |text: &str| match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, other than a quote or a line break".into()),
    };
    options.get("sep", parse).or(options.get("delimiter", parse))
}

pub fn check_flat(schema: &Schema) -> Result<(), Mistake> {
    match schema.fields().iter().find(|field| field.data_type().is_nested()) {
        Some(field) => {
            Err(Mistake::new(format!("{}, which CSV cannot hold", super::describe(field)))
                .help("use JSON"))
        }
        None => Ok(()),
    }
}
