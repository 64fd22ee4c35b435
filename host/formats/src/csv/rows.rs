//! The first rows of a file, as they read with some separator.

use std::ops::Range;

use crate::framing::dialect::{Dialect, Record, Tokenized};
use crate::framing::{Framing, count_lines};

/// How much of a row a message shows.
const SHOWN_CHARACTERS: usize = 200;

#[derive(Clone)]
pub struct Row {
    pub dialect: Dialect,
    /// Without padding. There is at least one.
    pub cells: Vec<String>,
    /// How many there are up to the last that is not empty.
    pub width: usize,
    /// There is a space after each separator.
    pub spaced: bool,
    /// Nothing is wrong with its quotes.
    pub is_sound: bool,
    pub follows_blank: bool,
    /// How many lines of the file come before it.
    pub lines_before: u64,
    pub place: Range<usize>,
}

impl Row {
    pub fn new(dialect: Dialect, mut cells: Vec<String>, spaced: bool) -> Self {
        cells.resize(cells.len().max(1), String::new());
        Self {
            dialect,
            width: cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1),
            cells,
            spaced,
            is_sound: true,
            follows_blank: false,
            lines_before: 0,
            place: 0..0,
        }
    }

    /// For a message.
    pub fn shown(&self) -> String {
        let text = self.cells.join(&char::from(self.dialect.separator).to_string());
        let more = if text.chars().count() > SHOWN_CHARACTERS { "…" } else { "" };
        format!("`{text:.SHOWN_CHARACTERS$}{more}`").replace(char::is_control, " ")
    }
}

/// The rows of `bytes` from `start` on. If they are all of the file, their last line counts even
/// without an end.
pub fn rows(
    bytes: &[u8],
    start: usize,
    is_all: bool,
    dialect: Dialect,
) -> impl Iterator<Item = Row> {
    let records = Framing::Csv(dialect).records(&bytes[start..]);
    let records = records.map(move |record| start + record.start..start + record.end);
    let mut fields = Record::new(dialect);
    let (mut before, mut lines_before) = (0..0, 0);
    records.take_while(move |record| is_all || record.end < bytes.len()).map(move |place| {
        let mut split = |spaced| {
            let Tokenized { bytes, bounds, fault } = fields.split(&bytes[place.clone()], spaced);
            let cells = bounds.windows(2).map(|cell| &bytes[cell[0]..cell[1]]);
            (Vec::from_iter(cells.map(|it| String::from_utf8_lossy(it).into_owned())), fault)
        };
        let loose = split(false);
        let spaced = loose.0.len() > 1 && loose.0[1..].iter().all(|cell| cell.starts_with(' '));
        let (cells, fault) = if spaced { split(true) } else { loose };
        let cells = cells.iter().map(|cell| cell.trim().into()).collect();
        let before = std::mem::replace(&mut before, place.clone());
        lines_before += count_lines(&bytes[before.start..place.start]);
        Row {
            is_sound: fault.is_none(),
            follows_blank: count_lines(&bytes[before.end..place.start]) > 1,
            lines_before,
            place,
            ..Row::new(dialect, cells, spaced)
        }
    })
}
