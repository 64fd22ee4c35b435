//! `wasmhost plugin diff`: where two versions of a plugin differ on the same records.

use std::path::Path;

use arrow::array::{Array, StructArray};
use serde_json::to_string as quoted;
use tracing::info;
use wasmhost_connectors::to_json;
use wasmhost_engine::Result;
use wasmhost_engine::plan::Plan;
use wasmhost_engine::run::Connections;
use wasmhost_engine::run::diff::{Comparison, Difference, Outcome};

use super::arguments::Diff;
use crate::arguments::Run;
use crate::assembly::Draft;
use crate::report::{JobText, counted, print};
use crate::{plugins, signals};

pub fn diff(arguments: &Diff, text: &mut JobText) -> Result<()> {
    let (control, run) = (signals::listen()?, arguments.as_run());
    let [old, new] = [&arguments.old, &arguments.new];
    let (old_plan, old_connections) = side(&run, [old, new], text)?;
    let (new_plan, new_connections) = side(&run, [new, old], text)?;
    let Comparison { records, differing_records, differing_groups, times } =
        wasmhost_engine::run::diff::diff(
            [(&old_plan, old_connections), (&new_plan, new_connections)],
            arguments.limit.unwrap_or(u64::MAX),
            &control,
            &mut |difference| print(&json(&difference)?),
        )?;
    let groups =
        (differing_groups > 0).then(|| format!(", and {}", counted(differing_groups, "group")));
    info!(
        "differences: {differing_records} of {}{}",
        counted(records, "record"),
        groups.unwrap_or_default()
    );
    for (file, time) in [old, new].into_iter().zip(times).filter(|_| records > 0) {
        info!("{}: {:.1} ns a record", file.display(), time.as_nanos() as f64 / records as f64);
    }
    Ok(())
}

/// The job with `this` version. It takes the place and the settings of a plugin that the job names
/// and that is either version.
fn side(run: &Run, [this, other]: [&Path; 2], text: &mut JobText) -> Result<(Plan, Connections)> {
    let mut draft = Draft::parse(run, text)?;
    draft.checkpoint = None;
    let [(mut file, wasm), (_, other)] = [plugins::flagged(this)?, plugins::flagged(other)?];
    let mut files = plugins::gather(&run.plugins, &draft.job, draft.base)?;
    for (named, _) in
        files.extract_if(.., |(_, it)| [wasm.sha256(), other.sha256()].contains(&it.sha256()))
    {
        file.settings = named.settings;
    }
    files.insert(0, (file, wasm));
    draft.plan(Ok(files), text)
}

fn json(Difference { original, query, outcomes }: &Difference) -> Result<String> {
    let [old, new] = outcomes.map(|outcome| -> Result<String> {
        match outcome {
            None => Ok("[]".to_owned()),
            Some(Outcome::Rejected(reason)) => Ok(format!(r#"{{"rejected":{}}}"#, quoted(reason)?)),
            Some(Outcome::Rows(rows)) => {
                let rows = StructArray::from(rows.clone());
                let rows = (0..rows.len()).map(|row| to_json(&rows, row));
                Ok(format!("[{}]", rows.collect::<Result<Vec<_>>>()?.join(",")))
            }
        }
    });
    let (position, record) =
        (quoted(&original.position)?, quoted(&String::from_utf8_lossy(&original.bytes))?);
    // A bare SELECT has no name worth showing.
    let query = if *query == "(select 1)" {
        String::new()
    } else {
        format!(r#""query":{},"#, quoted(query)?)
    };
    Ok(format!(
        r#"{{"position":{position},"record":{record},{query}"old":{},"new":{}}}"#,
        old?, new?
    ))
}
