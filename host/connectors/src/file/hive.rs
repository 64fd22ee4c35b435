//! Folders named `key=value`, escaped as Hive and Spark do it.

use std::fmt::Write;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::partition;
use arrow::datatypes::{DataType, Schema};
use percent_encoding::percent_decode_str;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::{Failures, Result};
use wasmhost_formats::place_of;
use wasmhost_functions::print::{Style, or_else, printer};

use crate::rolling::Routes;
use crate::store::Room;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The places of the columns that the option `partitionBy` has the `names` of.
pub fn partition_columns(names: &str, schema: &Schema) -> Result<Vec<usize>, String> {
    let mut columns = Vec::new();
    for name in names.split(',').map(str::trim) {
        let Some(column) = place_of(schema.fields(), name) else {
            let all: Vec<&str> =
                schema.fields().iter().map(|field| field.name().as_str()).collect();
            return Err(format!("the query has no column `{name}`, only `{}`", all.join("`, `")));
        };
        if !can_name_a_folder(schema.field(column).data_type()) || columns.contains(&column) {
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

/// The paths of the folders that these columns name, each with the rows that go there. There are none
/// without columns.
pub fn routes(keys: &RecordBatch, room: Room, failures: &mut Failures) -> Result<Routes> {
    if keys.num_columns() == 0 {
        return Ok(Routes::new());
    }
    let fields = keys.schema_ref().fields();
    let mut routes = Routes::new();
    for (values, rows) in groups(keys)? {
        let mut route = String::with_capacity(values.len() + 16 * fields.len());
        let mut fail =
            |reason: String| rows.iter().for_each(|row| failures.push(*row as usize, &reason));
        for (field, value) in fields.iter().zip(values.split(|it| *it == END)) {
            let (name, start) = (field.name(), route.len());
            push_folder(&mut route, name, &String::from_utf8_lossy(value));
            if route.len() - start > room.name {
                let max = room.name;
                fail(format!(
                    "its `{name}` is too long for the name of a folder, which has at most {max} bytes"
                ));
            }
            route.push('/');
        }
        if route.len() > room.route {
            let max = room.route;
            fail(format!(
                "its partition's folders are too long for a path, which leaves them {max} bytes"
            ));
        }
        routes.push((route, rows));
    }
    Ok(routes)
}

/// Follows each value of a group. Text cannot hold it.
const END: u8 = 0xFF;

/// The values of the rows as text, each with the rows that have them.
fn groups(keys: &RecordBatch) -> Result<Vec<(Vec<u8>, Vec<u32>)>> {
    let printers = keys.columns().iter().map(|it| Ok(or_else(it, "", printer(it, Style::Cast)?)));
    let printers = printers.collect::<Result<Vec<_>>>()?;
    let (mut groups, mut places, mut values) = (Vec::new(), KeySet::default(), Vec::new());
    for run in partition(keys.columns())?.ranges() {
        values.clear();
        for print in &printers {
            print(run.start, &mut values);
            values.push(END);
        }
        let place = places.add(&values);
        if place == groups.len() {
            groups.push((values.clone(), Vec::new()));
        }
        groups[place].1.extend(run.start as u32..run.end as u32);
    }
    Ok(groups)
}

/// Adds the folder for a value. It is one name, whatever the value holds. An empty value is NULL.
fn push_folder(route: &mut String, key: &str, value: &str) {
    push_escaped(route, key);
    route.push('=');
    match value {
        "" => route.push_str(NULL),
        // As text, it must not pass for NULL.
        NULL => route.push_str(&NULL.replacen('_', "%5F", 1)),
        _ => push_escaped(route, value),
    }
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

fn push_escaped(route: &mut String, text: &str) {
    for c in text.chars() {
        if !c.is_ascii_alphanumeric() && (c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c)) {
            let _ = write!(route, "%{:02X}", c as u8);
        } else {
            route.push(c);
        }
    }
}
