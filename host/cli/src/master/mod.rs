//! `--master`: hands a checked job to Spark Structured Streaming, through the Python package.

mod driver;
mod tools;

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use tracing::info;
use wasmhost_connectors::{check_for_spark, local_path};
use wasmhost_core::connector::Handover;
use wasmhost_core::declaration::{Kind, Span};
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sql::job::FunctionBody;
use wasmhost_sql::not_on_spark;
use wasmhost_sql::plan::Plan;

use crate::arguments::{Listening, Run};
use crate::assembly::Draft;
use crate::job_text::JobText;
use crate::report::Exit;
use crate::{signals, sources};

/// A job as `wasmhost/job/spec.py` reads it. It holds secrets, so it travels through a pipe.
#[derive(Serialize)]
pub struct Spec {
    version: &'static str,
    name: String,
    master: String,
    checkpoint: Option<PathBuf>,
    once: bool,
    start_over: bool,
    trigger_ms: Option<u128>,
    cores: Option<usize>,
    plugins: Vec<Plugin>,
    sources: Vec<Handover>,
    tables: Vec<Handover>,
    queries: Vec<Query>,
}

#[derive(Serialize)]
struct Plugin {
    name: String,
    wasm_base64: String,
    settings: Vec<(String, String)>,
    memory_bytes: u64,
    timeout_seconds: f64,
}

#[derive(Serialize)]
struct Query {
    sql: String,
    sink: Handover,
    mode: String,
    sources: Vec<usize>,
    state: Option<String>,
}

pub fn run(arguments: &Run, listening: &Listening, text: &mut JobText) -> Result<Exit> {
    let control = signals::listen()?;
    let (_, mut spec) = prepare(arguments, listening, text)?;
    let python = tools::python()?;
    let must_wait = |spec: &Spec| !spec.once && spec.sources.iter().any(|it| it.lacks_a_file);
    if must_wait(&spec) {
        info!("waiting for a first file of CSV, to learn its header");
    }
    while must_wait(&spec) {
        control.pause(Duration::from_secs(1));
        if control.is_stopping() {
            return Ok(Exit::Done);
        }
        (_, spec) = prepare(arguments, listening, text)?;
    }
    driver::run(&python, &spec, &control)
}

/// Checks the job as any other, and then refuses all that Spark cannot do in the same way.
pub fn prepare(arguments: &Run, listening: &Listening, text: &mut JobText) -> Result<(Plan, Spec)> {
    let (mut draft, mut diagnostics) = (Draft::parse(arguments, text)?, Diagnostics::default());
    for (is_given, flag) in [
        (listening.listen.is_some(), "--listen"),
        (arguments.max_rejected.is_some(), "--max-rejected"),
        (arguments.max_state != Run::MAX_STATE, "--max-state"),
    ] {
        diagnostics.check(if is_given { Err(not_on_spark(flag)) } else { Ok(()) });
    }
    draft
        .job
        .declarations
        .iter()
        .for_each(|declared| check_for_spark(&draft.registry, declared, &mut diagnostics));
    let refusals = check_code(arguments, &draft);
    // Assembling might wait for the columns of standard input, or build what is refused anyway.
    let is_hopeless = draft.reads_stdin() || !refusals.is_empty();
    refusals.into_iter().for_each(|diagnostic| diagnostics.push(diagnostic));
    if is_hopeless {
        std::mem::take(&mut diagnostics).finish()?;
    }
    let (plan, connections, settings) = draft.assemble(text)?;

    let (job, connectors) = (&draft.job, &mut draft.connectors);
    let mut inputs = |kind, schemas: Vec<_>| {
        let made = job.declared(kind).zip(schemas);
        let made = made.map(|(declared, schema): (_, std::sync::Arc<_>)| {
            connectors.hand_over(declared, &schema)
        });
        Vec::from_iter(made.filter_map(|handover| diagnostics.check(handover)))
    };
    let sources = inputs(Kind::Source, connections.sources.iter().map(|it| it.schema()).collect());
    let tables = inputs(Kind::Table, connections.tables.iter().map(|it| it.schema()).collect());
    let queries = plan.translate(job, &mut diagnostics).into_iter().filter_map(|it| {
        let output = &plan.outputs[it.output];
        let sink = diagnostics.check(connectors.hand_over(&output.declaration, &output.schema))?;
        Some(Query {
            sql: it.sql,
            sink,
            mode: output.mode.to_string(),
            sources: it.sources,
            state: it.state,
        })
    });
    let queries = queries.collect();
    diagnostics.finish()?;

    let plugins = connections.plugins.running().map(|(file, wasm)| Plugin {
        name: file.name.clone(),
        wasm_base64: BASE64_STANDARD.encode(wasm.bytes()),
        settings: file.settings.reveal().to_vec(),
        memory_bytes: arguments.limits.plugin_memory.as_u64(),
        timeout_seconds: arguments.limits.plugin_timeout.as_secs_f64(),
    });
    let spec = Spec {
        version: env!("CARGO_PKG_VERSION"),
        name: draft.name.clone(),
        master: arguments.master.clone().unwrap_or_default(),
        checkpoint: settings.checkpoint,
        once: settings.once,
        start_over: settings.start_over,
        trigger_ms: settings.trigger.map(|time| time.as_millis()),
        cores: arguments.threads.map(usize::from),
        plugins: plugins.collect(),
        sources,
        tables,
        queries,
    };
    Ok((plan, spec))
}

/// Refuses the job's own functions, and the plugins that would have to be built.
fn check_code(arguments: &Run, Draft { job, base, .. }: &Draft) -> Vec<Diagnostic> {
    let functions = job.functions.iter().map(|function| {
        let (language, help) = match function.body {
            FunctionBody::Sql(_) => ("SQL", "write its expression in the query"),
            FunctionBody::Python { .. } => ("Python", "make it a plugin, and name its .wasm file"),
        };
        let what = format!("`{}`, a CREATE FUNCTION in {language},", function.name);
        not_on_spark(what).at(function.name.span).help(help)
    });
    let flagged = arguments.plugins.iter().map(|path| (path.clone(), Span::empty()));
    let declared = job.plugins.iter().filter_map(|plugin| {
        let path = local_path(Path::new(""), &plugin.file.text).ok()?;
        Some((base.join(path), plugin.file.span))
    });
    let built = flagged.chain(declared).filter(|(path, _)| sources::open(path).is_some());
    let built = built.map(|(path, span)| {
        let what = format!("{}, a plugin that is built from source,", path.display());
        not_on_spark(what).at(span).help("run `wasmhost plugin build`, and name the .wasm file")
    });
    functions.chain(built).collect()
}
