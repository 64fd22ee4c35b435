//! Finds a header without knowing its names. It is the first line, unless that plainly is a title.

use std::collections::HashSet;

use super::rows::Row;
use crate::framing::stray::is_number;

/// How many rows below a header are compared with it.
const SAMPLE_ROWS: usize = 30;

/// The rows of a file under one separator, and the one of them that looks like its header.
pub struct Table<'a> {
    pub rows: &'a [Row],
    pub header: usize,
    /// Otherwise the first row may be the header just as well.
    pub is_plain: bool,
}

impl<'a> Table<'a> {
    /// Chooses among the readings of a file, which have a row each. `Err` has two that fit it
    /// equally well.
    pub fn find(readings: &'a [Vec<Row>]) -> Result<Self, [&'a Row; 2]> {
        let tables = readings.iter().map(|rows| Self::of(rows));
        let mut tables = Vec::from_iter(tables.filter(Self::has_columns));
        let rank = |table: &Self| {
            let is_tabbed = table.header().dialect.separator == b'\t';
            (table.is_plain, table.header == 0, table.is_even(), is_tabbed)
        };
        tables.reverse();
        tables.sort_by_key(|table| (rank(table), table.header().width));
        match (tables.pop(), tables.pop()) {
            (Some(best), Some(next))
                if rank(&best) == rank(&next) && best.is_even() && best.below().count() > 0 =>
            {
                Err([best.header(), next.header()])
            }
            (Some(best), _) => Ok(best),
            (None, _) => {
                let widest = readings.iter().rev().max_by_key(|rows| rows[0].cells.len());
                Ok(Self::of_one_column(widest.unwrap_or(&readings[0])))
            }
        }
    }

    pub fn header(&self) -> &'a Row {
        &self.rows[self.header]
    }

    fn of(rows: &'a [Row]) -> Self {
        let (first, width) = (&rows[0], usual_width(rows));
        let at = |header, is_plain| Self { rows, header, is_plain };
        let place = rows.iter().position(|row| !is_title(row, width)).unwrap_or(0);
        let (table, titles) = (at(place, true), &rows[..place]);
        let header = table.header();
        let is_as_wide = |row: &Row| row.cells.len() == header.cells.len();
        let is_one_phrase = |row: &Row| is_note(row) || row.width == 1 || row.spaced;
        let is_plain = place > 0
            && !is_a_table(titles, header)
            && (table.heads_numbers()
                && (header.follows_blank || titles.iter().all(is_one_phrase))
                || table.is_set_off() && !is_number(&header.cells[0]) && !header.spaced
                || table.has_only_names()
                    && titles.iter().all(|it| is_note(it) || is_as_wide(it) && is_prose(it))
                    && titles.last().is_some_and(|last| last.width < header.width));
        if is_plain {
            return table;
        }
        if place > 0 && !(first.width > 1 && is_as_wide(first) && (place == 1 || !is_note(first))) {
            return at(place, false);
        }
        // A title may be as wide as its table.
        let later = (1..rows.len().min(SAMPLE_ROWS)).map(|place| at(place, false));
        let mut later = later.filter(|table| table.header().cells != first.cells);
        let is_header = |table: &Self| {
            let is_second = table.header == 1;
            let is_phrase = first.spaced && !table.header().spaced;
            let is_unlike_names = is_phrase || is_note(first) || !at(0, true).has_only_names();
            (table.is_set_off() || is_second && is_unlike_names) && table.heads_numbers()
                || is_second && table.is_set_off() && is_phrase
        };
        later.find(is_header).unwrap_or(at(0, true))
    }

    /// No separator makes a table of these, so nothing shows in the width of a row.
    fn of_one_column(rows: &'a [Row]) -> Self {
        let at = |header, is_plain| Self { rows, header, is_plain };
        let is_wordy = |row: &&Row| row.cells[0].contains(' ') || row.spaced;
        let notes = rows.iter().take_while(|row| is_note(row) && is_wordy(row)).count();
        let titles = rows.iter().take(SAMPLE_ROWS).take_while(is_wordy).count();
        let set_off = (1..=titles.min(rows.len() - 1)).find(|place| at(*place, true).is_set_off());
        let table = at(set_off.unwrap_or(notes.max(1)), true);
        if table.header == rows.len() || !table.has_only_names() {
            return at(0, true);
        }
        match (table.header == notes, set_off.is_some(), table.heads_numbers()) {
            (true, ..) | (_, true, true) => table,
            (_, false, false) => at(0, true),
            _ => at(table.header, false),
        }
    }

    fn below(&self) -> impl Iterator<Item = &'a Row> + Clone + use<'a> {
        self.rows[self.header + 1..].iter().take(SAMPLE_ROWS)
    }

    /// Whether its separator divides the header, the next row, and most of those after it.
    fn has_columns(&self) -> bool {
        let header = self.header();
        let fits =
            |row: &Row| row.is_sound && row.cells.len() > 1 && row.width <= header.cells.len();
        header.is_sound
            && header.width > 1
            && self.below().take(1).all(fits)
            && 2 * self.below().filter(|row| fits(row)).count() >= self.below().count()
    }

    /// Whether each row has the header's fields.
    fn is_even(&self) -> bool {
        let Row { width, cells, .. } = self.header();
        self.below()
            .all(|row| row.is_sound && row.cells.len() >= *width && row.width <= cells.len())
    }

    /// Whether there is a blank line above the header, and not between all rows.
    fn is_set_off(&self) -> bool {
        self.header().follows_blank && self.below().take(1).all(|next| !next.follows_blank)
    }

    fn has_only_names(&self) -> bool {
        !self.header().cells.iter().any(|cell| is_number(cell))
    }

    /// Whether the header has only names, and one of them has numbers below it.
    fn heads_numbers(&self) -> bool {
        let has_numbers = |column: usize| {
            let cells = self.below().filter_map(|row| row.cells.get(column));
            let cells = cells.filter(|cell| !cell.is_empty());
            4 * cells.clone().filter(|cell| is_number(cell)).count() > 3 * cells.count()
        };
        let mut names = self.header().cells.iter().enumerate();
        self.has_only_names() && names.any(|(at, name)| !name.is_empty() && has_numbers(at))
    }
}

/// Whether the rows above a header that is known by its names are plainly no records.
pub fn are_titles(rows: &[Row], header: usize) -> bool {
    let width = rows[header].width;
    !is_a_table(&rows[..header], &rows[header])
        && rows[..=header].windows(2).enumerate().all(|(place, pair)| {
            let (row, next) = (&pair[0], &pair[1]);
            let stands_alone = (place == 0 || row.follows_blank) && next.follows_blank;
            is_title(row, width)
                || !is_number(&row.cells[0]) && stands_alone
                || width == 1 && is_prose(row) && (header == 1 || rows[header].follows_blank)
        })
}

/// Whether the rows above `header` look like a narrower table, as when a file has gained a column.
fn is_a_table(titles: &[Row], header: &Row) -> bool {
    let titles = titles.iter().filter(|row| !is_note(row));
    let names = HashSet::<_>::from_iter(header.cells.iter().map(|name| name.to_lowercase()));
    let is_name = |cell: &String| names.contains(&cell.to_lowercase());
    let max = if header.follows_blank { SAMPLE_ROWS } else { 1 };
    titles.clone().filter(|row| row.width > 1).count() > max
        || titles.take(1).any(|first| first.cells[..first.width].iter().all(is_name))
}

/// How many cells are filled in the rows of the table, which are the last.
fn usual_width(rows: &[Row]) -> usize {
    let notes = rows.iter().take_while(|row| is_note(row)).count();
    let last = rows[notes..].iter().rev().take(SAMPLE_ROWS);
    let count = |length| last.clone().filter(|row| row.cells.len() == length).count();
    let length = last.clone().map(|row| row.cells.len()).max_by_key(|it| (count(*it), *it));
    let usual = last.clone().filter(|row| Some(row.cells.len()) == length);
    usual.map(|row| row.width).max().unwrap_or(0)
}

/// Whether it could be a title above a table of this width.
fn is_title(row: &Row, width: usize) -> bool {
    is_note(row) || row.width < width && (row.cells.len() == 1 || !is_number(&row.cells[0]))
}

/// A comment, or the line that tells a spreadsheet the separator.
fn is_note(row: &Row) -> bool {
    row.cells[0].starts_with('#') || row.cells[0].starts_with("sep=")
}

fn is_prose(row: &Row) -> bool {
    row.width == 1 && row.cells[0].contains(' ')
}
