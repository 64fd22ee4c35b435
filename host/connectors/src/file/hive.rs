//! Folders named `key=value`, escaped as Hive and Spark do it.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::partition;
use percent_encoding::percent_decode_str;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::print::{Style, or_else, printer};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// How many bytes the file system leaves for the folders of a partition.
#[derive(Clone, Copy)]
pub struct Room {
    /// For each of them.
    pub name: usize,
    /// For all, each with its slash.
    pub route: usize,
}

/// The paths of the folders that these columns name, each with the rows that go there.
pub fn routes(
    keys: &RecordBatch,
    room: Room,
    failures: &mut Failures,
) -> Result<Vec<(String, UInt32Array)>> {
    let routes = groups(keys)?.into_iter().map(|(values, rows)| {
        let mut route = String::new();
        for (field, value) in keys.schema_ref().fields().iter().zip(values.split(|it| *it == END)) {
            let (name, value) = (field.name(), String::from_utf8_lossy(value));
            let folder = folder(name, &value);
            if folder.len() > room.name {
                let reason = format!(
                    "its `{name}` is too long for the name of a folder, which has at most \
                     {} bytes",
                    room.name
                );
                rows.iter().for_each(|row| failures.push(*row as usize, &reason));
            }
            route += &(folder + "/");
        }
        if route.len() > room.route {
            let reason = format!(
                "its partition's folders are too long for a path, which leaves them {} bytes",
                room.route
            );
            rows.iter().for_each(|row| failures.push(*row as usize, &reason));
        }
        (route, rows.into())
    });
    Ok(routes.collect())
}

/// Follows each value of a group. Text cannot hold it.
const END: u8 = 0xFF;

/// The values of the rows as text, each with the rows that have them.
fn groups(keys: &RecordBatch) -> Result<Vec<(Vec<u8>, Vec<u32>)>> {
    let printers = keys.columns().iter().map(|it| Ok(or_else(it, "", printer(it, Style::Cast)?)));
    let printers = printers.collect::<Result<Vec<_>>>()?;
    let (mut groups, mut places, mut values) = (Vec::new(), HashMap::new(), Vec::new());
    for run in partition(keys.columns())?.ranges() {
        values.clear();
        for print in &printers {
            print(run.start, &mut values);
            values.push(END);
        }
        let place = places.get(&values).copied().unwrap_or(groups.len());
        if place == groups.len() {
            places.insert(values.clone(), place);
            groups.push((values.clone(), Vec::new()));
        }
        groups[place].1.extend(run.start as u32..run.end as u32);
    }
    Ok(groups)
}

/// The folder for a value. It is one name, whatever the value holds. An empty value is NULL.
fn folder(key: &str, value: &str) -> String {
    format!("{}={}", escape(key), escape(if value.is_empty() { NULL } else { value }))
}

/// The keys and values in the folders of a file's relative path, the outermost first.
pub fn values(file: &Path) -> Vec<(String, Option<String>)> {
    let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.parent().into_iter().flatten().map(|name| name.to_string_lossy());
    let pairs = folders.filter_map(|name| {
        let (key, value) = name.split_once('=')?;
        Some((unescape(key), (value != NULL && !value.is_empty()).then(|| unescape(value))))
    });
    pairs.collect()
}

fn escape(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            let _ = write!(escaped, "%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
        escaped
    })
}
