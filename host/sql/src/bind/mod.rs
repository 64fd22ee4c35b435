//! From a parsed job to its plan.
//!
//! A `query` is walked from its FROM clause outwards, and each clause adds steps and operators to a
//! `flow`. Expressions are bound on the way, by the `binder` and `call`: `names` resolves columns and
//! `catalog` the rest, `routine` spells out the job's own functions, and every operator, cast and
//! function is looked up in [`wasmhost_functions`]. So what is not defined there is refused.
//!
//! What a SELECT's expressions need of its flow waits in `later`: a join for each `subquery`, and an
//! operator for each window in `over` and `distribution`. At the end `modes` and `row_key` fit the graph to its sink.

mod aggregate_call;
mod aggregation;
mod binder;
mod budget;
mod call;
mod catalog;
mod changes;
mod distinct;
mod distribution;
mod flow;
mod frame;
mod from;
mod group_by;
mod group_key;
mod interval_join;
mod join;
mod label;
mod lambda;
mod later;
mod lookup_join;
mod matching;
mod modes;
mod names;
mod order;
mod output;
mod over;
mod panes;
mod predicate;
mod query;
mod routine;
mod row_key;
mod scan_timers;
mod scope;
mod select;
mod stateful;
mod stream_join;
mod subquery;
mod temporal_join;
mod time;
mod union;
mod weights;
mod within_group;

use std::collections::{BTreeSet, HashSet};
use std::mem::take;
use std::path::Path;

use arrow::datatypes::SchemaRef;
use sha2::{Digest, Sha256};
use sqlparser::ast::{self, ObjectName, ObjectNamePart, Spanned};
use typed_index_collections::TiVec;
use wasmhost_core::declaration::{Declaration, Kind, Location, Name, OutputMode};
use wasmhost_core::output::{Output, STANDARD_OUTPUT};
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_sandbox::Plugin;

use self::catalog::Catalog;
use self::flow::Flow;
pub(crate) use self::group_by::GROUPING_SET;
use self::output::{find_sink, written};
use self::query::{Findings, Planner};
use self::row_key::Keys;
use crate::job::{Job, Statement, Target};
use crate::plan::{BARE, Graph, LookupId, Operator, Plan, Query, TableSide};
use crate::rules::{find_top_n, optimize, share_views};

pub type Planned<T = Flow> = Result<T, Diagnostic>;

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
    /// The checkpoint has the totals of its database changes, but not their rows. Those changes are
    /// then added and subtracted as they come.
    pub has_only_totals: bool,
    /// The folder that the job's paths are relative to.
    pub base: &'a Path,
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
        let names = |kind| job.declared(kind).map(|declared| declared.name.clone());
        let mut plan = Self {
            uses: Vec::new(),
            sources: names(Kind::Source).collect(),
            tables: names(Kind::Table).collect(),
            lookups: TiVec::new(),
            queries: TiVec::new(),
            outputs: TiVec::new(),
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
        share_views(&mut plan);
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
                let planned = catalog.budget.lend(|| {
                    settle(catalog, &mut TiVec::new(), Findings::default(), |planner| {
                        let mut flow = planner.query(&statement.query, false)?;
                        watermark.iter().try_for_each(|it| planner.watermark(&mut flow, name, it))
                    })
                });
                catalog.add_view(name, &statement.query, watermark.as_deref());
                return planned;
            }
            Target::Sink(name) => find_sink(job, name)?.clone(),
            Target::StandardOutput => self.standard_output(),
        };
        let is_complete = declaration.mode == Some(OutputMode::Complete);
        let findings = Findings { is_complete, ..Findings::default() };
        let is_keyed = (ends.is_keyed)(&declaration);
        let planned = settle(catalog, &mut self.lookups, findings, |planner| {
            let (graph, output) = planner.statement(&statement.query, &declaration, is_keyed)?;
            let Planner { watermarks, views, routines, .. } = planner;
            Ok((graph, output, take(watermarks), take(views), take(routines)))
        });
        let (graph, output, mut watermarks, views, routines) = planned?;
        if !catalog.unknown.borrow().is_empty() {
            return Ok(());
        }
        watermarks.retain(|watermark| watermark.is_used);

        let is_bare = matches!(statement.target, Target::StandardOutput);
        let sink_name = if is_bare { BARE.into() } else { declaration.name.key() };
        let text_hash = text_hash(job, statement, routines);
        let state = (!graph.operators.is_empty()).then(|| format!("{sink_name}#{text_hash}"));
        let sink = self.add_output(output, graph.aggregates().next().is_some())?;
        self.queries.push(Query { sink, sink_name, text_hash, graph, watermarks, state, views });
        Ok(())
    }
}

impl Planner<'_> {
    /// The graph of a whole query, and what that gives its sink.
    fn statement(
        &mut self,
        query: &ast::Query,
        sink: &Declaration,
        is_keyed: bool,
    ) -> Planned<(Graph, Output)> {
        self.is_printed = sink.abilities.prints || sink.connector.text == STANDARD_OUTPUT;
        let flow = self.query(query, sink.mode == Some(OutputMode::Complete))?;
        if flow.weight.is_some() {
            return Err(changes::uncorrectable("a row that has been written"));
        } else if flow.is_table {
            let help = "a table is for joins; declare it with CREATE SOURCE to stream its rows";
            return Err(Diagnostic::new("this query reads only a table").help(help));
        }
        let (keys, columns) = (Keys::of(&flow), written(flow.columns.clone())?);
        let none = vec![false; columns.len()];
        let (mut graph, slots) = (flow.finish(columns), &self.slots);
        find_top_n(&mut graph);
        let mode = modes::choose(sink, &graph, is_keyed || !sink.primary_key.is_empty())?;
        let key = keys.choose(sink, is_keyed, &mut graph, slots)?;
        match mode {
            OutputMode::Append => {}
            OutputMode::Update => modes::make_updates(sink, &mut graph, key.as_ref(), slots)?,
            OutputMode::Complete => {
                // A complete table shows all records so far, also those of open windows.
                self.findings.is_complete |= graph.operators.values().any(Operator::closes);
                modes::make_complete(&mut graph, slots);
            }
        }
        if self.catalog.unknown.borrow().is_empty() {
            optimize(&mut graph, slots);
        }
        let (declaration, schema) = (sink.clone(), graph.schema.clone());
        let (is_key, key) = key.map_or((none, None), |key| (key.is_key, key.columns));
        let limit = self.printed.take();
        Ok((graph, Output { declaration, schema, is_key, key, mode, limit, mixed_column: None }))
    }
}

/// Runs `plan` until it adds nothing to the `findings` that it began with.
fn settle<T>(
    catalog: &Catalog,
    lookups: &mut TiVec<LookupId, TableSide>,
    mut findings: Findings,
    plan: impl Fn(&mut Planner) -> Planned<T>,
) -> Planned<T> {
    let earlier = lookups.len();
    loop {
        let mut planner = Planner::new(catalog, lookups, findings.clone());
        let planned = plan(&mut planner);
        if planner.findings == findings {
            return planned;
        }
        findings = planner.findings;
        lookups.truncate(earlier);
        catalog.unknown.take();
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
pub fn simple(path: &ObjectName) -> Planned<Name> {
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
