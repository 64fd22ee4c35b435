//! `--master`: hands a checked job to Spark Structured Streaming, through the Python package.

mod driver;
mod tools;

use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use tracing::info;
use wasmhost_connectors::{Handover, check_for_spark};
use wasmhost_engine::job::Kind;
use wasmhost_engine::plan::{Plan, not_on_spark};
use wasmhost_engine::{Mistakes, Result};

use crate::arguments::{Listening, Run};
use crate::assembly::Draft;
use crate::job_text::JobText;
use crate::report::Exit;
use crate::signals;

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
    let must_wait = |spec: &Spec| !spec.once && spec.sources.iter().any(Handover::lacks_a_file);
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
    let (mut draft, mut mistakes) = (Draft::parse(arguments, text)?, Mistakes::default());
    for (is_given, flag) in [
        (listening.listen.is_some(), "--listen"),
        (arguments.max_rejected.is_some(), "--max-rejected"),
        (arguments.max_state != Run::MOST_STATE, "--max-state"),
    ] {
        mistakes.check(if is_given { Err(not_on_spark(flag)) } else { Ok(()) });
    }
    draft.job.declarations.iter().for_each(|declared| check_for_spark(declared, &mut mistakes));
    // To learn the columns of standard input, assembling might wait for it.
    if draft.reads_stdin() {
        std::mem::take(&mut mistakes).finish()?;
    }
    let (plan, connections, settings) = draft.assemble(text)?;

    let (job, base) = (&draft.job, draft.base);
    let mut inputs = |kind, schemas: Vec<_>| {
        let made = job.declared(kind).zip(schemas);
        let made = made.map(|(declared, schema): (_, std::sync::Arc<_>)| {
            Handover::input(declared, &schema, base)
        });
        Vec::from_iter(made.filter_map(|handover| mistakes.check(handover)))
    };
    let sources = inputs(Kind::Source, connections.sources.iter().map(|it| it.schema()).collect());
    let tables = inputs(Kind::Table, connections.tables.iter().map(|it| it.schema()).collect());
    let queries = plan.translate(job, &mut mistakes).into_iter().filter_map(|it| {
        let output = &plan.outputs[it.output];
        let sink = mistakes.check(Handover::output(output, base))?;
        Some(Query {
            sql: it.sql,
            sink,
            mode: output.mode.to_string(),
            sources: it.sources,
            state: it.state,
        })
    });
    let queries = queries.collect();
    mistakes.finish()?;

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
