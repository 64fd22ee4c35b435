//! From a parsed job to what the workers run. Whatever cannot be run is refused here.
//!
//! A query goes through three stages:
//!
//! 1. `select` and `desugar` put Spark's SQL in a form that DataFusion reads the same way: names
//!    in lower case, `*` spelled out, and every operator a call of something in `call`.
//! 2. DataFusion, asking `catalog`, resolves names and gives a logical plan.
//! 3. `lower` walks that plan and builds a `flow` of steps, without those that nothing needs.

mod call;
mod catalog;
mod desugar;
mod flow;
mod label;
mod lower;
mod scans;
mod scope;
mod select;

use std::collections::HashSet;

use arrow::datatypes::SchemaRef;
use sha2::{Digest, Sha256};
use wasmhost_sandbox::Plugin;

use self::catalog::Catalog;
use crate::expr::PluginFunction;
use crate::job::{Declaration, Job, Kind, Name, OutputMode, Statement, Target};
use crate::operators::aggregate::Aggregate;
use crate::operators::join::TableSide;
use crate::operators::pipeline::Pipeline;
use crate::{Mistake, Mistakes, Result};

/// The connector of the sink that a bare `SELECT` gets.
pub const STANDARD_OUTPUT: &str = "stdout";

/// The last column of an aggregate whose sink is keyed and that has no column `key`: its group's
/// keys as text.
pub const GROUP_KEY: &str = "(group)";

/// What stands for the sink of any bare `SELECT`.
const BARE: &str = "(select)";

/// What planning must know of a job's connectors.
#[derive(Debug)]
pub struct Ends<'a> {
    /// The columns of each source, in the order of their declarations.
    pub sources: &'a [SchemaRef],
    /// The same for tables.
    pub tables: &'a [SchemaRef],
    /// Whether a sink's readers take each row to replace the last one with its key.
    pub is_keyed: fn(&Declaration) -> bool,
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

/// A sink, and what it will be given.
#[derive(Debug)]
pub struct Output {
    /// The sink as it was declared.
    pub declaration: Declaration,
    /// The columns of its rows.
    pub schema: SchemaRef,
    /// Which rows each batch gives it.
    pub mode: OutputMode,
}

/// One `INSERT` or bare `SELECT`.
pub(crate) struct Query {
    /// The name of its sink. All bare SELECTs have the same.
    pub sink: String,
    /// Tells it from the other queries of that sink.
    pub text_hash: String,
    pub source: usize,
    /// From records to the rows of the sink, or of the aggregate if there is one.
    pub pipeline: Pipeline,
    pub grouping: Option<Grouping>,
    /// What the checkpoint knows its groups and states by, if it has an aggregate or a scan.
    pub state: Option<String>,
    pub output: usize,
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

    /// Its aggregate, with the name that the checkpoint knows the groups by.
    pub fn grouped(&self) -> Option<(&Grouping, &str)> {
        self.grouping.as_ref().zip(self.state.as_deref())
    }
}

impl Plan {
    /// Plans `job`, or says all that is wrong with it.
    pub fn new(job: &Job, ends: &Ends, plugins: &[Plugin]) -> Result<Self> {
        check_names(job)?;
        let names = |kind| job.declared(kind).map(|declared| declared.name.clone()).collect();
        let mut plan = Self {
            uses: Vec::new(),
            sources: names(Kind::Source),
            tables: names(Kind::Table),
            lookups: Vec::new(),
            queries: Vec::new(),
            outputs: Vec::new(),
        };
        let mut catalog = Catalog::new(&plan, ends, plugins)?;
        let mut mistakes = Mistakes::default();
        for statement in &job.statements {
            let added = plan.add(job, ends, statement, &mut catalog);
            let failed =
                mistakes.check(added.map_err(|mistake| mistake.at(statement.span))).is_none();
            // Whatever uses a broken view would only report the same mistake again.
            if failed && matches!(statement.target, Target::View(_)) {
                break;
            }
        }
        mistakes.finish()?;
        if plan.queries.is_empty() {
            let mistake = Mistake::new("the job has no query");
            return Err(mistake.help("add an INSERT INTO a sink, or a bare SELECT").into());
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

    fn add(
        &mut self,
        job: &Job,
        ends: &Ends,
        statement: &Statement,
        catalog: &mut Catalog,
    ) -> Result<(), Mistake> {
        let (logical, mut names) = catalog.resolve(statement.query.clone())?;
        let declaration = match &statement.target {
            Target::View(name) => return catalog.add_view(name, logical, names),
            Target::Sink(name) => find_sink(job, name)?.clone(),
            Target::StandardOutput => self.standard_output(),
        };
        let mut flow = lower::lower(&logical, catalog, &mut self.lookups)?;
        let is_keyed = (ends.is_keyed)(&declaration);
        if is_keyed
            && !names.iter().any(|name| name.eq_ignore_ascii_case("key"))
            && flow.add_group_key()
        {
            names.push(GROUP_KEY.into());
        }
        let (source, pipeline, grouping) = flow.into_query(&names)?;
        let grouping = grouping.map(|(aggregate, pipeline)| Grouping { aggregate, pipeline });
        let is_bare = matches!(statement.target, Target::StandardOutput);
        let sink = if is_bare { BARE.into() } else { declaration.name.key() };
        let text_hash = format!("{:.8x}", Sha256::digest(statement.query.to_string()));
        let has_state = grouping.is_some() || pipeline.scans().next().is_some();
        let state = has_state.then(|| format!("{sink}#{text_hash}"));

        let mode = mode_of(&declaration, grouping.is_some(), is_keyed)?;
        let schema =
            grouping.as_ref().map_or(&pipeline, |grouping| &grouping.pipeline).schema.clone();

        let output = self.add_output(Output { declaration, schema, mode })?;
        self.queries.push(Query { sink, text_hash, source, pipeline, grouping, state, output });
        Ok(())
    }

    /// A sink of its own for each bare `SELECT`, under a name that no declared one can have.
    fn standard_output(&self) -> Declaration {
        let earlier =
            self.outputs.iter().filter(|output| output.declaration.name.text.starts_with('('));
        Declaration {
            kind: Kind::Sink,
            name: Name::new(format!("(select {})", earlier.count() + 1)),
            columns: None,
            connector: Name::new(STANDARD_OUTPUT),
            options: Vec::new(),
            mode: None,
            wants_metadata: false,
        }
    }

    fn add_output(&mut self, new: Output) -> Result<usize, Mistake> {
        let sink = &new.declaration;
        let Some(index) = self.outputs.iter().position(|old| old.declaration.name == sink.name)
        else {
            self.outputs.push(new);
            return Ok(self.outputs.len() - 1);
        };
        let old = &self.outputs[index];
        if [old.mode, new.mode].contains(&OutputMode::Complete) {
            let mistake =
                Mistake::new(format!("{sink} holds one complete table, so it takes one INSERT"));
            return Err(mistake.help("give each query a sink of its own"));
        }
        let keys = |output: &Output| -> Vec<String> {
            let names = output.schema.fields().iter().map(|field| field.name().to_lowercase());
            names.filter(|name| name != GROUP_KEY).collect()
        };
        if keys(old) != keys(&new) {
            let mistake =
                Mistake::new(format!("every INSERT into {sink} must give the same columns"));
            return Err(mistake.help(format!("the first gives `{}`", keys(old).join("`, `"))));
        }
        Ok(index)
    }
}

/// Sources, tables and views share one set of names. Sinks have their own.
fn check_names(job: &Job) -> Result<()> {
    let declared = job.declarations.iter().map(|d| (d.kind == Kind::Sink, &d.name));
    let views = job.statements.iter().filter_map(|statement| match &statement.target {
        Target::View(name) => Some((false, name)),
        _ => None,
    });
    let (mut seen, mut mistakes) = (HashSet::new(), Mistakes::default());
    for (_, name) in declared.chain(views).filter(|(sink, name)| !seen.insert((*sink, name.key())))
    {
        mistakes.push(Mistake::new(format!("the name `{name}` is taken")).at(name.span));
    }
    mistakes.finish()
}

fn find_sink<'a>(job: &'a Job, name: &Name) -> Result<&'a Declaration, Mistake> {
    job.declared(Kind::Sink).find(|sink| sink.name.key() == name.key()).ok_or_else(|| {
        let sinks = job.declared(Kind::Sink).map(|sink| sink.name.text.as_str());
        Mistake::new(format!("there is no sink `{name}`")).suggest(&name.text, sinks)
    })
}

fn mode_of(sink: &Declaration, aggregates: bool, is_keyed: bool) -> Result<OutputMode, Mistake> {
    match (sink.mode, aggregates) {
        (None, true) => Ok(if is_keyed { OutputMode::Update } else { OutputMode::Complete }),
        (None | Some(OutputMode::Append | OutputMode::Update), false) => Ok(OutputMode::Append),
        (Some(OutputMode::Append), true) => {
            Err(Mistake::new(format!("{sink} only appends, but an aggregate's rows keep changing"))
                .help("set outputMode to 'update' or 'complete'"))
        }
        (Some(OutputMode::Complete), false) => Err(Mistake::new(format!(
            "{sink} wants a complete table, but this query has no aggregate"
        ))
        .help("remove outputMode, or add GROUP BY")),
        (Some(mode), true) => Ok(mode),
    }
}
