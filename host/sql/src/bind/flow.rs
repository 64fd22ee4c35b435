//! A query under construction: its graph so far, and its columns.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Fields, Schema};
use sha2::{Digest, Sha256};
use sqlparser::ast;
use wasmhost_functions::expr::{Expr, Node, Slot};

use super::scope::Column;
use super::time::Timed;
use crate::plan::{
    Change, Edge, Filter, Graph, Operation, Operator, OperatorId, Origin, Slots, SourceId, Step,
    Target,
};

/// Views that build on each other can spell out to any length. A longer fingerprint is kept as a hash.
const MAX_FINGERPRINT_BYTES: usize = 2000;

/// An expression, and its fingerprint: what it means in terms of the job's sources and tables. Equal
/// fingerprints are equal values. Checkpoints hold fingerprints, so their form must not change.
#[derive(Clone)]
pub struct Term {
    pub expr: Expr,
    pub fingerprint: String,
}

impl Term {
    pub fn new(expr: Expr, fingerprint: String) -> Self {
        match fingerprint.len() {
            ..=MAX_FINGERPRINT_BYTES => Self { expr, fingerprint },
            _ => Self { expr, fingerprint: format!("sha256:{:x}", Sha256::digest(&fingerprint)) },
        }
    }

    /// As an operator keeps it.
    pub fn field(&self) -> FieldRef {
        Field::new(&self.fingerprint, self.expr.data_type.clone(), true).into()
    }
}

/// Names that must differ.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// `name`, with a number if it is taken.
    pub fn claim(&mut self, name: String) -> String {
        let numbered = (2..).map(|number| format!("{name} #{number}"));
        [name.clone()]
            .into_iter()
            .chain(numbered)
            .find(|it| self.0.insert(it.clone()))
            .unwrap_or_default()
    }
}

/// What the rows of a flow are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rows {
    Stream,
    Table,
    /// The groups of an aggregate, which has so many others before it.
    Groups(usize),
}

impl Rows {
    /// How many aggregates they have been through.
    pub fn level(self) -> usize {
        if let Self::Groups(before) = self { before + 1 } else { 0 }
    }
}

pub struct Flow {
    pub rows: Rows,
    /// The edges that have no end yet: one, unless there has been a union. A step is added to each.
    open: Vec<Edge>,
    closed: Vec<Edge>,
    pub operators: BTreeMap<OperatorId, Operator>,
    pub columns: Vec<Column>,
    /// The column that tells a record's file, which outlives any SELECT.
    pub file: Option<Expr>,
    /// For the groups of an aggregate, their keys as text.
    pub group_key: Option<Expr>,
    /// For database changes, 1 for a row that is added and -1 for one that is taken back.
    pub weight: Option<Expr>,
    /// The columns that are held to a watermark, by their fingerprints.
    pub timed: BTreeMap<String, Timed>,
    /// The fingerprints of what steps have brought in, such as a second explosion of one array.
    pub brought: Names,
    pub slots: Slots,
}

impl Flow {
    /// All rows of a source or a table, which fills the slots `columns` with these `fields`.
    pub fn new(origin: Origin, columns: Vec<Slot>, fields: &Fields, slots: &Slots) -> Self {
        let (rows, change) = match origin {
            Origin::Table(_) => (Rows::Table, Change::Complete),
            _ => (Rows::Stream, Change::Append),
        };
        Self {
            rows,
            open: vec![Edge {
                columns,
                fields: fields.clone(),
                ..open_edge(origin, change, slots)
            }],
            closed: Vec::new(),
            operators: BTreeMap::new(),
            columns: Vec::new(),
            file: None,
            group_key: None,
            weight: None,
            timed: BTreeMap::new(),
            brought: Names::default(),
            slots: slots.clone(),
        }
    }

    pub fn is_stream(&self) -> bool {
        self.rows == Rows::Stream
    }

    /// Where its rows have come from, or last been kept.
    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        self.open.iter().map(|edge| edge.from)
    }

    /// The sources that it has read.
    pub fn sources(&self) -> Vec<SourceId> {
        let origins = self.closed.iter().chain(&self.open).map(|edge| edge.from);
        origins
            .filter_map(|it| if let Origin::Source(source) = it { Some(source) } else { None })
            .collect()
    }

    /// Whether any step since its [origins](Self::origins) passes `test`.
    pub fn has(&self, test: impl Fn(&Operation) -> bool) -> bool {
        self.open.iter().flat_map(|edge| &edge.steps).any(|step| test(&step.operation))
    }

    pub fn add(&mut self, operation: Operation) {
        let step = Step { number: Some(self.slots.next_step()), ..operation.into() };
        self.open.iter_mut().for_each(|edge| edge.steps.push(step.clone()));
    }

    pub fn compute(&mut self, slot: Slot, expr: Expr) {
        self.add(Operation::Compute(slot, expr));
    }

    /// A slot that holds the value of `expr`.
    pub fn slot_of(&mut self, expr: Expr) -> Slot {
        if let Node::Column(slot) = expr.node {
            return slot;
        }
        let slot = self.slots.next();
        self.compute(slot, expr);
        slot
    }

    pub fn filter(&mut self, condition: Expr, written: &ast::Expr) {
        let purpose = format!("keep where {written}").into();
        self.add(Operation::Filter(Filter { condition, purpose, is_pinned: false }));
    }

    /// A filter whose `condition` fails for the rows that the next step must not be given.
    pub fn guard(&mut self, condition: Expr, purpose: &str) {
        self.add(Operation::Filter(Filter { condition, purpose: purpose.into(), is_pinned: true }));
    }

    /// Says what kind of change its rows are from their origins on.
    pub fn set_change(&mut self, change: Change) {
        self.open.iter_mut().for_each(|edge| edge.change = change);
    }

    /// Takes in the rows of `other`. Only the slots that both fill may be read from now on.
    pub fn unite(&mut self, mut other: Self) {
        self.open.append(&mut other.open);
        self.closed.append(&mut other.closed);
        self.operators.append(&mut other.operators);
    }

    /// Takes its rows through `operator`, and with them those of the `second` input of that.
    pub fn pass_through(&mut self, operator: Operator, second: Option<Self>) {
        let (id, change) = (OperatorId(self.slots.next()), self.open[0].change);
        self.close(Target::Operator(id, 0));
        if let Some(mut second) = second {
            second.close(Target::Operator(id, 1));
            self.unite(second);
        }
        self.operators.insert(id, operator);
        self.open.push(open_edge(Origin::Operator(id), change, &self.slots));
    }

    fn close(&mut self, to: Target) {
        self.closed.extend(self.open.drain(..).map(|edge| Edge { to, ..edge }));
    }

    /// Its graph, with these named columns for an output. No rule has been applied to that yet.
    pub fn finish(mut self, columns: Vec<(String, Expr)>) -> Graph {
        let fields =
            columns.iter().map(|(name, expr)| Field::new(name, expr.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let output = columns.into_iter().map(|(_, expr)| self.slot_of(expr)).collect();
        self.close(Target::Output);
        self.closed.sort_by_key(|edge| edge.numbers[0]);
        Graph { edges: self.closed, operators: self.operators, output, schema }
    }
}

fn open_edge(from: Origin, change: Change, slots: &Slots) -> Edge {
    let (columns, fields, live, steps) = Default::default();
    Edge {
        from,
        columns,
        fields,
        live,
        steps,
        to: Target::Output,
        change,
        numbers: vec![slots.next()],
    }
}
