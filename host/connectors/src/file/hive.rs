//! Folders named `key=value`, escaped as Hive and Spark do it.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{partition, take_record_batch};
use arrow::datatypes::{DataType, Schema};
use percent_encoding::percent_decode_str;
use wasmhost_core::{Failures, Result};
use wasmhost_formats::{Piece, same_name};
use wasmhost_functions::print::{Style, or_else, printer};

use crate::rolling::FilePart;
use crate::store::Room;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The places of the columns that the option `partitionBy` has the `names` of.
pub fn partition_columns(names: &str, schema: &Schema) -> Result<Vec<usize>, String> {
    let mut columns = Vec::new();
    for name in names.split(',').map(str::trim) {
        let found =
            schema.fields().iter().enumerate().find(|(_, field)| same_name(field.name(), name));
        let Some((column, field)) = found else {
            let all: Vec<&str> =
                schema.fields().iter().map(|field| field.name().as_str()).collect();
            return Err(format!("the query has no column `{name}`, only `{}`", all.join("`, `")));
        };
        if !can_name_a_folder(field.data_type()) || columns.contains(&column) {
            return Err(format!(
                "`{name}` is given twice, or has a type that cannot name a folder"
            ));
        }
        columns.push(column);
    }
    if columns.len() == schema.fields().len() {
        Err("no column is left for the files".into())
    } else {
        Ok(columns)
    }
}

pub fn can_name_a_folder(of: &DataType) -> bool {
    !of.is_nested() && *of != DataType::Binary
}

/// What `encode` makes of the `contents` of each partition that the columns of `keys` name.
pub fn split(
    keys: &RecordBatch,
    contents: &RecordBatch,
    room: Room,
    failures: &mut Failures,
    encode: impl Fn(&RecordBatch, &mut Failures) -> Result<Piece>,
) -> Result<Vec<FilePart>> {
    if keys.num_columns() == 0 {
        return Ok(vec![FilePart { route: String::new(), piece: encode(contents, failures)? }]);
    }
    let parts = routes(keys, room, failures)?.into_iter().map(|(route, places)| {
        let part = match places.len() == contents.num_rows() {
            true => contents.clone(),
            false => take_record_batch(contents, &places)?,
        };
        let mut own = Failures::default();
        let piece = encode(&part, &mut own)?;
        failures.absorb(own, |row| places.value(row) as usize);
        Ok(FilePart { route, piece })
    });
    parts.collect()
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
