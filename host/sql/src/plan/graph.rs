//! The operators of one query, and the edges between them.

use std::collections::BTreeMap;

use arrow::datatypes::{Fields, SchemaRef};
use wasmhost_functions::expr::Slot;
use wasmhost_state::{Descriptor, StateKind, StoreLayout};

use super::aggregate::Aggregate;
use super::columns::Columns;
use super::ids::{SourceId, TableId};
use super::operator::Operator;
use super::slots::Slots;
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
    /// Present if it leads [upserts](Change::Upsert) to an operator: what that has taken of each row,
    /// which is kept so that just that can be taken back.
    pub ledger: Option<Columns>,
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
    /// One row without columns, of which `VALUES` makes its own.
    Unit,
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
    /// Each has an id, and replaces the last one with that. An id may also be gone.
    Upsert,
    /// Each is added or subtracted, as its weight says.
    Weighted,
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

    /// The edges that end at `target`.
    pub(crate) fn edges_into(&self, target: Target) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(move |edge| edge.to == target)
    }

    pub(crate) fn edges_into_mut(&mut self, target: Target) -> impl Iterator<Item = &mut Edge> {
        self.edges.iter_mut().filter(move |edge| edge.to == target)
    }

    /// The operator at the start of `edge`.
    pub(crate) fn origin(&self, edge: &Edge) -> Option<&Operator> {
        match edge.from {
            Origin::Operator(id) => self.operators.get(&id),
            _ => None,
        }
    }

    /// Whether rows can be taken back from an operator.
    pub fn is_corrected(&self, operator: OperatorId) -> bool {
        self.edges_to(operator).any(|edge| matches!(edge.change, Change::Upsert | Change::Weighted))
    }

    /// The stores of its operators, and then the ledgers of its edges.
    pub fn stores(&self) -> Vec<StoreLayout> {
        let ledgers = self.edges.iter().filter_map(|edge| {
            let (from, to) = (self.origin(edge)?, self.target(edge)?);
            let kind = match to {
                Operator::Updates(_) => StateKind::WrittenKeys,
                _ => StateKind::Ledger,
            };
            let descriptor = Descriptor::new(kind, Vec::new(), edge.ledger.as_ref()?.described());
            let terms = format!("that {} gives", from.stores().first()?.descriptor.digest());
            Some(StoreLayout::new(
                descriptor.on_terms(terms),
                [from.branch(), to.branch()].concat(),
            ))
        });
        self.operators.values().flat_map(Operator::stores).chain(ledgers).collect()
    }

    /// Has all rows pass through `operator` at the end. It gives this kind of `change`.
    pub(crate) fn end_with(&mut self, operator: Operator, change: Change, slots: &Slots) {
        let id = OperatorId(slots.next());
        for edge in self.edges_into_mut(Target::Output) {
            edge.to = Target::Operator(id, 0);
        }
        self.operators.insert(id, operator);
        self.edges.push(Edge::new(Origin::Operator(id), change, slots));
    }
}

impl Edge {
    /// One that leads straight to the output.
    pub(crate) fn new(from: Origin, change: Change, slots: &Slots) -> Self {
        let (columns, fields, live, steps, ledger) = Default::default();
        let numbers = vec![slots.next()];
        Self { from, columns, fields, live, steps, to: Target::Output, change, ledger, numbers }
    }

    /// For each column of its source, whether anything depends on it.
    pub fn used_columns(&self) -> Vec<bool> {
        self.columns.iter().map(|slot| self.live.binary_search(slot).is_ok()).collect()
    }
}
