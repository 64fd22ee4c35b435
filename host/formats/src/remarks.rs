//! What a user should hear of a file that is read, since not all of it is taken as it stands.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Fields};
use tracing::{info, warn};

use crate::columns::places_by;

/// How many names a message lists.
const MAX_LISTED: usize = 10;

/// What is left out of one file, or not read as it stands.
#[derive(Default)]
pub struct Remarks {
    /// The first row above its header, and how many lines there are up to the header.
    pub title: Option<(String, u64)>,
    /// The columns that it does not have.
    pub lacking: Vec<String>,
    /// Those that it has, and that are not read.
    pub others: Vec<String>,
}

/// The columns that the log has named, which it does once and not for each file.
#[derive(Default)]
pub struct Told {
    lacking: HashSet<String>,
    others: HashSet<String>,
}

impl Remarks {
    /// `name` is the file's. Its other columns are news only if the job `wants_all`.
    pub fn log(&self, name: &str, wants_all: bool, told: &mut Told) {
        if let Some((title, lines)) = &self.title {
            let rest = if *lines > 1 { format!(", {lines} lines in all") } else { String::new() };
            info!("{name}: skipped the title above its header, {title}{rest}");
        }
        let news = |names: &[String], told: &mut HashSet<_>| {
            let news = Vec::from_iter(names.iter().filter(|name| told.insert((*name).clone())));
            (!news.is_empty()).then(|| listed(news))
        };
        if let Some(names) = news(&self.lacking, &mut told.lacking) {
            warn!("{name} has no {names}, so its records have NULL there");
        }
        if wants_all && let Some(names) = news(&self.others, &mut told.others) {
            warn!(
                "{name} also has {names}, which is not read: the columns are those of the oldest \
                 file, unless a job file declares them"
            );
        }
    }
}

/// The names of those of `fields` that `taken` lacks, at any depth.
pub fn missing_from(taken: &Fields, fields: &Fields) -> Vec<String> {
    if fields.is_empty() {
        return Vec::new();
    }
    let places = places_by(taken.iter().map(|field| field.name().to_lowercase()));
    let missing = fields.iter().flat_map(|field| match places.get(&field.name().to_lowercase()) {
        Some(places) => {
            let within = missing_within(taken[places[0]].data_type(), field.data_type());
            within.iter().map(|name| format!("{}.{name}", field.name())).collect()
        }
        None => vec![field.name().clone()],
    });
    missing.collect()
}

fn missing_within(taken: &DataType, found: &DataType) -> Vec<String> {
    use DataType::{List, Map, Struct};
    match (taken, found) {
        (Struct(taken), Struct(found)) => missing_from(taken, found),
        (List(taken), List(found)) | (Map(taken, _), Map(found, _)) => {
            missing_within(taken.data_type(), found.data_type())
        }
        _ => Vec::new(),
    }
}

/// Names from the input, for a message.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(MAX_LISTED).map(|name| format!("`{:.80}`", name.as_ref()));
    let shown = Vec::from_iter(shown).join(", ").replace(char::is_control, " ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
