//! Finds the files that a rebuild replaces, by their partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use wasmhost_core::connector::Condition;
use wasmhost_core::{Diagnostic, Result, counted};
use wasmhost_formats::{same_name, strings};

/// The name and the value of each column that a file is partitioned by.
pub type Partition = Vec<(String, Option<String>)>;

/// So many partitions are named.
const MAX_NAMED: usize = 5;

/// Those of `files` that meet `condition`, or all, in an output that is partitioned by these `columns`.
pub fn select<T>(
    mut files: Vec<(T, Partition)>,
    columns: &[String],
    condition: Option<&dyn Condition>,
) -> Result<Vec<(T, Partition)>> {
    let Some(condition) = condition else { return Ok(files) };
    let names = Vec::from_iter(condition.columns().fields().iter().map(|it| it.name().clone()));
    if let Some(name) = names.iter().find(|name| !columns.iter().any(|it| same_name(it, name))) {
        let problem = format!("--where picks partitions, and it is not partitioned by `{name}`");
        let help = match columns {
            [] => "leave out --where, to rebuild all of it".into(),
            _ => format!("use only `{}`", columns.join("`, `")),
        };
        return Err(Diagnostic::new(problem).help(help).into());
    }
    let column = |name: &String| {
        let values = files.iter().map(|(_, partition)| {
            partition.iter().find(|(key, _)| same_name(key, name))?.1.as_deref()
        });
        Arc::new(StringArray::from_iter(values)) as ArrayRef
    };
    let values = RecordBatch::try_new(strings(names.clone()), names.iter().map(column).collect())?;
    let holds = condition.holds(&values)?;
    let mut holds = holds.values().iter();
    files.retain(|_| holds.next() == Some(true));
    Ok(files)
}

/// Such as "3 files in day=mon, day=tue", unless there are none.
pub fn describe<T>(files: &[(T, Partition)]) -> Option<String> {
    let folder =
        |(key, value): &(_, Option<_>)| format!("{key}={}", value.as_deref().unwrap_or("NULL"));
    let path =
        |(_, partition): &(_, Partition)| Vec::from_iter(partition.iter().map(folder)).join("/");
    let partitions = BTreeSet::from_iter(files.iter().map(path).filter(|it| !it.is_empty()));
    let place = match partitions.len() {
        0 => String::new(),
        1..=MAX_NAMED => format!(" in {}", Vec::from_iter(partitions).join(", ")),
        count => format!(" in {count} partitions"),
    };
    (!files.is_empty()).then(|| counted(files.len() as u64, "file") + &place)
}
