//! Translates a job for Spark Structured Streaming, with [`Engine::translate`].
//!
//! The Python package runs the result: `python -m wasmhost.job` reads a [`Spec`] as a line of JSON.

use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;
use wasmhost_connectors::{Connectors, check_for_spark, local_path};
use wasmhost_core::connector::Handover;
use wasmhost_core::declaration::{Declaration, Kind, Span};
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sql::Outline;
use wasmhost_sql::job::{FunctionBody, Job as Script};
pub use wasmhost_sql::not_on_spark;

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::{Job, Options};
use crate::job_thread::{Deep, on_job_thread};
use wasmhost_objects::is_url;
use wasmhost_runtime::plugins::Swap;
use wasmhost_runtime::run::OldRows;

/// A job that Spark can run.
pub struct Translated {
    /// The plan of each query, in words.
    pub outline: Vec<Outline>,
    /// What to give the Python package.
    pub spec: Spec,
    /// The sources of CSV that must have a file before the job starts, with their columns.
    awaited: Deep<Vec<(Declaration, SchemaRef)>>,
    connectors: Connectors,
}

/// A job as `wasmhost/job/spec.py` reads it. It holds secrets, so it should travel through a pipe.
#[derive(Serialize)]
pub struct Spec {
    version: &'static str,
    name: String,
    master: String,
    /// The folder of its checkpoint.
    pub checkpoint: Option<PathBuf>,
    once: bool,
    start_over: bool,
    /// It may do so although an output has rows.
    appends: bool,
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

impl Engine {
    /// Checks `job` as any other, and then refuses all that Spark at `master` cannot do in the same
    /// way. The caller's own `refusals` are reported along with those.
    pub fn translate(&self, job: &Job, master: &str, refusals: Diagnostics) -> Result<Translated> {
        on_job_thread(|| translate(self, job, master, refusals))
    }
}

impl Translated {
    /// Whether the job must be translated again before it starts, since a source of CSV had no file
    /// to show its header.
    pub fn lacks_a_header(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// Looks again, and says whether such a source has no file even now.
    pub fn still_lacks_a_header(&mut self) -> bool {
        self.awaited.iter().any(|(source, columns)| {
            self.connectors.hand_over(source, columns).is_ok_and(|it| it.lacks_a_file)
        })
    }
}

fn translate(
    engine: &Engine,
    job: &Job,
    master: &str,
    mut diagnostics: Diagnostics,
) -> Result<Translated> {
    let options = &job.options;
    let mut draft = Draft::parse(engine, job)?;
    if options.drain {
        diagnostics.push(not_on_spark("--drain"));
    }
    if options.start_over && options.old_rows == OldRows::Replace {
        diagnostics.push(not_on_spark("--start-over=replace"));
    }
    if options.swap == Swap::Manual {
        diagnostics.push(not_on_spark("--swap manual"));
    }
    if options.max_rejected.is_some() {
        diagnostics.push(not_on_spark("--max-rejected"));
    }
    if options.max_state_bytes != Options::default().max_state_bytes {
        diagnostics.push(not_on_spark("--max-state"));
    }
    for declared in &draft.script.declarations {
        check_for_spark(&engine.registry, declared, &mut diagnostics);
    }
    let refusals =
        [check_code(engine, job, &draft.script), check_places(job, &draft.script)].concat();
    // Assembling might wait for the columns of standard input, or build or fetch what is refused anyway.
    let is_hopeless = draft.reads_stdin() || !refusals.is_empty();
    refusals.into_iter().for_each(|diagnostic| diagnostics.push(diagnostic));
    if is_hopeless {
        std::mem::take(&mut diagnostics).finish()?;
    }
    let (plan, connections, settings) = draft.assemble()?;

    if plan.outputs.iter().any(|output| output.limit.is_some()) {
        diagnostics.push(not_on_spark("LIMIT on a stream"));
    }

    let Draft { script, mut connectors, .. } = draft;
    let mut awaited = Vec::new();
    let mut inputs = |kind, schemas: Vec<SchemaRef>| {
        let inputs = script.declared(kind).zip(schemas).filter_map(|(declared, columns)| {
            let input = diagnostics.check(connectors.hand_over(declared, &columns))?;
            if kind == Kind::Source && !settings.once && input.lacks_a_file {
                awaited.push((declared.clone(), columns));
            }
            Some(input)
        });
        Vec::from_iter(inputs)
    };
    let sources = inputs(Kind::Source, connections.sources.iter().map(|it| it.schema()).collect());
    let tables = inputs(Kind::Table, connections.tables.iter().map(|it| it.schema()).collect());
    let queries = plan.translate(&script, &mut diagnostics).into_iter().filter_map(|it| {
        let output = &plan.outputs[it.sink];
        let sink = diagnostics.check(connectors.hand_over(&output.declaration, &output.schema))?;
        Some(Query {
            sql: it.sql,
            sink,
            mode: output.mode.to_string(),
            sources: it.sources.into_iter().map(usize::from).collect(),
            state: it.state,
        })
    });
    let queries = queries.collect();
    diagnostics.finish()?;

    let plugins = connections.plugins.running().map(|(file, wasm)| Plugin {
        name: file.name.clone(),
        wasm_base64: BASE64_STANDARD.encode(wasm.bytes()),
        settings: file.settings.reveal().to_vec(),
        memory_bytes: options.limits.memory.as_u64(),
        timeout_seconds: options.limits.timeout.as_secs_f64(),
    });
    let spec = Spec {
        version: env!("CARGO_PKG_VERSION"),
        name: job.name(),
        master: master.into(),
        checkpoint: settings.checkpoint,
        once: settings.once,
        start_over: options.start_over,
        appends: options.old_rows == OldRows::Append,
        trigger_ms: settings.trigger.map(|time| time.as_millis()),
        cores: options.threads.map(usize::from),
        plugins: plugins.collect(),
        sources,
        tables,
        queries,
    };
    Ok(Translated { outline: plan.outline(), spec, awaited: Deep::new(awaited), connectors })
}

/// Refuses the job's own functions, grants, and the plugins that would have to be built.
fn check_code(engine: &Engine, job: &Job, script: &Script) -> Vec<Diagnostic> {
    let functions = script.functions.iter().map(|function| {
        let (language, help) = match function.body {
            FunctionBody::Sql(_) => ("SQL", "write its expression in the query"),
            FunctionBody::Python { .. } => ("Python", "make it a plugin, and name its .wasm file"),
        };
        let what = format!("`{}`, a CREATE FUNCTION in {language},", function.name);
        not_on_spark(what).at(function.name.span).help(help)
    });
    let undeclared = job.options.plugins.iter().map(|path| (path.clone(), Span::empty()));
    let declared = script.plugins.iter().filter_map(|plugin| {
        let path = local_path(Path::new(""), &plugin.file.text).ok()?;
        Some((job.base.join(path), plugin.file.span))
    });
    let is_source = |path: &Path| engine.toolchains.iter().any(|it| it.open(path).is_some());
    let built = undeclared.chain(declared).filter(|(path, _)| is_source(path));
    let built = built.map(|(path, span)| {
        let what = format!("{}, a plugin that is built from source,", path.display());
        not_on_spark(what).at(span).help("run `wasmhost plugin build`, and name the .wasm file")
    });
    let grants = script.plugins.iter().filter_map(|plugin| plugin.grants.first());
    let grants = grants.map(|grant| not_on_spark("GRANT").at(grant.key.span));
    functions.chain(built).chain(grants).collect()
}

/// Refuses whatever is in an object store.
fn check_places(job: &Job, script: &Script) -> Vec<Diagnostic> {
    let paths = script.declarations.iter().filter_map(|declared| declared.option("path"));
    let in_text = paths.map(|path| &path.value).chain(script.plugins.iter().map(|it| &it.file));
    let in_text = in_text.map(|name| (Path::new(&name.text), name.span));
    let flags = job.options.checkpoint.iter().chain(&job.options.plugins);
    let all = in_text.chain(flags.map(|path| (path.as_path(), Span::empty())));
    let remote = all.filter(|(path, _)| is_url(path));
    remote.map(|(_, span)| not_on_spark("an object store").at(span)).collect()
}
