//! Takes a job from its text to its plan, and goes on past each error to report them all.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tracing::warn;
use typed_index_collections::{TiSlice, TiVec};
use wasmhost_connectors::{Connectors, idle_timeout, presumed_columns};
use wasmhost_core::connector::{Sink, Table, erase};
use wasmhost_core::declaration::Kind;
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Diagnostics, Error, Result, lock};
use wasmhost_runtime::plugins::{self, Past, PluginFile, Plugins, Swap};
use wasmhost_runtime::release::{Action, Request};
use wasmhost_runtime::run::{Connections, Settings, Start};
use wasmhost_sandbox::{Plugin, Wasm};
use wasmhost_sql::Ends;
use wasmhost_sql::job::Job as Script;
use wasmhost_sql::plan::{Plan, SinkId};
use wasmhost_state::{Place, Snapshot};

use crate::engine::Engine;
use crate::job::{Job, Options};
use crate::loader::Loader;
use crate::testing::Capture;
use crate::{endpoints, python_functions};

/// Each commit to an object store is paid for, so by default they are this far apart.
const REMOTE_TRIGGER: Duration = Duration::from_secs(1);

/// A job on its way from text to plan, with the diagnostics so far. It must stay on a job thread.
pub struct Draft<'a> {
    engine: &'a Engine,
    job: &'a Job,
    pub script: Script,
    pub checkpoint: Option<PathBuf>,
    /// Where that can be read, while the job is being assembled.
    place: Option<Place>,
    /// The rollback or the promotion that it is assembled for.
    pub release: Option<&'a Request>,
    pub start: Start,
    /// It is assembled for a rebuild, and so takes no new records.
    pub is_for_rebuild: bool,
    pub connectors: Connectors,
    /// Present if these take the place of its sinks.
    pub captures: Option<Vec<Capture>>,
    /// What its queries give their sinks, as far as the last attempt at planning got.
    outputs: Option<TiVec<SinkId, Output>>,
    diagnostics: Diagnostics,
}

impl<'a> Draft<'a> {
    pub fn parse(engine: &'a Engine, job: &'a Job) -> Result<Self> {
        Self::parse_in(engine, job, &|name| std::env::var(name).ok())
    }

    /// For a job that will reach no service, and so needs none of the variables that say how.
    pub fn parse_without_services(engine: &'a Engine, job: &'a Job) -> Result<Self> {
        let draft =
            Self::parse_in(engine, job, &|name| Some(std::env::var(name).unwrap_or_default()))?;
        Ok(Self { checkpoint: None, captures: Some(Vec::new()), ..draft })
    }

    fn parse_in(
        engine: &'a Engine,
        job: &'a Job,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let (mut diagnostics, text) =
            (Diagnostics::default(), job.sql.as_deref().unwrap_or_default());
        let mut script =
            Script::parse_with(text, &job.options.parameters, environment, &mut diagnostics)?;
        if let Some(endpoints) = &job.endpoints {
            script.declare_first(endpoints.declarations(&engine.registry)?);
        }
        script.declarations.iter_mut().for_each(|declared| engine.registry.resolve(declared));
        let endpoint = script.declared(Kind::Sink).filter(|sink| job.writes_to_endpoint(sink));
        let is_durable = endpoint.chain(script.written()).any(|sink| sink.abilities.is_durable);
        let default = is_durable.then(|| job.default_checkpoint());
        let checkpoint = job.options.checkpoint.clone().or(default);
        let connectors =
            Connectors::new(&engine.registry, &job.base, &job.name()).printing_to(&engine.output);
        Ok(Self {
            engine,
            job,
            script,
            checkpoint,
            place: None,
            release: None,
            start: if job.options.start_over {
                Start::Over(job.options.old_rows)
            } else {
                Start::Resume
            },
            is_for_rebuild: false,
            connectors,
            captures: None,
            outputs: None,
            diagnostics,
        })
    }

    /// Fails if a statement could not be parsed. For a caller that will not assemble the job.
    pub fn parsed(mut self) -> Result<Self> {
        std::mem::take(&mut self.diagnostics).finish().map(|()| self)
    }

    /// Whether one of its sources is standard input.
    pub fn reads_stdin(&self) -> bool {
        self.script.declared(Kind::Source).any(|source| source.abilities.reads_stdin)
    }

    /// Checks everything that can be checked without changing anything.
    pub fn assemble(&mut self) -> Result<(Plan, Connections, Settings)> {
        let options = &self.job.options;
        let only_stdin = self.reads_stdin() && self.script.declared(Kind::Source).count() == 1;
        let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        self.place = self.checkpoint.as_deref().map(Place::of).transpose()?;
        let is_remote = matches!(self.place, Some(Place::Remote(_)));
        let settings = Settings {
            checkpoint: self.checkpoint.clone(),
            start: self.start.clone(),
            fingerprint: self.job.fingerprint(),
            // A redirected file is all there already, so only its final totals are of interest.
            once: options.once || options.drain || only_stdin && endpoints::stdin_is_a_file(),
            drain: options.drain,
            trigger: options.trigger.or(is_remote.then_some(REMOTE_TRIGGER)),
            max_rejected: options.max_rejected,
            swap: options.swap,
            max_state_bytes: options.max_state_bytes,
            threads: options.threads.unwrap_or(cores),
        };
        if options.swap == Swap::Manual && self.checkpoint.is_none() {
            let diagnostic = Diagnostic::new("--swap manual needs a checkpoint to promote through");
            self.diagnostics.push(diagnostic.help("give the job a --checkpoint"));
        }
        let (plan, connections) = self.connect(self.plugin_files())?;
        Ok((plan, connections, settings))
    }

    /// The plugins that the job names, each with what its file holds now.
    pub fn plugin_files(&self) -> Result<Vec<(PluginFile, Wasm)>> {
        crate::plugins::gather(self.engine, self.job, &self.script.plugins)
    }

    /// The plan with these plugins, and its connections.
    pub fn connect(
        &mut self,
        files: Result<Vec<(PluginFile, Wasm)>>,
    ) -> Result<(Plan, Connections)> {
        let Self { script, connectors, diagnostics, .. } = self;
        let sources = script.declared(Kind::Source).map(|it| connectors.source(it, diagnostics));
        let sources: Vec<_> = sources.collect();
        let tables = script.declared(Kind::Table).map(|it| connectors.table(it, diagnostics));
        let tables: Vec<_> = tables.collect();
        connectors.check_inputs()?;
        // Each write to a plugin's folder would make a new version of it.
        for (file, _) in files.iter().flatten().filter(|(file, _)| file.path.is_dir()) {
            connectors.note_read(&file.path, format!("the build of plugin {}", file.name));
        }
        for (file, _) in files.iter().flatten() {
            if let Some(folder) = &file.grants.files {
                connectors.note_granted(folder.path(), format!("plugin {}", file.name));
            }
        }
        let ends = Ends {
            base: &self.job.base,
            sources: &self.columns(Kind::Source, &sources, |source| source.schema()),
            tables: &self.columns(Kind::Table, &tables, Table::schema),
            is_keyed: |sink| sink.abilities.is_keyed,
            lacks_plugins: false,
            has_only_totals: false,
        };

        let planned = files.and_then(|files| self.start(files, &ends));
        let planned = self.diagnostics.absorb(planned)?;
        if self.outputs.is_none() {
            let without = self.plan(&Ends { lacks_plugins: true, ..ends }, &[]);
            self.diagnostics.absorb(without)?;
        }
        // The last attempt need not be the one that was chosen.
        let outputs =
            planned.as_ref().map(|(plan, _)| plan.outputs.clone()).or(self.outputs.take());
        let sinks = self.sinks(&outputs.unwrap_or_default());
        std::mem::take(&mut self.diagnostics).finish()?;
        let (plan, plugins) = planned.ok_or(Error::Internal("a job has no plan".into()))?;
        let sources = sources.into_iter().flatten().collect();
        let tables = tables.into_iter().flatten().collect();
        let rejected = self.engine.rejected.clone();
        let idle_timeouts = self.script.declared(Kind::Source).map(idle_timeout).collect();
        let unread = self.script.declared(Kind::Source).map(|it| it.unread.clone()).collect();
        let checkpoint = self.place.take();
        Ok((
            plan,
            Connections {
                sources,
                idle_timeouts,
                unread,
                tables,
                sinks,
                rejected,
                plugins,
                checkpoint,
            },
        ))
    }

    fn columns<T>(
        &self,
        kind: Kind,
        made: &[Option<T>],
        of: impl Fn(&T) -> SchemaRef,
    ) -> Vec<Option<SchemaRef>> {
        let pairs = made.iter().zip(self.script.declared(kind));
        pairs
            .map(|(made, declared)| made.as_ref().map(&of).or(presumed_columns(declared)))
            .collect()
    }

    fn start(
        &mut self,
        mut files: Vec<(PluginFile, Wasm)>,
        ends: &Ends,
    ) -> Result<(Plan, Plugins)> {
        files.extend(python_functions::plugin(self.engine, &self.script, &self.job.label)?);
        let Options { force_plugins, start_over, limits, swap, .. } = self.job.options;
        let folder = self.place.as_ref().map(|place| place.folder().to_owned());
        let checkpoint = folder.filter(|_| !force_plugins && !start_over);
        let past = match (&checkpoint, self.release) {
            (None, _) => Past::Ignored,
            (Some(folder), None) if self.is_for_rebuild && swap == Swap::Auto => {
                Past::Outdated(folder)
            }
            (Some(folder), None) => Past::Consulted(folder),
            (Some(folder), Some(Request { action: Action::Rollback, .. })) => Past::Kept(folder),
            (Some(folder), Some(Request { plugin, .. })) => {
                Past::Promoting(folder, plugin.as_ref())
            }
        };
        let load = Loader::new(self.engine, limits).for_job();
        plugins::start(files, &load, past, |plugins| self.plan(ends, plugins))
    }

    fn plan(&mut self, ends: &Ends, plugins: &[Plugin]) -> Result<Plan> {
        let mut diagnostics = Diagnostics::default();
        self.outputs = Some(TiVec::new());
        if let Some(endpoints) = &self.job.endpoints {
            if self.job.sql.is_none() {
                // A source without columns has a diagnostic already, and any query will do.
                let columns = ends.sources.iter().flatten().next();
                let query = endpoints::default_query(&self.script, plugins, columns)?;
                lock(&self.job.default_query).clone_from(&query);
                self.script.statements =
                    Script::parse(&query, &|_| None, &mut diagnostics)?.statements;
            }
            endpoints.redirect(&mut self.script);
        }
        let mut plan = Plan::new(&self.script, ends, plugins, &mut diagnostics)?;
        if let Some(summing) = self.with_only_totals(&plan, ends, plugins)? {
            (plan, diagnostics) = (summing, Diagnostics::default());
        }
        for output in &mut plan.outputs {
            self.engine.registry.resolve(&mut output.declaration);
            // An endpoint has no options with which to choose a format.
            if self.job.writes_to_endpoint(&output.declaration) {
                self.engine.registry.choose_format(output);
            }
        }
        let is_a_look =
            plan.queries.len() == 1 && self.checkpoint.is_none() && self.captures.is_none();
        if !is_a_look && plan.outputs.iter().any(|output| output.limit.is_some()) {
            let problem =
                "LIMIT on a stream ends the job, so it must be the only query, with no checkpoint";
            diagnostics.push(
                Diagnostic::new(problem).help("or keep the top rows with both ORDER BY and LIMIT"),
            );
        }
        self.outputs = Some(plan.outputs.clone());
        diagnostics.finish().map(|()| plan)
    }

    /// The plan for a checkpoint that has the totals of database changes but not their rows, if the
    /// job's is such a one. The rows cannot be had again, since their events have been read.
    fn with_only_totals(
        &self,
        plan: &Plan,
        ends: &Ends,
        plugins: &[Plugin],
    ) -> Result<Option<Plan>> {
        let mut sources = self.script.declared(Kind::Source);
        let has_unkeyed = sources.any(|it| it.is_changelog() && it.primary_key.is_empty());
        let place =
            self.place.as_ref().filter(|_| has_unkeyed && matches!(self.start, Start::Resume));
        // One that cannot be read is refused when the job starts.
        let Some(Ok(Some(stored))) = place.map(|place| Snapshot::find(place.folder())) else {
            return Ok(None);
        };
        let fits = |plan: &Plan| stored.check_layout(&plan.layout(), &[]).is_ok();
        if fits(plan) {
            return Ok(None);
        }
        let mut diagnostics = Diagnostics::default();
        let summing = Plan::new(
            &self.script,
            &Ends { has_only_totals: true, ..*ends },
            plugins,
            &mut diagnostics,
        )?;
        let is_usable = diagnostics.is_empty() && fits(&summing);
        if is_usable {
            warn!(
                "the checkpoint has totals but not the rows of its database, so a repeated event or a \
                 swap can leave them wrong; declare a PRIMARY KEY, and `wasmhost rebuild` its sinks"
            );
        }
        Ok(is_usable.then_some(summing))
    }

    fn sinks(&mut self, outputs: &TiSlice<SinkId, Output>) -> TiVec<SinkId, Box<dyn Sink>> {
        if let Some(captures) = &mut self.captures {
            captures.extend(outputs.iter().map(Capture::new));
            return captures.iter().cloned().map(erase).collect();
        }
        let Self { script, connectors, diagnostics, checkpoint, start, .. } = self;
        let sinks = outputs.iter().filter_map(|output| {
            connectors.set_replaced(start.replaces(&output.declaration.name.key()));
            connectors.sink(output, diagnostics)
        });
        let sinks = sinks.collect();
        for sink in script.declared(Kind::Sink) {
            if outputs.iter().all(|output| output.declaration.name != sink.name) {
                connectors.check_unwritten(sink, diagnostics);
            }
        }
        diagnostics.check(checkpoint.iter().try_for_each(|folder| connectors.check_unread(folder)));
        sinks
    }
}
