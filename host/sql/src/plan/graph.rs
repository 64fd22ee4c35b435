//! The operators of one query, and the edges between them.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::{Fields, SchemaRef};
use wasmhost_functions::expr::Slot;

use super::ids::{SourceId, TableId};
use super::operator::{Aggregate, Operator};
use super::step::Step;

/// Every operator has one edge out, and all edges lead to the output in the end.
#[derive(Clone)]
pub struct Graph {
    /// Those from one source take each record in this order.
    pub edges: Vec<Edge>,
    /// Each comes after all that feed it.
    pub operators: BTreeMap<OperatorId, Operator>,
    /// Where each column of the output comes from.
    pub output: Vec<Slot>,
    /// Their names and types.
    pub schema: SchemaRef,
}

/// Tells an operator from the others of its query.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperatorId(pub(crate) usize);

/// The stateless way from a source, a table or an operator to the next operator or the output.
#[derive(Clone)]
pub struct Edge {
    /// Where its rows start.
    pub from: Origin,
    /// For a source or a table, where each of its columns goes.
    pub columns: Vec<Slot>,
    /// Their names and types.
    pub(crate) fields: Fields,
    /// The slots that are needed at its start, in order.
    pub live: Vec<Slot>,
    /// What is done on the way.
    pub steps: Vec<Step>,
    /// Where they end.
    pub to: Target,
    /// What they mean for the rows before them.
    pub change: Change,
    /// Its place in the query's text, or those of its branches if it begins with a union.
    pub(crate) numbers: Vec<usize>,
}

/// Where rows start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The records of a source.
    Source(SourceId),
    /// The rows of a table.
    Table(TableId),
    /// What an operator gives.
    Operator(OperatorId),
}

/// Where rows end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// One of an operator's inputs. Only a join has a second.
    Operator(OperatorId, usize),
    /// The sink, or the index of a table.
    Output,
}

/// The kind of change that the rows of an edge are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// Each is added, and never changes.
    Append,
    /// Each replaces the last one with its key.
    Upsert,
    /// Each is added or taken back, as its weight says.
    Retract,
    /// Together they replace all rows before them.
    Complete,
}

impl Graph {
    /// The edges that start at `origin`.
    pub fn edges_from(&self, origin: Origin) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(move |edge| edge.from == origin)
    }

    /// The edges that end at an operator.
    pub fn edges_to(&self, operator: OperatorId) -> impl Iterator<Item = &Edge> {
        self.edges
            .iter()
            .filter(move |it| matches!(it.to, Target::Operator(id, _) if id == operator))
    }

    /// `edge`, and those that follow it up to the output.
    pub fn path<'a>(&'a self, edge: &'a Edge) -> impl Iterator<Item = &'a Edge> {
        std::iter::successors(Some(edge), |edge| match edge.to {
            Target::Operator(id, _) => self.edges_from(Origin::Operator(id)).next(),
            Target::Output => None,
        })
    }

    /// The edges from an operator to the output.
    pub fn path_from(&self, operator: OperatorId) -> impl Iterator<Item = &Edge> {
        self.edges_from(Origin::Operator(operator)).flat_map(|edge| self.path(edge))
    }

    /// The operator at the end of `edge`.
    pub(crate) fn target(&self, edge: &Edge) -> Option<&Operator> {
        match edge.to {
            Target::Operator(id, _) => self.operators.get(&id),
            Target::Output => None,
        }
    }

    /// The steps of all edges.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.edges.iter().flat_map(|edge| &edge.steps)
    }

    /// Its aggregates, in order.
    pub fn aggregates(&self) -> impl Iterator<Item = (OperatorId, &Aggregate)> {
        self.operators.iter().filter_map(|(id, operator)| match operator {
            Operator::Aggregate(aggregate) => Some((*id, aggregate)),
            _ => None,
        })
    }

    /// Those whose groups reach the output, and not another aggregate.
    pub fn last_aggregates(&self) -> impl Iterator<Item = (OperatorId, &Aggregate)> {
        let feeds = |edge| matches!(self.target(edge), Some(Operator::Aggregate(_)));
        self.aggregates().filter(move |(id, _)| !self.path_from(*id).any(feeds))
    }

    /// Whether rows can be taken back from an operator.
    pub fn is_corrected(&self, operator: OperatorId) -> bool {
        self.edges_to(operator).any(|edge| edge.change == Change::Retract)
    }

    /// For each column of the output, whether it belongs to a group and depends on none of its totals.
    pub(crate) fn key_columns(&self) -> Vec<bool> {
        let mut of_totals = BTreeSet::new();
        for (id, aggregate) in self.last_aggregates() {
            of_totals.extend(aggregate.outputs().skip(aggregate.keys.len()));
            let steps = self.path_from(id).flat_map(|edge| &edge.steps);
            steps.for_each(|step| step.operation.spread(&mut of_totals));
        }
        let has_groups = self.aggregates().next().is_some();
        self.output.iter().map(|slot| has_groups && !of_totals.contains(slot)).collect()
    }
}

impl Edge {
    /// For each column of its source, whether anything depends on it.
    pub fn used_columns(&self) -> Vec<bool> {
        self.columns.iter().map(|slot| self.live.binary_search(slot).is_ok()).collect()
    }
}
