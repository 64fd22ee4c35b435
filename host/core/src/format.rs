//! What connectors ask of formats: records as bytes to columns, and back.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::datatypes::{Fields, Schema};

use crate::declaration::{Declaration, OptionReader, one_of};
use crate::{Failures, Result};

/// What the option `format` names, and for files `USING`.
///
/// A record is the value of a message, or a line of a file or of standard input. `decoder` and
/// `encoder` declare their options by asking the [`OptionReader`] for them, and give `None` only
/// once they have noted there what is wrong.
#[expect(unused_variables, reason = "the defaults name their arguments for the documentation")]
pub trait Format: Any + Send + Sync {
    /// Its name, in lower case.
    fn name(&self) -> &'static str;

    /// Where it can be used.
    fn abilities(&self) -> FormatAbilities;

    /// Makes a decoder for a source or a table that declares `columns`.
    fn decoder(
        &self,
        declared: &Declaration,
        columns: &Schema,
        options: &mut OptionReader,
    ) -> Option<Arc<dyn Decoder>> {
        None
    }

    /// Makes an encoder for rows of `columns`.
    fn encoder(
        &self,
        columns: &Schema,
        options: &mut OptionReader,
    ) -> Option<Box<dyn RecordEncoder>> {
        None
    }
}

/// Where a format can be used.
#[derive(Debug, Clone, Copy)]
pub struct FormatAbilities {
    /// Sources and tables can read it.
    pub reads: bool,
    /// Sinks can write it.
    pub writes: bool,
    /// The value of a message can be in it.
    pub in_messages: bool,
    /// Such a value is read and written by a schema in a registry or a file. Only built-in formats can be.
    pub has_schemas: bool,
    /// The extensions of its files, of which a sink writes the first. With none, `USING` cannot
    /// name it.
    pub extensions: &'static [&'static str],
    /// The format whose files it is read from, as in `USING json OPTIONS (format = '…')`.
    pub dialect_of: Option<&'static str>,
    /// It is not text, so standard input cannot be in it.
    pub is_binary: bool,
    /// It stores the types of its columns, so each must have one type in all queries.
    pub is_typed: bool,
    /// Readers find its columns by their order.
    pub is_positional: bool,
    /// Its records are changes to a table (CDC), and are decoded to the columns of
    /// [`changelog_schema`](crate::connector::changelog_schema).
    pub is_changelog: bool,
    /// As [`Abilities::runs_on_spark`](crate::declaration::Abilities::runs_on_spark).
    pub runs_on_spark: bool,
    /// As [`Abilities::spark_lacks`](crate::declaration::Abilities::spark_lacks), for its files.
    pub spark_lacks: &'static [(&'static str, &'static str)],
}

impl FormatAbilities {
    /// No ability at all, to fill in the rest with.
    pub const NONE: Self = Self {
        reads: false,
        writes: false,
        in_messages: false,
        has_schemas: false,
        extensions: &[],
        dialect_of: None,
        is_binary: false,
        is_typed: false,
        is_positional: false,
        is_changelog: false,
        runs_on_spark: false,
        spark_lacks: &[],
    };
}

/// Parses records. All workers share one.
pub trait Decoder: Send + Sync {
    /// An array for each of `columns`, with a row for each of `values`.
    ///
    /// A value is `None` if it is a tombstone or has failed already. `keys` has the key of each
    /// record's message, and is empty for lines. A record that cannot be parsed is noted in
    /// `failures`, and its row may hold anything.
    fn decode(
        &self,
        values: &[Option<&[u8]>],
        keys: &[Option<&[u8]>],
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>>;

    /// Where the first `max` records lie in the value of a message. `None` if all of it is one.
    fn split(&self, _value: &[u8], _max: usize) -> Option<Vec<Range<usize>>> {
        None
    }
}

/// Writes rows as records. All workers share one.
pub trait RecordEncoder: Send + Sync {
    /// A record for each row, without a line's end. A row that cannot be written is noted in
    /// `failures`.
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<BinaryArray>;
}

/// The one of `formats` that the option `format` names, if it is given.
pub fn choose(formats: &[Arc<dyn Format>], options: &mut OptionReader) -> Option<Arc<dyn Format>> {
    let choices = Vec::from_iter(formats.iter().map(|format| (format.name(), format)));
    // The name of a format is no secret, so an unknown one is repeated.
    let parse = |text: &str| {
        one_of(&choices)(text).map_err(|help| format!("`{text}` is not supported; {help}"))
    };
    options.get("format", parse).cloned()
}
