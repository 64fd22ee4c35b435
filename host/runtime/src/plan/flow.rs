//! A query under construction: its steps so far, and its columns.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use sha2::{Digest, Sha256};
use sqlparser::ast;
use wasmhost_functions::expr::{Expr, Node, Slot};

use super::scope::Column;
use super::time::Timed;
use super::variants::share_calls;
use crate::operators::pipeline::{Operation, Pipeline, Step};
use crate::operators::stream_join::Side;

/// Views that build on each other can spell out to any length. A longer fingerprint is kept as a hash.
const LONGEST_FINGERPRINT: usize = 2000;

/// An expression, and what it means in terms of the job's sources and tables. Equal fingerprints are
/// equal values. Checkpoints hold fingerprints, so their form must not change.
#[derive(Clone)]
pub struct Term {
    pub expr: Expr,
    pub fingerprint: String,
}

impl Term {
    pub fn new(expr: Expr, fingerprint: String) -> Self {
        match fingerprint.len() {
            ..=LONGEST_FINGERPRINT => Self { expr, fingerprint },
            _ => Self { expr, fingerprint: format!("sha256:{:x}", Sha256::digest(&fingerprint)) },
        }
    }
}

/// Hands out the slots of one query.
#[derive(Clone, Default)]
pub struct Slots(Rc<Cell<Slot>>);

impl Slots {
    pub fn next(&self) -> Slot {
        self.0.replace(self.0.get() + 1)
    }

    /// The next slot, and the expression that reads it.
    pub fn reserve(&self, data_type: &DataType) -> (Slot, Expr) {
        let slot = self.next();
        (slot, Expr::column(slot, data_type.clone()))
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

/// Where rows start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Source(usize),
    Table(usize),
    /// The groups of one of the query's aggregates.
    Groups(usize),
    /// The rows for which one of its outer joins of streams has found no partner.
    Expired(usize),
}

/// The way from one origin.
struct Route {
    origin: Origin,
    /// The slots that the origin fills.
    input: Vec<Slot>,
    steps: Vec<Step>,
}

pub struct Flow {
    /// One, unless there has been a union. A later step is added to each.
    routes: Vec<Route>,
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
    /// Columns that no step has needed yet. Computing late lets a filter drop rows first, so that
    /// a column which would fail on those rows works as it does in Spark.
    postponed: Vec<(Slot, Expr)>,
}

impl Flow {
    pub fn new(origin: Origin, input: Vec<Slot>, slots: &Slots) -> Self {
        let (columns, file, group_key, weight, timed, brought, postponed) = Default::default();
        let routes = vec![Route { origin, input, steps: Vec::new() }];
        Self {
            routes,
            columns,
            file,
            group_key,
            weight,
            timed,
            brought,
            slots: slots.clone(),
            postponed,
        }
    }

    /// That of its first route, which is never one of expired rows.
    pub fn origin(&self) -> Origin {
        self.routes[0].origin
    }

    pub fn origins(&self) -> Vec<Origin> {
        self.routes.iter().map(|route| route.origin).collect()
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.origin(), Origin::Source(_))
    }

    /// Whether any of its steps so far passes `test`.
    pub fn has(&self, test: impl Fn(&Operation) -> bool) -> bool {
        let postponed =
            self.postponed.iter().map(|(slot, expr)| Operation::Compute(*slot, expr.clone()));
        self.routes.iter().flat_map(|route| &route.steps).any(|step| test(&step.operation))
            || postponed.into_iter().any(|it| test(&it))
    }

    pub fn postpone(&mut self, slot: Slot, expr: Expr) {
        self.postponed.push((slot, expr));
    }

    /// A slot that holds the value of `expr`.
    pub fn slot_of(&mut self, expr: Expr) -> Slot {
        if let Node::Column(slot) = expr.node {
            return slot;
        }
        let slot = self.slots.next();
        self.postpone(slot, expr);
        slot
    }

    /// Filters as early as it can, as Spark does: ahead of all that the condition does not need,
    /// but never ahead of an earlier filter, which may be its guard, or of a step that keeps rows.
    pub fn filter(&mut self, condition: Expr, written: &ast::Expr) {
        let filter = Operation::Filter(condition.clone(), format!("keep where {written}").into());
        let (ahead, needed) = self.with_needs(&condition, filter);
        self.routes.iter_mut().for_each(|route| route.hoist(ahead.clone(), needed.clone()));
    }

    /// Adds a step that reads only what `expr` does, and leaves all else postponed.
    pub fn add_reading(&mut self, expr: &Expr, operation: Operation) {
        let (steps, _) = self.with_needs(expr, operation);
        self.routes
            .iter_mut()
            .for_each(|route| route.steps.extend(steps.iter().rev().cloned().map(Step::from)));
    }

    /// `operation`, and then backwards the postponed columns that `expr` needs, with all that they
    /// read.
    fn with_needs(
        &mut self,
        expr: &Expr,
        operation: Operation,
    ) -> (Vec<Operation>, BTreeSet<Slot>) {
        let (mut ahead, mut needed) = (vec![operation], BTreeSet::new());
        expr.reads(&mut needed);
        for (slot, expr) in std::mem::take(&mut self.postponed).into_iter().rev() {
            if needed.contains(&slot) {
                expr.reads(&mut needed);
                ahead.push(Operation::Compute(slot, expr));
            } else {
                self.postponed.push((slot, expr));
            }
        }
        self.postponed.reverse();
        (ahead, needed)
    }

    /// Adds a step that may repeat rows or keep them. All else is computed first, so that it is
    /// computed once, and fails before that.
    pub fn add(&mut self, operation: Operation) {
        self.compute_postponed();
        if operation.keeps_rows() {
            self.gather();
        }
        self.routes.iter_mut().for_each(|route| route.steps.push(operation.clone().into()));
    }

    fn compute_postponed(&mut self) {
        for (slot, expr) in self.postponed.drain(..) {
            let step = Step::from(Operation::Compute(slot, expr));
            self.routes.iter_mut().for_each(|route| route.steps.push(step.clone()));
        }
    }

    /// Takes in the rows of `other`. Only the slots that both fill may be read from now on.
    pub fn unite(&mut self, mut other: Self) {
        self.compute_postponed();
        other.compute_postponed();
        self.routes.append(&mut other.routes);
    }

    /// Makes one step of the routes that have one origin, unless they keep rows.
    fn gather(&mut self) {
        let is_plain = |route: &Route| !route.steps.iter().any(|step| step.operation.keeps_rows());
        let mut rest = std::mem::take(&mut self.routes);
        while !rest.is_empty() {
            let mut route = rest.remove(0);
            let twins = rest
                .extract_if(.., |it| it.origin == route.origin && is_plain(it) && is_plain(&route));
            let mut branches: Vec<_> = twins.map(|twin| twin.steps).collect();
            if !branches.is_empty() {
                branches.insert(0, route.steps);
                route.steps = vec![Operation::Union(branches).into()];
            }
            self.routes.push(route);
        }
    }

    /// For each origin, the steps that these named columns need, and no others.
    pub fn finish(mut self, columns: Vec<(String, Expr)>) -> Vec<(Origin, Pipeline)> {
        let fields =
            columns.iter().map(|(name, expr)| Field::new(name, expr.data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let output: Vec<Slot> = columns.into_iter().map(|(_, expr)| self.slot_of(expr)).collect();
        self.compute_postponed();
        self.gather();
        let pipeline = |Route { origin, input, steps }| {
            let mut live = BTreeSet::from_iter(output.iter().copied());
            let mut steps = needed(steps, &mut live.clone());
            share_calls(&mut steps, &self.slots);
            let steps = needed(steps, &mut live);
            let is_used = input.iter().map(|slot| live.contains(slot)).collect();
            let (output, schema) = (output.clone(), schema.clone());
            (origin, Pipeline { input, is_used, steps, output, schema })
        };
        self.routes.into_iter().map(pipeline).collect()
    }

    /// As [`finish`](Self::finish), for rows that nobody sees the names of.
    pub fn finish_with(self, columns: Vec<Expr>) -> Vec<(Origin, Pipeline)> {
        self.finish(columns.into_iter().map(|expr| (String::new(), expr)).collect())
    }
}

impl Route {
    /// Puts the steps `ahead`, which come last first and read `needed`, as early as they can go.
    fn hoist(&mut self, ahead: Vec<Operation>, mut needed: BTreeSet<Slot>) {
        let (mut ahead, mut behind) =
            (Vec::from_iter(ahead.into_iter().map(Step::from)), Vec::new());
        while let Some(step) = self.steps.pop_if(|step| match &step.operation {
            Operation::Compute(..) => true,
            Operation::Explode { item, .. } => !needed.contains(item),
            Operation::Join(join) => !join.columns.iter().any(|slot| needed.contains(slot)),
            _ => false,
        }) {
            match &step.operation {
                Operation::Compute(slot, expr) if needed.contains(slot) => {
                    expr.reads(&mut needed);
                    ahead.push(step);
                }
                _ => behind.push(step),
            }
        }
        self.steps.extend(behind.into_iter().chain(ahead).rev());
    }
}

/// Those of `steps` that the slots in `live` need. It leaves there the slots that these read.
fn needed(steps: Vec<Step>, live: &mut BTreeSet<Slot>) -> Vec<Step> {
    let mut kept = Vec::new();
    for Step { mut operation, .. } in steps.into_iter().rev() {
        let after = live.clone();
        match &mut operation {
            Operation::Compute(slot, _) if !live.remove(slot) => continue,
            Operation::Compute(_, expr) | Operation::Filter(expr, _) => expr.reads(live),
            Operation::Scan(scan) if !live.remove(&scan.result) => continue,
            Operation::Scan(scan) => live.extend(scan.keys.iter().chain(&scan.arguments)),
            Operation::Explode { array, item, .. } => {
                live.remove(item);
                live.insert(*array);
            }
            Operation::Join(join) => {
                live.extend(&join.keys);
                join.condition.iter().for_each(|condition| condition.reads(live));
                live.retain(|slot| !join.columns.contains(slot));
            }
            Operation::Distinct(it) => {
                live.extend(it.keys.iter().copied().chain(it.expiry.map(|it| it.at)))
            }
            Operation::WatermarkAssigner(clock) if !live.remove(&clock.output) => continue,
            Operation::WatermarkAssigner(clock) => live.extend([clock.input]),
            Operation::StreamJoin(join, side) => {
                let Side { keys, columns, .. } = &join.sides[*side];
                *live = keys.iter().chain(columns).copied().collect();
            }
            Operation::Sort(sort) => live.extend(sort.keys.iter().map(|key| key.slot)),
            Operation::Union(branches) => {
                live.clear();
                for branch in branches {
                    let mut own = after.clone();
                    *branch = needed(std::mem::take(branch), &mut own);
                    live.append(&mut own);
                }
            }
        }
        kept.push(Step { operation, live: after.into_iter().collect() });
    }
    kept.reverse();
    kept
}
