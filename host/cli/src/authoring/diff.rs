//! `wasmhost plugin diff`: where two versions of a plugin differ on the same records.

use std::path::Path;

use arrow::array::{Array, StructArray};
use serde_json::to_string as quoted;
use tracing::info;
use wasmhost_connectors::to_json;
use wasmhost_core::Result;
use wasmhost_core::connector::Source;
use wasmhost_core::declaration::Kind;
use wasmhost_runtime::plugins::PluginFile;
use wasmhost_runtime::run::Connections;
use wasmhost_runtime::run::diff::{Comparison, Difference, Outcome};
use wasmhost_sandbox::{Settings, Wasm};
use wasmhost_sql::plan::{FIRST_SELECT, Plan};

use super::arguments::Diff;
use crate::arguments::Run;
use crate::assembly::Draft;
use crate::figures::counted;
use crate::job_text::JobText;
use crate::loader::Loader;
use crate::report::print;
use crate::{plugins, signals};

pub fn diff(arguments: &Diff, text: &mut JobText) -> Result<()> {
    let (control, run) = (signals::listen()?, arguments.as_run());
    let [old, new] = [&arguments.old, &arguments.new];
    let (old_plan, old_connections) = side(&run, old, &[], text)?;
    let (new_plan, new_connections) = side(&run, new, &old_connections.sources, text)?;
    let Comparison { records, differing_records, differing_groups, times } =
        wasmhost_runtime::run::diff::diff(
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

/// The job with `this` version, which takes the place and the settings of any plugin there that has
/// one of its functions. Standard input has one header, so it gets the columns of `other_sources`.
fn side(
    run: &Run,
    this: &Path,
    other_sources: &[Box<dyn Source>],
    text: &mut JobText,
) -> Result<(Plan, Connections)> {
    let mut draft = Draft::parse(run, text)?;
    draft.checkpoint = None;
    let sources = draft.job.declarations.iter_mut().filter(|it| it.kind == Kind::Source);
    for (source, other) in sources.zip(other_sources) {
        if source.abilities.reads_stdin {
            source.columns.get_or_insert_with(|| other.schema());
        }
    }
    let ((mut file, wasm), loader) = (plugins::flagged(this)?, Loader::new(&run.limits));
    let mut files = plugins::gather(&run.plugins, &draft.job, draft.base)?;
    let load = |file: &PluginFile, wasm: &Wasm| loader.load(&file.path, wasm, Settings::default());
    let version = load(&file, &wasm)?;
    let is_replaced = |(file, wasm): &mut (PluginFile, Wasm)| {
        load(file, wasm)
            .is_ok_and(|it| it.functions().iter().any(|it| version.function(&it.name).is_some()))
    };
    for (replaced, _) in files.extract_if(.., is_replaced) {
        file.settings = replaced.settings;
    }
    files.insert(0, (file, wasm));
    draft.connect(Ok(files), text)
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
    let query = if *query == FIRST_SELECT {
        String::new()
    } else {
        format!(r#""query":{},"#, quoted(query)?)
    };
    Ok(format!(
        r#"{{"position":{position},"record":{record},{query}"old":{},"new":{}}}"#,
        old?, new?
    ))
}
