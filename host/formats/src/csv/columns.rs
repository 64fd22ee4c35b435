//! Matches the names in a header with those of the declared columns.

use super::rows::Row;
use crate::columns::places_by;

/// The names that Spark gives the cells of a header: `_c2` to an empty one in the third place, and
/// `amount2` to one that is repeated.
pub fn names(header: &Row) -> Vec<String> {
    let places = places_by(header.cells.iter().map(|cell| cell.to_lowercase()));
    let names = header.cells.iter().enumerate().map(|(place, cell)| match cell.is_empty() {
        true => unnamed(place),
        false if places[&cell.to_lowercase()].len() > 1 => format!("{cell}{place}"),
        false => cell.clone(),
    });
    names.collect()
}

pub fn unnamed(place: usize) -> String {
    format!("_c{place}")
}

/// What a row has of some columns, if it is taken for a header.
pub struct Matching {
    /// For each column, the places of the cells that name it.
    pub places: Vec<Vec<usize>>,
    /// Its names that are no column's.
    pub others: Vec<String>,
    /// Its last cell is empty, and so may stand for any column.
    ends_unnamed: bool,
}

impl Matching {
    /// A name matches in any letter case, or else as the same words: `Unit Price` is `unit_price`.
    pub fn new(header: &Row, columns: &[&str]) -> Self {
        let (names, mut places) = (names(header), vec![Vec::new(); columns.len()]);
        let mut is_taken = vec![false; names.len()];
        let lower = str::to_lowercase as fn(&str) -> String;
        let ways = [(&names, lower), (&header.cells, lower), (&header.cells, words)];
        for (cells, key) in ways {
            if places.iter().all(|found| !found.is_empty()) {
                break;
            }
            let mut index = places_by(cells.iter().map(|cell| key(cell)));
            for (column, found) in columns.iter().zip(&mut places).filter(|(_, it)| it.is_empty()) {
                let key = Some(key(column)).filter(|key| !key.is_empty());
                *found = key.and_then(|key| index.remove(&key)).unwrap_or_default();
                found.retain(|place| !std::mem::replace(&mut is_taken[*place], true));
            }
        }
        let others = names.into_iter().zip(is_taken).take(header.width);
        let others = others.filter(|(_, is_taken)| !is_taken).map(|(name, _)| name).collect();
        Self { places, others, ends_unnamed: header.width < header.cells.len() }
    }

    /// Whether it names some of the columns, and nothing else.
    pub fn is_subset(&self) -> bool {
        self.has_any() && self.others.is_empty() && !self.ends_unnamed
    }

    pub fn has_any(&self) -> bool {
        self.places.iter().any(|found| !found.is_empty())
    }
}

/// Without what stands between words. Other signs have a meaning, as in `margin %`.
fn words(name: &str) -> String {
    name.to_lowercase().replace(|c: char| c.is_whitespace() || "_-.".contains(c), "")
}
