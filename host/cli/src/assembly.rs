//! Puts a job together from its file or its flags.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use wasmhost_connectors::{Connectors, STANDARD_INPUT, is_durable, is_keyed};
use wasmhost_engine::job::{Job, Kind};
use wasmhost_engine::plan::{Ends, Plan};
use wasmhost_engine::plugins::{self, PluginFile};
use wasmhost_engine::run::{Connections, Settings};
use wasmhost_engine::{Mistake, Mistakes, Result};
use wasmhost_sandbox::Wasm;

use crate::arguments::Run;
use crate::inline;
use crate::loader::Loader;
use crate::report::JobText;

/// Where checkpoints go by default, beside the job.
const CHECKPOINTS: &str = ".wasmhost";

/// A job that has been parsed, and no more.
pub struct Draft<'a> {
    arguments: &'a Run,
    pub job: Job,
    /// What its paths are relative to.
    pub base: &'a Path,
    connectors: Connectors,
    pub checkpoint: Option<PathBuf>,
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
        let mut job = parse(text)?;
        if arguments.job.is_none() {
            job.declare_first(inline::declarations(arguments));
        }
        let (own_name, default) = match &arguments.job {
            Some(path) => (
                path.file_stem().unwrap_or_default().display().to_string(),
                default_checkpoint(path),
            ),
            None => (inline::name(arguments), Path::new(CHECKPOINTS).join(inline::name(arguments))),
        };
        let needs_one = inline::path(&arguments.to).is_some() || job.written().any(is_durable);
        let checkpoint = arguments.checkpoint.clone().or(needs_one.then_some(default));
        let connectors = Connectors::new(base, arguments.name.as_ref().unwrap_or(&own_name));
        Ok(Self { arguments, job, base, connectors, checkpoint })
    }

    /// Checks everything that can be checked without changing anything.
    pub fn assemble(mut self, text: &mut JobText) -> Result<(Plan, Connections, Settings)> {
        let files = crate::plugins::gather(&self.arguments.plugins, &self.job, self.base);
        let (plan, mut connections) = self.plan(files, text)?;
        let Self { arguments, job, mut connectors, checkpoint, .. } = self;
        let mut mistakes = Mistakes::default();
        connections.sinks = plan
            .outputs
            .iter()
            .filter_map(|output| connectors.sink(output, &mut mistakes))
            .collect();
        mistakes.check(checkpoint.iter().try_for_each(|folder| connectors.check_unread(folder)));
        mistakes.finish()?;

        let only_stdin =
            job.declared(Kind::Source).all(|source| source.connector.key() == STANDARD_INPUT);
        let settings = Settings {
            checkpoint,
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
        Ok((plan, connections, settings))
    }

    /// The plan with these plugins, and all of its connections but the sinks.
    pub fn plan(
        &mut self,
        files: Result<Vec<(PluginFile, Wasm)>>,
        text: &mut JobText,
    ) -> Result<(Plan, Connections)> {
        let Self { arguments, job, connectors, checkpoint, .. } = self;
        let mut mistakes = Mistakes::default();
        let sources: Vec<_> = job
            .declared(Kind::Source)
            .filter_map(|source| connectors.source(source, &mut mistakes))
            .collect();
        let tables: Vec<_> = job
            .declared(Kind::Table)
            .filter_map(|table| connectors.table(table, &mut mistakes))
            .collect();
        mistakes.finish()?;
        let source_columns: Vec<_> = sources.iter().map(|source| source.schema()).collect();
        let table_columns: Vec<_> = tables.iter().map(|table| table.schema()).collect();
        let ends = Ends { sources: &source_columns, tables: &table_columns, is_keyed };

        let is_afresh = arguments.force_plugins || arguments.start_over;
        let history = checkpoint.as_deref().filter(|_| !is_afresh);
        let (mut plan, plugins) =
            plugins::start(files?, &Loader::for_job(&arguments.limits), history, |plugins| {
                if arguments.job.is_none() && arguments.sql.is_none() {
                    text.text = inline::default_query(arguments, plugins, &source_columns[0])?;
                    job.statements = parse(text)?.statements;
                }
                inline::redirect(job, arguments);
                Plan::new(job, &ends, plugins)
            })?;
        plan.outputs.iter_mut().for_each(inline::choose_format);
        Ok((plan, Connections { sources, tables, sinks: Vec::new(), plugins }))
    }
}

fn read(path: &Path) -> Result<JobText, Mistake> {
    let name = path.display().to_string();
    let bytes = std::fs::read(path)
        .map_err(|cause| Mistake::new(format!("cannot read job {name}: {cause}")))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(JobText { name, text: text.into_owned() }),
        _ => Err(Mistake::new(format!("job {name} is not text in UTF-8"))
            .help("save it with that encoding")),
    }
}

fn parse(job: &JobText) -> Result<Job> {
    Job::parse(&job.text, &|name| std::env::var(name).ok())
}
