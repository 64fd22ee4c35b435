//! Finds a file's separator and header, and which field holds which column. It never guesses: a
//! file that could be read in two ways is refused, with the option that settles it.

use serde::{Deserialize, Serialize};

use super::dialect::{Record, Split};
use super::{Dialect, Options, Parser};
use crate::format::{Framing, same_name};

const MOST_TITLE_ROWS: usize = 30;

/// The first rows of a file.
pub struct Head<'a> {
    /// The rows, for each separator that the file might have.
    readings: Vec<Vec<Row>>,
    options: &'a Options,
}

/// What the beginning of a file says about the rest.
pub struct Reading {
    pub parser: Parser,
    /// What to keep with a rejected record, to read it again.
    pub first_row: FirstRow,
    /// Where the records begin.
    pub start: usize,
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

/// One of the first rows, as it reads with some separator.
struct Row {
    dialect: Dialect,
    /// Without padding. An empty one is called `_c` and its place, as in Spark.
    names: Vec<String>,
    /// How many of them are not empty, and how many there are up to the last of those.
    filled: usize,
    named: usize,
    spaced: bool,
    end: usize,
}

impl Row {
    fn places<'a>(&'a self, column: &'a str) -> impl Iterator<Item = usize> + 'a {
        (0..self.names.len()).filter(move |place| same_name(&self.names[*place], column))
    }

    /// Those of `columns` that it does not name.
    fn lacks<'a>(&self, columns: &[&'a str]) -> Vec<&'a str> {
        columns.iter().copied().filter(|name| self.places(name).next().is_none()).collect()
    }
}

impl<'a> Head<'a> {
    /// If `bytes` are all of the file, their last line counts even without an end.
    pub fn new(bytes: &[u8], is_all: bool, options: &'a Options) -> Self {
        let readings = options.dialects.iter().map(|dialect| rows(bytes, is_all, *dialect));
        Self { readings: readings.collect(), options }
    }

    /// Stands for the file that had this first row.
    pub fn recalled(first: FirstRow, options: &'a Options) -> Self {
        let unnamed = |place: usize| format!("_c{place}");
        let has_header = first.header.is_some();
        let names = first
            .header
            .unwrap_or_else(|| (0..first.fields.unwrap_or(1).into()).map(unnamed).collect());
        let is_filled = |place: &usize| !has_header || names[*place] != unnamed(*place);
        let filled: Vec<_> = (0..names.len()).filter(is_filled).collect();
        let dialect =
            options.dialects.iter().find(|it| first.separator == char::from(it.separator));
        let row = Row {
            dialect: *dialect.unwrap_or(&options.dialects[0]),
            names,
            filled: filled.len(),
            named: filled.last().map_or(0, |last| last + 1),
            spaced: first.spaced,
            end: 0,
        };
        Self { readings: vec![vec![row]], options }
    }

    /// `columns` are the declared names, each with whether the file must supply it. One that its
    /// folder supplies may stand in the file as well.
    pub fn read(&self, columns: &[(&str, bool)]) -> Result<Reading, String> {
        let Self { readings, options } = self;
        let needed: Vec<&str> =
            columns.iter().filter(|(_, needed)| *needed).map(|(name, _)| *name).collect();
        let naming = readings.iter().filter_map(|rows| {
            let at = rows
                .iter()
                .position(|row| needed.iter().all(|name| row.places(name).next().is_some()))?;
            Some((&rows[at], &rows[..at]))
        });
        let named = naming.min_by_key(|(row, _)| row.end).filter(|_| options.header != Some(false));
        if let Some((row, titles)) = named.filter(|_| !options.by_position) {
            check_names(row, titles, &needed, options)?;
            return Ok(self.reading(
                row,
                needed.iter().flat_map(|name| row.places(name)).collect(),
                true,
            ));
        }

        let firsts: Vec<&Row> = readings.iter().filter_map(|rows| rows.first()).collect();
        let widest = firsts.iter().rev().max_by_key(|row| row.names.len()).ok_or(
            "its first row does not end within 256 KiB, or has a quote that is not closed",
        )?;
        let fits = |row: &Row| [columns.len(), needed.len()].contains(&row.names.len());
        let row = firsts.iter().find(|row| fits(row)).unwrap_or(widest);
        if options.header.is_none() && !options.by_position {
            return Err(format!(
                "no header names `{}`; to take columns by position set header = true, \
                 or header = false if there is none",
                widest.lacks(&needed).join("`, `")
            ));
        }
        let mut steady = readings.iter().filter(|rows| {
            rows.first().is_some_and(|row| row.names.len() > 1) && rows.iter().all(fits)
        });
        let row = match (steady.next(), steady.next()) {
            (Some(_), Some(_)) => {
                return Err("more than one separator would fit its rows; set `sep`".into());
            }
            (Some(rows), None) if row.names.len() > 1 => &rows[0],
            _ => row,
        };
        let has_header = options.header.unwrap_or(named.is_some());
        let standing: Vec<_> = columns
            .iter()
            .filter(|(_, is_needed)| *is_needed || row.names.len() >= columns.len())
            .collect();
        if has_header && !options.by_position {
            check_positions(row, &standing.iter().map(|(name, _)| *name).collect::<Vec<_>>())?;
        }
        let places =
            standing.iter().enumerate().filter(|(_, (_, needed))| *needed).map(|(place, _)| place);
        let mut reading = self.reading(row, places.collect(), has_header);
        // Where nothing vouches for the first row, it may be the odd one out.
        if !has_header && !options.by_position || row.names.len() < standing.len() {
            reading.parser.widths = standing.len()..=standing.len();
        }
        Ok(reading)
    }

    /// The names of the columns, for a source that declares none.
    pub fn names(&self) -> Option<Vec<String>> {
        // A title has only a first cell, and comes before rows that agree on having more.
        let headers = self.readings.iter().filter_map(|rows| {
            let (titles, table) = rows.split_at(rows.iter().take_while(|it| it.named == 1).count());
            let header = table.first().filter(|header| {
                let is_as_wide = |row: &Row| row.names.len() == header.names.len();
                // A spreadsheet pads its titles to the width of the table.
                let agree = table.iter().all(is_as_wide) || titles.iter().all(is_as_wide);
                table.len() > 1 && header.filled == header.named && agree
            });
            header.or(rows.first())
        });
        let names = headers.rev().max_by_key(|row| row.names.len())?.names.clone();
        let numbered = (0..names.len()).map(|place| format!("_c{place}"));
        Some(if self.options.header == Some(false) { numbered.collect() } else { names })
    }

    fn reading(&self, row: &Row, places: Vec<usize>, is_header: bool) -> Reading {
        let mut parser = Parser::new(self.options, row.dialect, places);
        (parser.widths, parser.spaced) = (row.named..=row.names.len(), is_header && row.spaced);
        Reading {
            parser,
            first_row: FirstRow {
                separator: row.dialect.separator.into(),
                header: is_header.then(|| row.names.clone()),
                fields: row.names.len().try_into().ok().filter(|_| !is_header),
                spaced: is_header && row.spaced,
            },
            start: if is_header { row.end } else { 0 },
        }
    }
}

fn rows(bytes: &[u8], is_all: bool, dialect: Dialect) -> Vec<Row> {
    let framing = Framing::Csv(dialect);
    let whole = framing.records(bytes).take(MOST_TITLE_ROWS + 1).take_while(|record| {
        record.end < bytes.len() || is_all && !framing.is_within_quotes(&bytes[record.clone()])
    });
    let mut fields = Record::new(dialect);
    let rows = whole.map(|record| {
        let mut cells = |spaced| -> Vec<String> {
            let Split { bytes, bounds, .. } = fields.split(&bytes[record.clone()], spaced);
            let cells = bounds.windows(2).map(|cell| &bytes[cell[0]..cell[1]]);
            cells.map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
        };
        let loose = cells(false);
        let spaced = loose.len() > 1 && loose[1..].iter().all(|cell| cell.starts_with(' '));
        let cells = if spaced { cells(true) } else { loose };
        let mut row =
            Row { dialect, names: Vec::new(), filled: 0, named: 0, spaced, end: record.end };
        for (place, cell) in cells.iter().enumerate() {
            if cell.trim().is_empty() {
                row.names.push(format!("_c{place}"));
            } else {
                row.names.push(cell.trim().into());
                (row.filled, row.named) = (row.filled + 1, place + 1);
            }
        }
        row
    });
    rows.collect()
}

/// A header that names the columns will do, unless it does so twice or may itself be a record.
fn check_names(
    header: &Row,
    titles: &[Row],
    columns: &[&str],
    options: &Options,
) -> Result<(), String> {
    let remedy = "set enforceSchema = true and header = true to take columns by position";
    if let Some(name) = columns.iter().find(|name| header.places(name).count() > 1) {
        return Err(format!("its header names `{name}` twice; {remedy}"));
    }
    // In a file of one column every title is as wide as a record.
    let may_be_records = header.named > 1 || options.header == Some(true);
    if may_be_records && titles.iter().filter(|title| title.filled == header.named).count() > 1 {
        return Err(format!(
            "the rows above the one that names the columns look like records; \
             remove them, or {remedy}"
        ));
    }
    Ok(())
}

/// A header with other names will do, if nothing in it speaks against the declared order.
fn check_positions(header: &Row, columns: &[&str]) -> Result<(), String> {
    let remedy =
        "declare the names that it has, or set enforceSchema = true to take columns by position";
    if header.names.len() != columns.len() {
        let (found, declared) = (header.names.len(), columns.len());
        let missing = header.lacks(columns).join("`, `");
        return Err(format!(
            "its header lacks `{missing}`, and has {found} columns where {declared} \
             are declared; {remedy}"
        ));
    }
    match columns
        .iter()
        .enumerate()
        .find(|(place, name)| header.places(name).any(|found| found != *place))
    {
        Some((_, name)) => Err(format!(
            "its header lacks some declared names, and has `{name}` in another place; {remedy}"
        )),
        None => Ok(()),
    }
}
