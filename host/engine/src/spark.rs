//! Translates a job for Spark Structured Streaming, with [`Engine::translate`].
//!
//! The Python package runs the result: `python -m wasmhost.job` reads a [`Spec`] as a line of JSON.

use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;
use wasmhost_connectors::{Connectors, check_for_spark, check_mode_for_spark};
use wasmhost_core::connector::Handover;
use wasmhost_core::declaration::{Declaration, Kind, Span};
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_objects::is_url;
use wasmhost_runtime::plugins::Swap;
use wasmhost_runtime::run::OldRows;
use wasmhost_sql::job::{FunctionBody, Job as Script};
pub use wasmhost_sql::not_on_spark;
use wasmhost_sql::{DistinctView, Outline};

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::{Job, Options};
use crate::job_thread::{Deep, on_job_thread};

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
    /// The folder that it is granted.
    files: Option<PathBuf>,
    memory_bytes: u64,
    timeout_seconds: f64,
}

#[derive(Serialize)]
struct Query {
    sql: String,
    distinct: Vec<DistinctView>,
    of_format_1: (String, Vec<DistinctView>),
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
    let refusals = [check_code(&draft.script), check_places(job, &draft.script)].concat();
    // Assembling might wait for the columns of standard input, or build or fetch what is refused anyway.
    let is_hopeless = draft.reads_stdin() || !refusals.is_empty();
    refusals.into_iter().for_each(|diagnostic| diagnostics.push(diagnostic));
    if is_hopeless {
        std::mem::take(&mut diagnostics).finish()?;
    }
    // Assembling would fetch it, as one of the binary's own.
    let remote = draft.checkpoint.take_if(|it| is_url(it));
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
        check_mode_for_spark(&engine.registry, output, &mut diagnostics);
        let sink = diagnostics.check(connectors.hand_over(&output.declaration, &output.schema))?;
        Some(Query {
            sql: it.sql,
            distinct: it.distinct,
            of_format_1: it.of_format_1,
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
        files: file.grants.files.as_ref().map(|folder| folder.path().into()),
        memory_bytes: options.limits.memory.as_u64(),
        timeout_seconds: options.limits.timeout.as_secs_f64(),
    });
    let spec = Spec {
        version: env!("CARGO_PKG_VERSION"),
        name: job.name(),
        master: master.into(),
        checkpoint: remote.or(settings.checkpoint),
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

/// Refuses the job's own functions, and grants of anything but files.
fn check_code(script: &Script) -> Vec<Diagnostic> {
    let functions = script.functions.iter().map(|function| {
        let (language, help) = match function.body {
            FunctionBody::Sql(_) => ("SQL", "write its expression in the query"),
            FunctionBody::Python { .. } => {
                ("Python", "put it in a file, and name that in CREATE PLUGIN")
            }
        };
        let what = format!("`{}`, a CREATE FUNCTION in {language},", function.name);
        not_on_spark(what).at(function.name.span).help(help)
    });
    let grants = script.plugins.iter().flat_map(|plugin| &plugin.grants);
    let hosts = grants.filter(|grant| grant.key.key() == "hosts");
    functions.chain(hosts.map(|it| not_on_spark("a GRANT of hosts").at(it.key.span))).collect()
}

/// Refuses what Spark would have to reach in an object store other than S3.
fn check_places(job: &Job, script: &Script) -> Vec<Diagnostic> {
    let paths = script.declarations.iter().filter_map(|declared| declared.option("path"));
    let in_text = paths.map(|path| (Path::new(&path.value.text), path.value.span));
    let all = in_text.chain(job.options.checkpoint.iter().map(|it| (it.as_path(), Span::empty())));
    let is_s3 = |url: &Path| url.to_string_lossy().to_lowercase().starts_with("s3");
    let others = all.filter(|(path, _)| is_url(path) && !is_s3(path));
    others.map(|(_, span)| not_on_spark("an object store other than S3").at(span)).collect()
}
