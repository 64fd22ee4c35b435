//! A query under construction: its graph so far, and its columns.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int32Type, Schema};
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

    /// If it is a column, notes its fingerprint for the operators that keep that.
    pub fn describe(&self, slots: &Slots) {
        if let Node::Column(slot) = self.expr.node {
            slots.describe(slot, self.field());
        }
    }
}

/// For each row, the one of `values` that has its `number`.
pub fn pick(values: ArrayRef, number: Expr) -> Expr {
    number.map(values.data_type().clone(), move |numbers, _| Ok(take(&values, numbers, None)?))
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

pub struct Flow {
    /// Its rows are all there at once, and come from no source.
    pub is_table: bool,
    /// How many aggregates and window functions its rows have been through.
    pub level: usize,
    /// The edges that have no end yet: one, unless there has been a union. A step is added to each.
    open: Vec<Edge>,
    closed: Vec<Edge>,
    pub operators: BTreeMap<OperatorId, Operator>,
    pub columns: Vec<Column>,
    /// A hash of the subquery or the view that it is all of, if it is one.
    pub text_hash: String,
    /// The column that tells a record's file, which outlives any SELECT.
    pub file: Option<Expr>,
    /// For the groups of an aggregate, their keys as text.
    pub group_key: Option<Expr>,
    /// Each lists the fingerprints of some columns in which no two rows are equal.
    pub keys: Vec<Vec<String>>,
    /// For [weighted](Change::Weighted) rows, 1 for a row that is added and -1 for one that is taken back.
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
        Self {
            is_table: !matches!(origin, Origin::Source(_)),
            level: 0,
            open: vec![Edge {
                columns,
                fields: fields.clone(),
                ..Edge::new(origin, Change::Append, slots)
            }],
            closed: Vec::new(),
            operators: BTreeMap::new(),
            columns: Vec::new(),
            text_hash: String::new(),
            file: None,
            group_key: None,
            keys: Vec::new(),
            weight: None,
            timed: BTreeMap::new(),
            brought: Names::default(),
            slots: slots.clone(),
        }
    }

    /// Whether a row can change or go once it is there.
    pub fn changes(&self) -> bool {
        self.open.iter().any(|edge| edge.change == Change::Upsert)
    }

    /// Whether it has one row at most.
    pub fn is_single_row(&self) -> bool {
        self.keys.iter().any(Vec::is_empty)
    }

    /// Has the operators that keep its columns know them by their fingerprints.
    pub fn describe_columns(&self) {
        self.columns.iter().for_each(|column| column.term.describe(&self.slots));
    }

    /// The sources that it has read.
    pub fn sources(&self) -> Vec<SourceId> {
        let origins = self.closed.iter().chain(&self.open).map(|edge| edge.from);
        origins
            .filter_map(|it| if let Origin::Source(source) = it { Some(source) } else { None })
            .collect()
    }

    /// Whether any step since its last operator passes `test`.
    pub fn has(&self, test: impl Fn(&Operation) -> bool) -> bool {
        self.open.iter().flat_map(|edge| &edge.steps).any(|step| test(&step.operation))
    }

    pub fn add(&mut self, operation: Operation) {
        match &operation {
            Operation::Compute(slot, expr) => self.slots.note_type(*slot, &expr.data_type),
            Operation::Explode { .. } => self.keys.clear(),
            Operation::Join(join) if join.kind.has_pairs() => self.keys.clear(),
            _ => {}
        }
        let step = Step { number: Some(self.slots.next_step()), ..operation.into() };
        self.open.iter_mut().for_each(|edge| edge.steps.push(step.clone()));
    }

    pub fn compute(&mut self, slot: Slot, expr: Expr) {
        self.add(Operation::Compute(slot, expr));
    }

    /// Has the step that fills `slot`, since the last operator, compute `expr` instead.
    pub fn recompute(&mut self, slot: Slot, expr: Expr) {
        for step in self.open.iter_mut().flat_map(|edge| &mut edge.steps) {
            if matches!(step.operation, Operation::Compute(own, _) if own == slot) {
                step.operation = Operation::Compute(slot, expr.clone());
            }
        }
    }

    /// Adds the slots that its steps since the last operator fill from any of `slots`.
    pub fn spread(&self, slots: &mut BTreeSet<Slot>) {
        self.open.iter().flat_map(|edge| &edge.steps).for_each(|step| step.operation.spread(slots));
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

    /// The expression that reads the value of `expr` from a [slot](Self::slot_of).
    pub fn column_of(&mut self, expr: Expr) -> Expr {
        let data_type = expr.data_type.clone();
        Expr::column(self.slot_of(expr), data_type)
    }

    /// Computes `expr` into a new slot, even if it is a column already, and has it read that slot.
    pub fn move_to_new_slot(&mut self, expr: &mut Expr) -> Slot {
        let (slot, column) = self.slots.reserve(&expr.data_type);
        self.compute(slot, std::mem::replace(expr, column));
        slot
    }

    /// Makes `count` rows of each, and gives their numbers.
    pub fn repeat(&mut self, count: usize, noun: &'static str) -> Expr {
        let numbers =
            ListArray::from_iter_primitive::<Int32Type, _, _>([Some((0..count as i32).map(Some))]);
        let array = self.slot_of(Expr::constant(Arc::new(numbers)));
        let (item, number) = self.slots.reserve(&DataType::Int32);
        self.add(Operation::Explode { array, item, outer: false, noun });
        number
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
        self.level = self.level.max(other.level);
    }

    /// Takes its rows through `operator`, and with them those of the `second` input of that. It gives
    /// this kind of `change`.
    pub fn pass_through(&mut self, operator: Operator, second: Option<Self>, change: Change) {
        let id = OperatorId(self.slots.next());
        self.describe_columns();
        self.close(Target::Operator(id, 0));
        if let Some(mut second) = second {
            second.describe_columns();
            second.close(Target::Operator(id, 1));
            self.unite(second);
        }
        self.operators.insert(id, operator);
        self.open.push(Edge::new(Origin::Operator(id), change, &self.slots));
        if change == Change::Upsert {
            self.timed.clear();
        }
    }

    fn close(&mut self, to: Target) {
        self.closed.extend(self.open.drain(..).map(|edge| Edge { to, ..edge }));
    }

    /// Its graph, with these named columns for an output. No rule has been applied to that yet.
    pub fn finish(mut self, columns: Vec<(String, Expr)>) -> Graph {
        self.describe_columns();
        let fields =
            columns.iter().map(|(name, expr)| Field::new(name, expr.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let output = columns.into_iter().map(|(_, expr)| self.slot_of(expr)).collect();
        self.close(Target::Output);
        self.closed.sort_by_key(|edge| edge.numbers[0]);
        Graph { edges: self.closed, operators: self.operators, output, schema }
    }
}

/// How a fingerprint spells the one of `fields` with this `name`. `a.b` is quoted if it could be a part of `a`.
pub fn part_of_fingerprint(name: &str, fields: &Fields) -> String {
    let name = name.to_lowercase();
    let is_nested = |start: &str| {
        fields.iter().any(|it| it.data_type().is_nested() && it.name().to_lowercase() == start)
    };
    let is_ambiguous = name.match_indices('.').any(|(at, _)| is_nested(&name[..at]));
    if is_ambiguous { format!("`{name}`") } else { name }
}
