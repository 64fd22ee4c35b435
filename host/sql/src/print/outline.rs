//! A plan in words, for `wasmhost check` and the status page. It holds no option's value.

use wasmhost_core::declaration::OutputMode;
use wasmhost_core::declaration::secrets::mask_credentials;
use wasmhost_core::output::GROUP_KEY;
use wasmhost_core::types;

use crate::plan::{
    Aggregate, Edge, Operation, Operator, Origin, Over, Partitions, Plan, Query, SinkId, SourceId,
    Step, Target, TopN,
};

/// One query.
#[derive(Debug, Clone)]
pub struct Outline {
    /// Where its rows go.
    pub sink: SinkId,
    /// That sink's name.
    pub sink_name: String,
    /// The word after that sink's `USING`.
    pub connector: String,
    /// Which rows the sink is given.
    pub mode: OutputMode,
    /// The sink's `PRIMARY KEY`, by which its rows replace earlier ones.
    pub primary_key: Vec<String>,
    /// One for each time that it reads a source.
    pub ways: Vec<Way>,
    /// The same as a tree: all that leads to the sink.
    pub branches: Vec<Branch>,
    /// The name and the type of each column that it gives.
    pub columns: Vec<(String, String)>,
    /// Each thing that it keeps from batch to batch, and for how long.
    pub states: Vec<String>,
}

/// The way from a source to the sink.
#[derive(Debug, Clone)]
pub struct Way {
    /// Where it starts.
    pub source: SourceId,
    /// That source's name.
    pub source_name: String,
    /// What is done on the way, in order. A built-in function is not a step of its own.
    pub steps: Vec<String>,
}

/// What leads to an operator or to the sink.
#[derive(Debug, Clone)]
pub struct Branch {
    /// Where it starts.
    pub from: Node,
    /// What is done on the way, in order.
    pub steps: Vec<String>,
}

/// The start of a [`Branch`].
#[derive(Debug, Clone)]
pub enum Node {
    /// A source, with its name.
    Source(SourceId, String),
    /// An operator.
    Operator {
        /// Its place among those of its query.
        place: usize,
        /// What it does.
        action: String,
        /// What leads to it.
        inputs: Vec<Branch>,
    },
}

impl Plan {
    /// Each query, in order.
    pub fn outline(&self) -> Vec<Outline> {
        let outline = |query: &Query| {
            let output = &self.outputs[query.sink];
            let fields = output.schema.fields().iter().filter(|it| it.name() != GROUP_KEY);
            Outline {
                sink: query.sink,
                sink_name: output.declaration.name.text.clone(),
                connector: output.declaration.connector.key(),
                mode: output.mode,
                primary_key: output
                    .declaration
                    .primary_key
                    .iter()
                    .map(|it| it.text.clone())
                    .collect(),
                ways: query.graph.edges.iter().filter_map(|edge| self.way(query, edge)).collect(),
                branches: self.branches(query, query.graph.edges_into(Target::Output)),
                columns: fields
                    .map(|it| (it.name().clone(), types::name(it.data_type())))
                    .collect(),
                states: states(query),
            }
        };
        self.queries.iter().map(outline).collect()
    }

    fn way(&self, query: &Query, first: &Edge) -> Option<Way> {
        let Origin::Source(source) = first.from else { return None };
        let mut steps = Vec::new();
        for edge in query.graph.path(first) {
            steps.extend(self.steps(query, &edge.steps));
            steps.extend(query.graph.target(edge).map(action));
        }
        Some(Way { source, source_name: self.sources[source].text.clone(), steps })
    }

    fn branches<'a>(&self, query: &Query, edges: impl Iterator<Item = &'a Edge>) -> Vec<Branch> {
        let graph = &query.graph;
        let branch = |edge: &Edge| {
            let from = match edge.from {
                Origin::Source(source) => Node::Source(source, self.sources[source].text.clone()),
                Origin::Operator(id) => Node::Operator {
                    place: graph.operators.range(..id).count(),
                    action: action(&graph.operators[&id]),
                    inputs: self.branches(query, graph.edges_to(id)),
                },
                Origin::Table(_) | Origin::Unit => return None,
            };
            Some(Branch { from, steps: self.steps(query, &edge.steps) })
        };
        edges.filter_map(branch).collect()
    }

    fn steps(&self, query: &Query, steps: &[Step]) -> Vec<String> {
        let mut lines = Vec::new();
        for Step { operation, .. } in steps {
            let callees = operation.expr().into_iter().flat_map(|expr| expr.callees());
            lines.extend(callees.map(|it| format!("call {}", it.name)));
            lines.push(match operation {
                Operation::Compute(..) => continue,
                Operation::Filter(filter) => mask_credentials(&filter.purpose).into_owned(),
                Operation::Explode { noun, .. } => format!("take each {noun}"),
                Operation::Join(join) => {
                    let tables = &self.lookups[join.lookup].tables;
                    let names = Vec::from_iter(tables.iter().map(|it| &*self.tables[*it].text));
                    match names.join(" and ") {
                        none if none.is_empty() => format!("{} VALUES", join.kind.name()),
                        names => format!("{} table {names}", join.kind.name()),
                    }
                }
                Operation::Watermark(assigner) => {
                    let used = query.watermarks.iter().find(|it| it.assigner == assigner.number);
                    let Some(watermark) = used else { continue };
                    format!("move the watermark by {}", watermark.name)
                }
                Operation::Union(branches) => {
                    let each = branches.iter().map(|it| self.steps(query, it).join(", then "));
                    format!("unite ({})", each.collect::<Vec<_>>().join(") and ("))
                }
            });
        }
        lines.dedup();
        lines
    }
}

/// What an operator does.
fn action(operator: &Operator) -> String {
    match operator {
        Operator::Aggregate(it) if it.keys.is_empty() => "aggregate".into(),
        Operator::Aggregate(it) => format!("group by {}", keys(it)),
        Operator::Distinct(_) => "drop repeats".into(),
        Operator::Scan(it) => format!("scan {}", it.call.fingerprint),
        Operator::Changelog(it) => format!("apply the changes of {}", it.source),
        Operator::Join(it) => format!("{} {}", it.pairing.kind.name(), it.pairing.title),
        Operator::IntervalJoin(it) => format!("{} {}", it.kind.name(), it.title),
        Operator::TemporalJoin(it) => {
            format!("{} {} as of each row's time", it.pairing.kind.name(), it.pairing.title)
        }
        Operator::Over(it) => format!("compute window functions{}", each(&it.rows.keys.names())),
        Operator::TopN(it) => match it.limit {
            Some(limit) => format!("keep the top {limit}{}", each(&it.rows.keys.names())),
            None => "hold the table".into(),
        },
        Operator::Updates(_) => "find the keys that are gone".into(),
        Operator::Sort(it) if it.distinct => "drop repeats".into(),
        Operator::Sort(it) => {
            it.limit.map_or("sort".into(), |limit| format!("sort, and keep {limit}"))
        }
    }
}

/// What each operator of a query keeps, and for how long.
fn states(query: &Query) -> Vec<String> {
    let states = query.graph.operators.iter().filter_map(|(id, operator)| {
        let is_corrected = query.graph.is_corrected(*id);
        Some(match operator {
            Operator::Aggregate(it) => groups(it, is_corrected),
            Operator::Distinct(it) => {
                let keys = Vec::from_iter(it.key_fields.iter().map(|key| key.name().as_str()));
                let until = if it.expiry.is_some() { "within the watermark" } else { "for good" };
                format!("distinct {}, {until}", keys.join(", "))
            }
            Operator::Scan(it) => {
                let timer = if it.timers.is_some() { " and a timer" } else { "" };
                format!(
                    "state of {}{timer} for each key, until the plugin drops it",
                    it.call.state_column()
                )
            }
            Operator::IntervalJoin(it) => {
                format!("the rows of {}, until the watermark passes them", it.title)
            }
            Operator::Changelog(it) => format!("the rows that `{}` has now", it.source),
            Operator::Join(it) => {
                let until = if is_corrected { "until they are taken back" } else { "for good" };
                let cost = "with no bound in time, this grows on disk";
                format!("the rows of {}, {until}; {cost}", it.pairing.title)
            }
            Operator::TemporalJoin(it) => {
                format!(
                    "the rows of {}, until the watermark passes them, and each key's last version",
                    it.pairing.title
                )
            }
            Operator::TopN(TopN { rows, limit: Some(limit), .. }) if !is_corrected => {
                format!("the top {limit} rows{}, {}", each(&rows.keys.names()), until(rows))
            }
            Operator::Over(Over { rows, .. }) | Operator::TopN(TopN { rows, .. }) => {
                format!("the rows in order{}, {}", each(&rows.keys.names()), until(rows))
            }
            Operator::Updates(_) => "the key of each row that has been written".into(),
            Operator::Sort(_) => return None,
        })
    });
    states.collect()
}

fn each(keys: &[&str]) -> String {
    if keys.is_empty() { String::new() } else { format!(" for each {}", keys.join(", ")) }
}

fn until(rows: &Partitions) -> &'static str {
    match rows.release {
        Some(release) if release.closes_partition => "until the watermark closes it",
        Some(_) => "until the watermark passes them and no frame needs them",
        None => "for good",
    }
}

fn groups(aggregate: &Aggregate, is_corrected: bool) -> String {
    let totals = aggregate.totals.iter().map(|(total, _)| total.field.name().clone());
    let folds = aggregate.folds.iter().map(|fold| fold.call.fingerprint.clone());
    let distinct = aggregate.distinct.iter().map(|values| values.column.to_string());
    let kept = Vec::from_iter(totals.chain(folds).chain(distinct));
    let what = if kept.is_empty() { "a row".into() } else { kept.join(", ") };
    let each = if aggregate.keys.is_empty() { "" } else { " for each " };
    let until = match aggregate.expiry {
        Some(_) => "until the watermark closes it",
        None if is_corrected => "while it has rows",
        None => "for good",
    };
    format!("{what}{each}{}, {until}", keys(aggregate))
}

fn keys(aggregate: &Aggregate) -> String {
    Vec::from_iter(aggregate.keys.iter().map(|key| key.field.name().as_str())).join(", ")
}
