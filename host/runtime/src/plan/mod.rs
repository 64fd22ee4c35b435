//! From a parsed job to what the workers run. Whatever cannot be run is refused here.
//!
//! A `query` is walked from its FROM clause outwards, and each clause adds steps to a `flow`.
//! Expressions are bound on the way, by `bind` and `call`: `names` resolves columns and
//! `catalog` the rest, `routine` spells out the job's own functions, and
//! every operator, cast and function is looked up in [`wasmhost_functions`]. So
//! what is not defined there is refused. At the end the flow drops the steps that no column needs.
//!
//! `translation` turns a query that has been planned into SQL for Spark itself.

mod aggregation;
mod bind;
mod budget;
mod call;
mod catalog;
mod changes;
mod flow;
mod from;
mod join;
mod label;
mod lambda;
mod later;
mod names;
mod notes;
mod outline;
mod output;
mod plugin_function;
mod query;
mod routine;
mod scope;
mod select;
mod stateful;
mod stream_join;
mod time;
mod translation;
mod variants;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use sha2::{Digest, Sha256};
use sqlparser::ast::{ObjectName, ObjectNamePart, Spanned};
use wasmhost_core::declaration::{Declaration, Kind, Location, Name, OutputMode};
use wasmhost_core::output::{GROUP_KEY, Output};
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sandbox::Plugin;
use wasmhost_sql::job::{Job, Statement, Target};

use self::catalog::Catalog;
use self::flow::Flow;
pub(crate) use self::flow::Origin;
use self::notes::Notes;
pub use self::outline::{Outline, Way};
use self::output::{find_sink, mode_of, written};
pub(crate) use self::plugin_function::PluginFunction;
use self::query::Planner;
pub use self::translation::{Translation, not_on_spark, type_name};
use crate::operators::aggregate::Aggregate;
use crate::operators::lookup::TableSide;
use crate::operators::pipeline::Pipeline;
use crate::operators::stream_join::StreamJoin;

type Planned<T = Flow> = Result<T, Diagnostic>;

/// What rejected records call the first bare `SELECT`.
pub const FIRST_SELECT: &str = "(select 1)";

/// What stands for the sink of any bare `SELECT`.
const BARE: &str = "(select)";

/// What planning must know of a job's connectors.
#[derive(Debug)]
pub struct Ends<'a> {
    /// The columns of each source, in the order of their declarations, if they are known.
    pub sources: &'a [Option<SchemaRef>],
    /// The same for tables.
    pub tables: &'a [Option<SchemaRef>],
    /// Whether a sink's readers take each row to replace the last one with its key.
    pub is_keyed: fn(&Declaration) -> bool,
    /// The plugins cannot be loaded, so an unknown function may be one of theirs.
    pub lacks_plugins: bool,
}

/// A job that has been checked and can be run.
pub struct Plan {
    /// The functions of plugins that the job calls.
    pub(crate) uses: Vec<PluginFunction>,
    /// The names of the sources and of the tables, in the order of their declarations.
    pub(crate) sources: Vec<Name>,
    pub(crate) tables: Vec<Name>,
    pub(crate) lookups: Vec<TableSide>,
    pub(crate) queries: Vec<Query>,
    /// The sinks that are written to.
    pub outputs: Vec<Output>,
}

/// One `INSERT` or bare `SELECT`.
pub(crate) struct Query {
    /// The name of its sink. All bare SELECTs have the same.
    pub sink: String,
    /// Tells it from the other queries of that sink.
    pub text_hash: String,
    pub inputs: Vec<Input>,
    /// Several only in a union of aggregates.
    pub groupings: Vec<Grouping>,
    /// Its joins of streams, each before those that it feeds.
    pub joins: Vec<Arc<StreamJoin>>,
    /// Its watermark is the earliest of theirs.
    pub timers: Vec<WatermarkSpec>,
    /// The fingerprints of the states that the watermark lets it forget.
    pub expiring: Vec<String>,
    /// What the checkpoint knows its groups and states by, if it keeps any.
    pub state: Option<String>,
    pub output: usize,
    notes: Notes,
}

/// A `WATERMARK`, for the records of one source.
pub(crate) struct WatermarkSpec {
    /// Its source or view, and its column.
    pub name: String,
    /// The number of the step that sees its times.
    pub clock: usize,
    pub source: usize,
    /// In microseconds.
    pub delay: i64,
    /// Some step forgets by it.
    is_used: bool,
}

/// The way from records to the rows of the sink, or of an aggregate.
pub(crate) struct Input {
    pub origin: Origin,
    pub pipeline: Pipeline,
    /// The place of that aggregate among the query's.
    pub aggregate: Option<usize>,
}

pub(crate) struct Grouping {
    pub aggregate: Aggregate,
    /// From groups to the rows of the sink.
    pub pipeline: Pipeline,
}

impl Query {
    /// What rejected records call it, if it has this number among the queries of its sink.
    pub fn name(&self, number: usize) -> String {
        match (self.sink.as_str(), number) {
            (BARE, _) => format!("(select {number})"),
            (sink, 1) => sink.into(),
            (sink, _) => format!("{sink}#{number}"),
        }
    }

    /// Empty if it keeps nothing.
    pub fn state_name(&self) -> &str {
        self.state.as_deref().unwrap_or_default()
    }

    /// The sources that it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| match input.origin {
            Origin::Source(source) => Some(source),
            _ => None,
        })
    }

    pub fn reads(&self, source: usize) -> bool {
        self.sources().any(|read| read == source)
    }

    /// The source under which a rejected row counts, since that belongs to no one record.
    pub fn first_source(&self) -> usize {
        self.sources().next().unwrap_or_default()
    }
}

impl Plan {
    /// Plans `job`. If it notes `diagnostics`, the plan lacks those queries and must not be run.
    pub fn new(
        job: &Job,
        ends: &Ends,
        plugins: &[Plugin],
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        check_names(job, diagnostics);
        let names = |kind| job.declared(kind).map(|declared| declared.name.clone()).collect();
        let mut plan = Self {
            uses: Vec::new(),
            sources: names(Kind::Source),
            tables: names(Kind::Table),
            lookups: Vec::new(),
            queries: Vec::new(),
            outputs: Vec::new(),
        };
        let mut catalog = Catalog::new(job, ends, plugins)?;
        routine::define_all(&mut catalog, diagnostics);
        for statement in &job.statements {
            if catalog.budget.is_spent() {
                break;
            }
            let added = plan.add(job, ends, statement, &mut catalog);
            catalog.report(added, statement.span, diagnostics);
        }
        if job.statements.iter().all(|it| matches!(it.target, Target::View(..))) {
            let diagnostic = Diagnostic::new("the job has no query").echo_if(!job.is_whole());
            diagnostics.push(diagnostic.help("add an INSERT INTO a sink, or a bare SELECT"));
        }
        plan.uses = catalog.uses.into_inner().into_values().collect();
        plan.name_states();
        Ok(plan)
    }

    /// A query's state is known by its sink, so that its query may be edited. Where a sink has
    /// several, only their text can tell them apart: their order might change.
    fn name_states(&mut self) {
        let mut names: Vec<&mut String> =
            self.queries.iter_mut().filter_map(|query| query.state.as_mut()).collect();
        let written: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        let sink =
            |name: &str| name.rsplit_once('#').map_or(String::new(), |(sink, _)| sink.to_owned());
        for (at, name) in names.iter_mut().enumerate() {
            let twins = written[..at].iter().filter(|earlier| earlier == name).count();
            if written.iter().filter(|other| sink(other) == sink(name)).count() == 1 {
                **name = sink(name);
            } else {
                name.push_str(&"'".repeat(twins));
            }
        }
    }

    fn add<'a>(
        &mut self,
        job: &Job,
        ends: &Ends,
        statement: &'a Statement,
        catalog: &mut Catalog<'a>,
    ) -> Planned<()> {
        let declaration = match &statement.target {
            Target::View(name, watermark) => {
                // It may never be used, and its mistakes are to be told even so.
                let lookups = &mut Vec::new();
                let mut planner = Planner::new(catalog, lookups, false);
                let planned = catalog.budget.lend(|| {
                    let mut flow = planner.query(&statement.query, false)?;
                    watermark.iter().try_for_each(|it| planner.watermark(&mut flow, name, it))
                });
                catalog.add_view(name, &statement.query, watermark.as_deref());
                return planned;
            }
            Target::Sink(name) => find_sink(job, name)?.clone(),
            Target::StandardOutput => self.standard_output(),
        };
        let is_complete = declaration.mode == Some(OutputMode::Complete);
        let mut planner = Planner::new(catalog, &mut self.lookups, is_complete);
        let mut flow = planner.query(&statement.query, is_complete)?;
        if planner.weight(&flow).is_some() {
            return Err(changes::uncorrectable("a row that has been written"));
        }
        let Planner {
            mut inputs,
            aggregates,
            needs_table,
            joins,
            mut timers,
            mut expiring,
            mut notes,
            routines,
            ..
        } = planner;
        timers.retain(|timer| timer.is_used);
        expiring
            .extend(joins.iter().flat_map(|join| &join.sides).map(|side| side.fingerprint.clone()));

        let is_keyed = (ends.is_keyed)(&declaration);
        let mode = mode_of(&declaration, &aggregates, is_keyed)?;
        if let Some(clause) = needs_table.filter(|_| mode != OutputMode::Complete) {
            let diagnostic = Diagnostic::new(format!("{clause} needs a complete table"));
            return Err(diagnostic.help(format!("set outputMode to 'complete' for {declaration}")));
        }
        let mut columns = written(std::mem::take(&mut flow.columns))?;
        if is_keyed && !columns.iter().any(|(name, _)| name.eq_ignore_ascii_case("key")) {
            columns.extend(flow.group_key.take().map(|key| (GROUP_KEY.into(), key)));
        }
        let (ways, mut aggregates, mut groupings) =
            (flow.finish(columns), aggregates.into_iter(), Vec::new());
        let schema = ways[0].1.schema.clone();
        for (origin, pipeline) in ways {
            match origin {
                Origin::Source(_) | Origin::Expired(_) => {
                    inputs.push(Input { origin, pipeline, aggregate: None })
                }
                // Aggregates were numbered in the order of their routes.
                Origin::Groups(_) => groupings
                    .extend(aggregates.next().map(|aggregate| Grouping { aggregate, pipeline })),
                Origin::Table(_) => {
                    return Err(Diagnostic::new("this query reads only a table").help(
                        "a table is for joins; declare it with CREATE SOURCE to stream its rows",
                    ));
                }
            }
        }

        if !catalog.unknown.borrow().is_empty() {
            return Ok(());
        }
        inputs.iter().for_each(|input| notes.keep(&input.pipeline.steps));
        groupings.iter().for_each(|it: &Grouping| notes.keep(&it.pipeline.steps));
        let of_totals = groupings.iter().map(|it| it.pipeline.depends_on(it.aggregate.keys.len()));
        let of_totals: Vec<_> = of_totals.collect();
        let is_key = |at: usize| !groupings.is_empty() && of_totals.iter().all(|of| !of[at]);
        let is_key = (0..schema.fields().len()).map(is_key).collect();
        let is_bare = matches!(statement.target, Target::StandardOutput);
        let sink = if is_bare { BARE.into() } else { declaration.name.key() };
        let text_hash = text_hash(job, statement, routines);
        let has_state =
            !groupings.is_empty() || inputs.iter().any(|it| it.pipeline.states().next().is_some());
        let state = has_state.then(|| format!("{sink}#{text_hash}"));
        let output = Output { declaration, schema, is_key, mode, mixed_column: None };
        let output = self.add_output(output, !groupings.is_empty())?;
        self.queries.push(Query {
            sink,
            text_hash,
            inputs,
            groupings,
            joins,
            timers,
            expiring,
            state,
            output,
            notes,
        });
        Ok(())
    }
}

/// Of a query, and of the functions that its own text leads to. A view's text does not count, and so
/// neither do the functions that only a view calls. `calls` are those of the planner.
fn text_hash(
    job: &Job,
    statement: &Statement,
    calls: BTreeSet<(String, usize, Location)>,
) -> String {
    // Views come before the statements that use them.
    let own = calls.into_iter().filter(|(.., place)| *place >= statement.span.start);
    let mut numbers = Vec::from_iter(own.map(|(_, number, _)| number));
    numbers.dedup();
    let mut text = statement.query.to_string();
    text.extend(numbers.into_iter().map(|number| format!("; {}", job.functions[number])));
    format!("{:.8x}", Sha256::digest(text))
}

/// Refuses the first of these features that is present.
fn refuse(features: &[(bool, &str)]) -> Planned<()> {
    let found = features.iter().find(|(present, _)| *present);
    found.map_or(Ok(()), |(_, feature)| Err(Diagnostic::unsupported(feature)))
}

/// A name of one part.
fn simple(path: &ObjectName) -> Planned<Name> {
    match path.0.as_slice() {
        [ObjectNamePart::Identifier(name)] => Ok(name.clone().into()),
        _ => Err(Diagnostic::unsupported(format!("the dotted name `{path}`")).at(path.span())),
    }
}

/// Sources, tables and views share one set of names. Sinks have their own.
fn check_names(job: &Job, diagnostics: &mut Diagnostics) {
    let declared = job.declarations.iter().map(|d| (d.kind == Kind::Sink, &d.name));
    let views = job.statements.iter().filter_map(|statement| match &statement.target {
        Target::View(name, _) => Some((false, name)),
        _ => None,
    });
    let mut seen = HashSet::new();
    for (_, name) in declared.chain(views).filter(|(sink, name)| !seen.insert((*sink, name.key())))
    {
        diagnostics.push(Diagnostic::new(format!("the name `{name}` is taken")).at(name.span));
    }
}
