//! Folders whose own log says which of their files count. To read all of those would give rows that
//! were deleted or replaced.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};
use wasmhost_core::{Diagnostic, Result};
use wasmhost_objects::{Location, Object};

use super::listing::{Found, Selection, is_partition};
use crate::store::Store;

/// The connector of Delta tables, and their log.
pub const DELTA: &str = "delta";
pub const DELTA_LOG: &str = "_delta_log";

/// The names of their logs, each with what it makes of the folder that holds it.
const LOGS: [(&str, &str); 4] = [
    (DELTA_LOG, "a Delta table"),
    (".hoodie", "a Hudi table"),
    (".hoodie_partition_metadata", "a partition of a Hudi table"),
    (ICEBERG_LOG, "an Iceberg table"),
];

/// It is a log only if it holds a table's metadata.
const ICEBERG_LOG: &str = "metadata";

/// Whether there is a Delta table at this path or URL.
pub fn is_delta(place: &Path) -> Result<bool> {
    Ok(match Store::at(place)? {
        Store::Folder(folder) => folder.join(DELTA_LOG).is_dir(),
        Store::Prefix(prefix) => !prefix.join(DELTA_LOG)?.probe()?.is_empty(),
    })
}

/// Refuses `files` if they are the data of such a folder, or some of them are.
pub fn check(files: &Selection) -> Result<()> {
    if files.prefix.is_some() {
        // Each listing of objects is checked.
        files.list();
        return files.check();
    }
    // A single file is what it holds, wherever it lies.
    let Some(root) = files.root.canonicalize().ok().filter(|root| root.is_dir()) else {
        return Ok(());
    };
    let is_part = |folder: &&Path| folder.file_name().is_some_and(is_part_of_a_table);
    for folder in root.ancestors().take(root.ancestors().take_while(is_part).count() + 1) {
        check_folder(folder)?;
    }
    let is_visible_folder = |entry: &DirEntry| {
        entry.file_type().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let below = WalkDir::new(&files.root).min_depth(1).follow_links(true).into_iter();
    let mut listing = None;
    for folder in below.filter_entry(is_visible_folder).flatten() {
        if let Err(diagnostic) = check_folder(folder.path()) {
            let read = &listing.get_or_insert_with(|| files.list()).files;
            if read.iter().any(|file| file.path.starts_with(folder.path())) {
                return Err(diagnostic.into());
            }
        }
    }
    Ok(())
}

/// The same for the `files` that are read of a listing under `root`, which also has `others`.
pub fn check_objects(root: &Path, files: &[Found], others: &[Found]) -> Result<(), Diagnostic> {
    let mut checked = HashSet::new();
    for path in others.iter().chain(files).map(|file| &file.relative) {
        for log in path.ancestors().take(2) {
            let is_it = |name: &str| log.ends_with(name) && shows_log(name, path);
            if let Some((table, kind)) = log.parent().zip(LOGS.iter().find(|(name, _)| is_it(name)))
                && checked.insert(table)
                && files.iter().any(|file| file.relative.starts_with(table))
            {
                return Err(refusal(
                    root.join(table).display().to_string().trim_end_matches('/'),
                    kind,
                ));
            }
        }
    }
    Ok(())
}

/// Refuses a `prefix` that is such a table. `first_in` gives the first objects under a name in it.
pub fn check_prefix(
    prefix: &Location,
    first_in: impl Fn(&str) -> Result<Vec<Object>>,
) -> Result<()> {
    for kind @ (log, _) in &LOGS {
        if first_in(log)?.iter().any(|object| shows_log(log, object.name.as_ref())) {
            return Err(refusal(prefix, kind).into());
        }
    }
    Ok(())
}

/// A partition, or where Iceberg keeps its files.
pub fn is_part_of_a_table(name: &OsStr) -> bool {
    name == "data" || is_partition(name)
}

fn check_folder(folder: &Path) -> Result<(), Diagnostic> {
    let is_there = |log: &str| match log {
        ICEBERG_LOG => (folder.join(log).read_dir().into_iter().flatten().flatten())
            .any(|file| shows_log(log, file.file_name().as_ref())),
        _ => folder.join(log).exists(),
    };
    let kind = LOGS.iter().find(|(log, _)| is_there(log));
    kind.map_or(Ok(()), |kind| Err(refusal(folder.display(), kind)))
}

/// Whether `file` shows that what is named like `log` is one.
fn shows_log(log: &str, file: &Path) -> bool {
    log != ICEBERG_LOG || file.to_string_lossy().contains(".metadata.json")
}

fn refusal(table: impl Display, (log, what): &(&str, &str)) -> Diagnostic {
    if *log == DELTA_LOG {
        let problem =
            format!("{table} is {what}: only its `{log}` tells which files hold its rows");
        return Diagnostic::new(problem)
            .help("read it with `USING delta`, or give its folder to --from");
    }
    Diagnostic::new(format!(
        "{table} is {what}, which is not supported: only its `{log}` tells which files hold its rows"
    ))
    .help("have Spark read it and write its rows to a plain folder, or to Kafka")
}
