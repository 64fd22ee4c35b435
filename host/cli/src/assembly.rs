//! Puts a job together from its file or its flags, and goes on past mistakes to find them all.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use wasmhost_connectors::{Connectors, Registry, presumed_columns};
use wasmhost_core::connector::{Sink, Table};
use wasmhost_core::declaration::Kind;
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Diagnostics, Error, Result};
use wasmhost_runtime::plugins::{self, PluginFile, Plugins};
use wasmhost_runtime::run::{Connections, Settings};
use wasmhost_sandbox::{Plugin, Wasm};
use wasmhost_sql::Ends;
use wasmhost_sql::job::Job;
use wasmhost_sql::plan::Plan;

use crate::arguments::Run;
use crate::job_text::JobText;
use crate::loader::Loader;
use crate::{inline, python_functions};

/// Where checkpoints go by default, beside the job.
const CHECKPOINTS: &str = ".wasmhost";

/// Each byte may be a token, which takes about a hundred.
const MAX_JOB_BYTES: usize = 4 << 20;

/// A job on its way from text to plan, with the mistakes that have been found so far.
pub struct Draft<'a> {
    arguments: &'a Run,
    pub job: Job,
    /// What its paths are relative to.
    pub base: &'a Path,
    /// What Kafka and the status page call it.
    pub name: String,
    pub checkpoint: Option<PathBuf>,
    pub registry: Registry,
    pub connectors: Connectors,
    /// What its queries give their sinks, as far as the last attempt at planning got.
    outputs: Option<Vec<Output>>,
    diagnostics: Diagnostics,
}

/// The checkpoint that a job file has by default.
pub fn default_checkpoint(job: &Path) -> PathBuf {
    job.with_file_name(CHECKPOINTS).join(job.file_stem().unwrap_or_default())
}

impl<'a> Draft<'a> {
    /// Fills in `text`, which mistakes point into.
    pub fn parse(arguments: &'a Run, text: &mut JobText) -> Result<Self> {
        *text = match &arguments.job {
            Some(path) => read(path)?,
            None => {
                JobText { name: "--sql".into(), text: arguments.sql.clone().unwrap_or_default() }
            }
        };
        let base = arguments.job.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let mut diagnostics = Diagnostics::default();
        let mut job = parse(text, &mut diagnostics)?;
        let registry = Registry::default();
        if arguments.job.is_none() {
            job.declare_first(inline::declarations(arguments, &registry)?);
        }
        job.declarations.iter_mut().for_each(|declared| registry.resolve(declared));
        let (own_name, default) = match &arguments.job {
            Some(path) => (
                path.file_stem().unwrap_or_default().display().to_string(),
                default_checkpoint(path),
            ),
            None => (inline::name(arguments), Path::new(CHECKPOINTS).join(inline::name(arguments))),
        };
        let needs_one = inline::has_durable_sink(&job, arguments)
            || job.written().any(|sink| sink.abilities.is_durable);
        let checkpoint = arguments.checkpoint.clone().or(needs_one.then_some(default));
        let name = arguments.name.clone().unwrap_or(own_name);
        let connectors = Connectors::new(&registry, base, &name);
        Ok(Self {
            arguments,
            job,
            base,
            name,
            checkpoint,
            registry,
            connectors,
            outputs: None,
            diagnostics,
        })
    }

    /// Fails if a statement could not be parsed. For those who may never assemble it.
    pub fn parsed(mut self) -> Result<Self> {
        std::mem::take(&mut self.diagnostics).finish().map(|()| self)
    }

    /// Whether one of its sources is standard input.
    pub fn reads_stdin(&self) -> bool {
        self.job.declared(Kind::Source).any(|source| source.abilities.reads_stdin)
    }

    /// Checks everything that can be checked without changing anything.
    pub fn assemble(&mut self, text: &mut JobText) -> Result<(Plan, Connections, Settings)> {
        let arguments = self.arguments;
        let only_stdin = self.reads_stdin() && self.job.declared(Kind::Source).count() == 1;
        let settings = Settings {
            checkpoint: self.checkpoint.clone(),
            start_over: arguments.start_over,
            // A redirected file is all there already, so only its final totals are of interest.
            once: arguments.once || only_stdin && inline::stdin_is_a_file(),
            trigger: arguments.trigger,
            max_rejected: arguments.max_rejected,
            max_state_bytes: arguments.max_state.as_u64() as usize,
            threads: arguments
                .threads
                .or(std::thread::available_parallelism().ok())
                .unwrap_or(NonZeroUsize::MIN),
        };
        let files = crate::plugins::gather(&arguments.plugins, &self.job, self.base);
        let (plan, connections) = self.connect(files, text)?;
        Ok((plan, connections, settings))
    }

    /// The plan with these plugins, and its connections.
    pub fn connect(
        &mut self,
        files: Result<Vec<(PluginFile, Wasm)>>,
        text: &mut JobText,
    ) -> Result<(Plan, Connections)> {
        let Self { job, connectors, diagnostics, .. } = self;
        let sources = job.declared(Kind::Source).map(|it| connectors.source(it, diagnostics));
        let sources: Vec<_> = sources.collect();
        let tables = job.declared(Kind::Table).map(|it| connectors.table(it, diagnostics));
        let tables: Vec<_> = tables.collect();
        // Each write to a plugin's folder would make a new version of it.
        for (file, _) in files.iter().flatten().filter(|(file, _)| file.path.is_dir()) {
            connectors.note_read(&file.path, format!("the build of plugin {}", file.name));
        }
        let ends = Ends {
            sources: &self.columns(Kind::Source, &sources, |source| source.schema()),
            tables: &self.columns(Kind::Table, &tables, Table::schema),
            is_keyed: |sink| sink.abilities.is_keyed,
            lacks_plugins: false,
        };

        let planned = files.and_then(|files| self.start(files, &ends, text));
        let planned = self.diagnostics.absorb(planned)?;
        if self.outputs.is_none() {
            let without = self.plan(&Ends { lacks_plugins: true, ..ends }, &[], text);
            self.diagnostics.absorb(without)?;
        }
        // The last attempt need not be the one that was chosen.
        let outputs =
            planned.as_ref().map(|(plan, _)| plan.outputs.clone()).or(self.outputs.take());
        let sinks = self.sinks(&outputs.unwrap_or_default());
        std::mem::take(&mut self.diagnostics).finish()?;
        let (plan, plugins) = planned.ok_or(Error::Internal("a job has no plan".into()))?;
        let (sources, tables) = (sources.into_iter().flatten(), tables.into_iter().flatten());
        Ok((
            plan,
            Connections { sources: sources.collect(), tables: tables.collect(), sinks, plugins },
        ))
    }

    fn columns<T>(
        &self,
        kind: Kind,
        made: &[Option<T>],
        of: impl Fn(&T) -> SchemaRef,
    ) -> Vec<Option<SchemaRef>> {
        let pairs = made.iter().zip(self.job.declared(kind));
        pairs
            .map(|(made, declared)| made.as_ref().map(&of).or(presumed_columns(declared)))
            .collect()
    }

    fn start(
        &mut self,
        mut files: Vec<(PluginFile, Wasm)>,
        ends: &Ends,
        text: &mut JobText,
    ) -> Result<(Plan, Plugins)> {
        files.extend(python_functions::plugin(&self.job, &text.name)?);
        let Run { force_plugins, start_over, limits, .. } = self.arguments;
        let history = self.checkpoint.clone().filter(|_| !force_plugins && !start_over);
        let plan = |plugins: &[Plugin]| self.plan(ends, plugins, text);
        plugins::start(files, &Loader::for_job(limits), history.as_deref(), plan)
    }

    fn plan(&mut self, ends: &Ends, plugins: &[Plugin], text: &mut JobText) -> Result<Plan> {
        let (arguments, mut diagnostics) = (self.arguments, Diagnostics::default());
        self.outputs = Some(Vec::new());
        if arguments.job.is_none() && arguments.sql.is_none() {
            // A source without columns is a mistake already, and any query will do.
            let columns = ends.sources.iter().flatten().next();
            text.text = inline::default_query(&self.job, plugins, columns)?;
            self.job.statements = parse(text, &mut diagnostics)?.statements;
        }
        inline::redirect(&mut self.job, arguments);
        let mut plan = Plan::new(&self.job, ends, plugins, &mut diagnostics)?;
        plan.outputs.iter_mut().for_each(|output| self.registry.resolve(&mut output.declaration));
        inline::choose_format(&mut plan.outputs, arguments, &self.registry);
        self.outputs = Some(plan.outputs.clone());
        diagnostics.finish().map(|()| plan)
    }

    fn sinks(&mut self, outputs: &[Output]) -> Vec<Box<dyn Sink>> {
        let Self { job, connectors, diagnostics, checkpoint, .. } = self;
        let sinks = outputs.iter().filter_map(|it| connectors.sink(it, diagnostics)).collect();
        for sink in job.declared(Kind::Sink) {
            if outputs.iter().all(|output| output.declaration.name != sink.name) {
                connectors.check_unwritten(sink, diagnostics);
            }
        }
        diagnostics.check(checkpoint.iter().try_for_each(|folder| connectors.check_unread(folder)));
        sinks
    }
}

fn read(path: &Path) -> Result<JobText, Diagnostic> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_JOB_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Diagnostic::new(format!("cannot read job {name}: {cause}")))?;
    if bytes.len() > MAX_JOB_BYTES {
        let limit = MAX_JOB_BYTES >> 20;
        return Err(Diagnostic::new(format!("job {name} is over the limit of {limit} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(JobText { name, text: text.into_owned() }),
        _ => Err(Diagnostic::new(format!("job {name} is not text in UTF-8"))
            .help("save it with that encoding")),
    }
}

fn parse(job: &JobText, diagnostics: &mut Diagnostics) -> Result<Job> {
    Job::parse(&job.text, &|name| std::env::var(name).ok(), diagnostics)
}
