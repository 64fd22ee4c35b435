//! Folders whose own log says which of their files count. To read all of those would give rows that
//! were deleted or replaced.

use std::ffi::OsStr;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};
use wasmhost_core::Diagnostic;

use super::listing::{Selection, is_partition};

/// The names of their logs, each with what it makes of the folder that holds it.
const LOGS: [(&str, &str); 4] = [
    ("_delta_log", "a Delta table"),
    (".hoodie", "a Hudi table"),
    (".hoodie_partition_metadata", "a partition of a Hudi table"),
    (ICEBERG_LOG, "an Iceberg table"),
];

/// It is a log only if it holds a table's metadata.
const ICEBERG_LOG: &str = "metadata";

/// Refuses `files` if they are the data of such a folder, or some of them are.
pub fn check(files: &Selection) -> Result<(), Diagnostic> {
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
                return Err(diagnostic);
            }
        }
    }
    Ok(())
}

/// A partition, or where Iceberg keeps its files.
fn is_part_of_a_table(name: &OsStr) -> bool {
    name == "data" || is_partition(name)
}

fn check_folder(folder: &Path) -> Result<(), Diagnostic> {
    let is_there = |log: &str| match log {
        ICEBERG_LOG => (folder.join(log).read_dir().into_iter().flatten().flatten())
            .any(|file| file.file_name().to_string_lossy().contains(".metadata.json")),
        _ => folder.join(log).exists(),
    };
    let Some((log, what)) = LOGS.iter().find(|(log, _)| is_there(log)) else { return Ok(()) };
    let diagnostic = Diagnostic::new(format!(
        "{} is {what}, which is not supported: only its `{log}` tells which files hold its rows",
        folder.display()
    ));
    Err(diagnostic.help("have Spark read it and write its rows to a plain folder, or to Kafka"))
}
