//! The options `wholetext` and `lineSep`, with which a record of text is other than a line.

use arrow::array::BinaryArray;
use memchr::memmem::Finder;
use wasmhost_core::Failures;
use wasmhost_core::declaration::{OptionReader, flag};

const MAX_BYTES: usize = 64;

/// What ends a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    /// Only the end of its file.
    End,
    /// The text that the option `lineSep` gives.
    Given(LineSep),
}

/// The value of the option `lineSep`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LineSep {
    padded: [u8; MAX_BYTES],
    length: usize,
}

impl Separator {
    /// As in Spark, `wholetext` wins.
    pub(crate) fn of_source(options: &mut OptionReader) -> Option<Self> {
        let (is_whole, line_sep) = (options.get("wholetext", flag), LineSep::chosen(options));
        if is_whole == Some(true) { Some(Self::End) } else { line_sep.map(Self::Given) }
    }
}

impl LineSep {
    pub(crate) fn chosen(options: &mut OptionReader) -> Option<Self> {
        options.get("lineSep", Self::parse)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (mut padded, length) = ([0; MAX_BYTES], text.len());
        if !(1..=MAX_BYTES).contains(&length) {
            return Err(format!("expected from 1 to {MAX_BYTES} bytes"));
        }
        padded[..length].copy_from_slice(text.as_bytes());
        Ok(Self { padded, length })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.padded[..self.length]
    }

    /// Each of `records` with this after it. One fails if it would not be read back as it is.
    pub(crate) fn join(&self, records: &BinaryArray, failures: &mut Failures) -> Vec<u8> {
        let (mut out, finder) = (Vec::new(), Finder::new(self.bytes()));
        for (row, record) in records.iter().map(Option::unwrap_or_default).enumerate() {
            let start = out.len();
            out.extend_from_slice(record);
            out.extend_from_slice(self.bytes());
            if finder.find(&out[start..]) != Some(record.len()) {
                failures
                    .push(row, "the sink's `lineSep` begins within it, so it is not one record");
            }
        }
        out
    }
}
