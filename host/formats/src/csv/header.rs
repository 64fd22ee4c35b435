//! Finds a file's separator and header, and which field holds which column. It never guesses: a
//! file that could be read in two ways is refused, with the option that settles it.

use serde::{Deserialize, Serialize};

use super::columns::{Matching, names, unnamed};
use super::repeats::Repeats;
use super::rows::{Row, rows};
use super::title::{Table, are_titles};
use super::{Options, Parser};
use crate::framing::Framing;
use crate::remarks::{Remarks, listed};

/// How many rows are searched for a header.
const MAX_ROWS: usize = 1000;
const SKIP_ROWS: &str = "skipRows";

/// The beginning of a file.
pub struct Head<'a> {
    options: &'a Options,
    bytes: &'a [u8],
    /// They are all of the file, so their last line counts even without an end.
    is_all: bool,
    skip_rows: usize,
    /// The first row of a file that is no longer at hand.
    recalled: Option<Row>,
}

/// What the beginning of a file says about the rest.
pub struct Reading {
    pub parser: Parser,
    /// What to keep with a rejected record, to read it again.
    pub first_row: FirstRow,
    /// Where the records begin.
    pub start: usize,
    pub remarks: Remarks,
}

/// What the reading of a file depends on. Rejected records hold it.
#[derive(Serialize, Deserialize)]
pub struct FirstRow {
    separator: char,
    /// Its names, if it is a header, and otherwise how many fields it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<u16>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    spaced: bool,
}

/// The declared names, each with whether the file must supply it. One that its folder supplies may
/// stand in the file as well.
#[derive(Clone, Copy)]
pub struct Declared<'a>(pub &'a [(&'a str, bool)]);

impl<'a> Declared<'a> {
    fn all(self) -> Vec<&'a str> {
        self.0.iter().map(|(name, _)| *name).collect()
    }

    /// Of something for each column, that for the needed ones.
    fn needed<T>(self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().zip(self.0).filter(|(_, (_, is_needed))| *is_needed).map(|(it, _)| it)
    }

    fn lacking(self, matching: &Matching) -> Vec<&'a str> {
        let columns = self.needed(self.0.iter().zip(&matching.places));
        columns.filter(|(_, found)| found.is_empty()).map(|((name, _), _)| *name).collect()
    }

    fn are_named_in(self, row: &Row) -> bool {
        row.is_sound
            && row.cells.len() >= self.needed(self.0).count()
            && self.lacking(&Matching::new(row, &self.all())).is_empty()
    }

    /// Whether a row has a field for each, with those of the folders or without them.
    fn fit(self, row: &Row) -> bool {
        [self.0.len(), self.needed(self.0).count()].contains(&row.cells.len())
    }

    /// Those that stand in a row like this one, if they are taken by position.
    fn standing_in(self, row: &Row) -> Vec<(&'a str, bool)> {
        let has_all = row.cells.len() >= self.0.len();
        self.0.iter().copied().filter(|(_, is_needed)| *is_needed || has_all).collect()
    }
}

impl<'a> Head<'a> {
    pub fn new(bytes: &'a [u8], is_all: bool, options: &'a Options) -> Self {
        Self { options, bytes, is_all, skip_rows: options.skip_rows.unwrap_or(0), recalled: None }
    }

    /// Stands for the file that had this first row.
    pub fn recalled(first: FirstRow, options: &'a Options) -> Self {
        let unknown = || vec!["?".into(); first.fields.unwrap_or(1).into()];
        let mut cells = first.header.unwrap_or_else(unknown);
        for (place, cell) in cells.iter_mut().enumerate() {
            if *cell == unnamed(place) {
                cell.clear();
            }
        }
        let dialect =
            options.dialects.iter().find(|it| first.separator == char::from(it.separator));
        let row = Row::new(*dialect.unwrap_or(&options.dialects[0]), cells, first.spaced);
        Self { options, bytes: &[], is_all: true, skip_rows: 0, recalled: Some(row) }
    }

    /// The names of the columns, for a source that declares none. `None` if it has no row yet.
    pub fn names(&self) -> Result<Option<Vec<String>>, String> {
        let readings = Vec::from_iter(self.readings(MAX_ROWS));
        if readings.is_empty() {
            return Ok(None);
        }
        let table = self.table(&readings)?;
        if self.options.header == Some(false) {
            let width = Some(table.rows[0].cells.len()).filter(|_| table.header == 0);
            let width = width.ok_or_else(|| may_be_title(&table))?;
            return Ok(Some((0..width).map(unnamed).collect()));
        }
        match table.header() {
            _ if !table.is_plain => Err(may_be_title(&table)),
            header if header.is_sound => Ok(Some(names(header))),
            header => Err(format!("its header {} has a stray quote", header.shown())),
        }
    }

    /// `None` if it has no row yet.
    pub fn read(&self, columns: Declared) -> Result<Option<Reading>, String> {
        let may_name = self.options.header != Some(false);
        let mut firsts = self.readings(1).take_while(|_| may_name);
        if let Some(first) = firsts.find(|rows| columns.are_named_in(&rows[0])) {
            return self.under(&first, 0, columns).map(Some);
        }
        // A file that lacks the title which `skipRows` is for must not lose records to it.
        let unskipped = Self { skip_rows: 0, recalled: None, ..*self };
        let mut skipped = unskipped.readings(self.skip_rows).take_while(|_| may_name);
        if let Some((header, rows)) = skipped.find_map(|rows| {
            let header = rows.iter().position(|row| columns.are_named_in(row))?;
            Some((header, rows)).filter(|(at, rows)| rows[*at].place.end < self.start())
        }) {
            return self.under(&rows, header, columns).map(Some);
        }
        let readings = Vec::from_iter(self.readings(MAX_ROWS));
        // A first row that has only declared names is no title, whatever comes further down.
        let is_older =
            readings.iter().any(|rows| Matching::new(&rows[0], &columns.all()).is_subset());
        let is_searched = may_name && self.options.skip_rows.is_none() && !is_older;
        let searched = readings.iter().filter(|_| is_searched);
        let naming = searched
            .filter_map(|rows| Some((rows, rows.iter().position(|it| columns.are_named_in(it))?)));
        match naming.min_by_key(|(rows, header)| rows[*header].place.end) {
            Some((rows, header)) if are_titles(rows, header) => self.under(rows, header, columns),
            Some((rows, header)) => Err(format!(
                "the rows above its header {} look like records; if they are not, and each \
                 file has as many, set {SKIP_ROWS} = {}",
                rows[header].shown(),
                rows[header].lines_before
            )),
            None if readings.is_empty() => return Ok(None),
            None => self.without_all_names(&readings, columns),
        }
        .map(Some)
    }

    /// Where it goes on after the lines that `skipRows` counts.
    fn start(&self) -> usize {
        let mut lines = Framing::Lines.records(self.bytes);
        lines.nth(self.skip_rows).map_or(self.bytes.len(), |line| line.start)
    }

    /// So many rows, for each separator under which it has any.
    fn readings(&self, max: usize) -> impl Iterator<Item = Vec<Row>> {
        let (dialects, said) = (&self.options.dialects, self.bytes.strip_prefix(b"sep="));
        // A spreadsheet's first line may name the separator.
        let said =
            dialects.iter().find(|it| said.is_some_and(|rest| rest.starts_with(&[it.separator])));
        let read = said.map_or(&dialects[..], std::slice::from_ref).iter().map(move |dialect| {
            rows(self.bytes, self.start(), self.is_all, *dialect).take(max).collect::<Vec<_>>()
        });
        let recalled = self.recalled.iter().map(|row| vec![row.clone()]);
        recalled.chain(read).filter(|rows| !rows.is_empty())
    }

    fn table<'r>(&self, readings: &'r [Vec<Row>]) -> Result<Table<'r>, String> {
        let table = Table::find(readings).map_err(|rows| {
            let [one, other] = rows.map(|row| char::from(row.dialect.separator));
            format!("{one:?} and {other:?} both divide {} and its rows; set `sep`", rows[0].shown())
        })?;
        if self.options.skip_rows.is_none() || table.header == 0 {
            return Ok(Table { is_plain: table.is_plain || table.header == 0, ..table });
        }
        let widest = readings.iter().rev().max_by_key(|rows| rows[0].cells.len());
        Ok(Table { rows: widest.map_or(table.rows, |rows| rows), header: 0, is_plain: true })
    }

    /// For a file whose header is `rows[header]`, by its names unless the options say otherwise.
    fn under(&self, rows: &[Row], header: usize, columns: Declared) -> Result<Reading, String> {
        let (row, titles) = (&rows[header], &rows[..header]);
        if self.options.by_position {
            return Ok(self.by_position(row, Some(titles), columns));
        }
        let matching = Matching::new(row, &columns.all());
        let mut needed = columns.needed(columns.0.iter().zip(&matching.places));
        if let Some(((name, _), found)) = needed.find(|(_, found)| found.len() > 1) {
            let names = names(row);
            return Err(format!(
                "its header {} names `{name}` twice; declare the one that you mean, of {}",
                row.shown(),
                listed(found.iter().map(|place| &names[*place]))
            ));
        }
        let places = columns.needed(&matching.places).map(|found| found.first().copied());
        let mut reading = self.reading(row, Some(titles), places.collect());
        reading.remarks.lacking = columns.lacking(&matching).into_iter().map(Into::into).collect();
        reading.remarks.others = matching.others;
        Ok(reading)
    }

    /// For a file that has no row with all the names.
    fn without_all_names(
        &self,
        readings: &[Vec<Row>],
        columns: Declared,
    ) -> Result<Reading, String> {
        let Options { header, by_position, .. } = *self.options;
        if header == Some(false) || header.is_none() && by_position {
            return Ok(self.by_position(first_row(readings, columns)?, None, columns));
        }
        let table = self.table(readings)?;
        let matching = Matching::new(table.header(), &columns.all());
        // An older file may lack a column, but one with another name may be that column.
        let is_older = matching.is_subset() && !by_position;
        let first = &table.rows[0];
        let begins_with_header =
            columns.fit(first) && Matching::new(first, &columns.all()).has_any();
        let may_be_header = columns.fit(table.header()) && !begins_with_header;
        let (row, titles) = match table.is_plain {
            true if is_older => return self.under(table.rows, table.header, columns),
            false if is_older || may_be_header => return Err(may_be_title(&table)),
            true if table.header > 0 => (table.header(), &table.rows[..table.header]),
            _ => (first_row(readings, columns)?, &[][..]),
        };
        if !by_position {
            check_positions(row, columns, header.is_some())?;
        }
        Ok(self.by_position(row, Some(titles), columns))
    }

    /// `titles` is `None` if the row is a record.
    fn by_position(&self, row: &Row, titles: Option<&[Row]>, columns: Declared) -> Reading {
        let standing = columns.standing_in(row);
        let places = Declared(&standing).needed(0..).map(Some);
        let mut reading = self.reading(row, titles, places.collect());
        let parser = &mut reading.parser;
        // Where nothing vouches for the first row, it may be the odd one out.
        if titles.is_none() && !self.options.by_position || row.cells.len() < standing.len() {
            parser.set_widths(standing.len()..=standing.len());
        }
        parser.declared_width = Some(standing.len());
        reading
    }

    fn reading(&self, row: &Row, titles: Option<&[Row]>, places: Vec<Option<usize>>) -> Reading {
        let is_header = titles.is_some();
        let mut parser = Parser::new(self.options, row.dialect, places);
        parser.set_widths(row.width..=row.cells.len());
        parser.spaced = is_header && row.spaced;
        let is_known_again = is_header && row.width > 1 && self.recalled.is_none();
        parser.repeats =
            is_known_again.then(|| Repeats::new(&self.bytes[row.place.clone()], &row.cells).into());
        let cells = row.cells.iter().enumerate();
        let names =
            cells.map(|(at, cell)| if cell.is_empty() { unnamed(at) } else { cell.clone() });
        let first_title = titles.and_then(<[Row]>::first);
        Reading {
            first_row: FirstRow {
                separator: row.dialect.separator.into(),
                header: is_header.then(|| names.collect()),
                fields: row.cells.len().try_into().ok().filter(|_| !is_header),
                spaced: parser.spaced,
            },
            parser,
            start: if is_header { row.place.end } else { self.start() },
            remarks: Remarks {
                title: first_title.map(|title| (title.shown(), row.lines_before)),
                ..Remarks::default()
            },
        }
    }
}

fn may_be_title(table: &Table) -> String {
    let (first, header) = (&table.rows[0], table.header());
    format!(
        "it is not plain whether its table begins with {} or with {}; set {SKIP_ROWS} = {} for the \
         first, or {SKIP_ROWS} = {} for the second, which holds for every file",
        first.shown(),
        header.shown(),
        first.lines_before,
        header.lines_before
    )
}

/// The first row, under the separator that gives it a field for each column.
fn first_row<'a>(readings: &'a [Vec<Row>], columns: Declared) -> Result<&'a Row, String> {
    let firsts = readings.iter().map(|rows| &rows[0]);
    let widest = firsts.clone().rev().max_by_key(|row| row.cells.len()).unwrap_or(&readings[0][0]);
    let row = firsts.clone().find(|row| columns.fit(row)).unwrap_or(widest);
    let is_steady = |rows: &&Vec<Row>| {
        rows[0].cells.len() > 1 && rows.iter().take(30).all(|row| columns.fit(row))
    };
    let mut steady = readings.iter().filter(is_steady);
    match (steady.next(), steady.next()) {
        (Some(_), Some(_)) => Err("more than one separator would fit its rows; set `sep`".into()),
        (Some(rows), None) if row.cells.len() > 1 => Ok(&rows[0]),
        _ => Ok(row),
    }
}

/// A header with other names will do, if the options allow it and nothing in it speaks against the
/// declared order. Where something does, taking columns by position is never advised.
fn check_positions(header: &Row, columns: Declared, is_allowed: bool) -> Result<(), String> {
    let standing = columns.standing_in(header);
    let standing = Declared(&standing);
    let matching = Matching::new(header, &standing.all());
    let (row, lacking) = (header.shown(), listed(standing.lacking(&matching)));
    let mut places = standing.0.iter().zip(&matching.places).enumerate();
    let moved = places.find(|(place, (_, found))| found.iter().any(|at| at != place));
    let (found, declared) = (header.cells.len(), standing.0.len());
    Err(match moved {
        _ if found != declared => format!(
            "its header {row} lacks {lacking}, and has {found} columns where {declared} are \
             declared; declare the names that it has"
        ),
        Some((_, ((name, _), _))) => format!(
            "its header {row} lacks {lacking}, and has `{name}` in another place; declare the \
             names that it has"
        ),
        None if is_allowed => return Ok(()),
        None if matching.has_any() => {
            format!("its header {row} lacks {lacking}; if only the name differs, set header = true")
        }
        None => format!(
            "its first row {row} is no header that names {lacking}; if it has those columns in \
             that order, set header = true if it is a header, or header = false if it is a record"
        ),
    })
}
