//! What a clause has asked for, until it is known which flow that belongs to: the one before an
//! aggregate, or the one after it.

use std::collections::BTreeSet;

use sqlparser::ast;
use wasmhost_functions::expr::{Expr, Form, Node, Slot};

use super::flow::{Flow, Term};
use super::over::Windows;
use super::query::Planner;
use super::subquery::SubqueryJoin;
use super::{Planned, refuse};
use crate::plan::{Change, Operation, Operator, Scan, Slots};

/// Constants that build on each other would spell out to any size.
const MAX_CONSTANT_PARTS: usize = 1000;

#[derive(Default)]
pub struct Later {
    pub columns: Vec<(Slot, Expr)>,
    /// Those that its subqueries have become.
    pub joins: Vec<SubqueryJoin>,
    pub having: Option<(Expr, ast::Expr)>,
    pub windows: Vec<Windows>,
    pub qualify: Option<(Expr, ast::Expr)>,
    /// The columns that operators take as they are.
    taken: Vec<Slot>,
    /// Unlike other calls, scans are operators, since they must see each row exactly once,
    /// whatever CASE or later WHERE stands around them.
    pub scans: Vec<Scan>,
    /// The fingerprints of their arguments.
    pub scanned: Vec<String>,
    /// The step of a generator, and the slot of its items.
    pub explosion: Option<(Operation, Slot)>,
}

impl Later {
    /// A slot that will hold the value of `expr`.
    pub fn slot_of(&mut self, expr: Expr, slots: &Slots) -> Slot {
        let (slot, _) = slots.reserve(&expr.data_type);
        self.columns.push((slot, expr));
        slot
    }

    /// A slot that will hold `term`, for an operator to keep.
    pub fn column_of(&mut self, term: Term, slots: &Slots) -> Slot {
        if let Node::Column(slot) = term.expr.node {
            self.taken.push(slot);
            return slot;
        }
        let slot = self.slot_of(term.expr.clone(), slots);
        slots.describe(slot, term.field());
        slot
    }

    /// `term`, computed once however often it is used. A constant stays one.
    pub fn define(&mut self, Term { expr, fingerprint }: Term, slots: &Slots) -> Term {
        let expr = match expr.node {
            // A column's type does not depend on whether it was written as a literal.
            Node::Literal(value) if expr.data_type.is_integer() => {
                Expr::constant(value).meaning(Form::Widen, [expr.logical])
            }
            Node::Literal(value) | Node::Constant(value) => match expr.logical {
                Some(logical) if logical.parts().nth(MAX_CONSTANT_PARTS).is_some() => {
                    Expr::constant(value).meaning(Form::Folded(fingerprint.clone()), [])
                }
                logical => Expr { logical, ..Expr::constant(value) },
            },
            _ => Expr::column(self.slot_of(expr.clone(), slots), expr.data_type),
        };
        let term = Term { expr, fingerprint };
        term.describe(slots);
        term
    }

    /// Whether it has nothing but columns.
    pub fn is_plain(&self) -> bool {
        self.unfilled().is_empty() && self.having.is_none() && self.joins.is_empty()
    }

    /// The slots that its operators and its generator fill.
    fn unfilled(&self) -> BTreeSet<Slot> {
        let joined = self.joins.iter().flat_map(SubqueryJoin::fills);
        let results = self.windows.iter().flat_map(Windows::results);
        let scanned = self.scans.iter().map(|scan| scan.result);
        joined.chain(results).chain(scanned).chain(self.explosion.as_ref().map(|it| it.1)).collect()
    }

    /// A slot that it reads, and that is neither `available` nor one of its own.
    pub fn first_missing(&self, available: Vec<Slot>) -> Option<Slot> {
        let mut known = self.unfilled();
        known.extend(available.into_iter().chain(self.columns.iter().map(|(slot, _)| *slot)));
        let filters = self.having.iter().chain(&self.qualify).map(|(test, _)| test);
        let each = self.columns.iter().map(|(_, expr)| expr).chain(filters).map(|it| reads([it]));
        let read = each.chain(self.joins.iter().map(SubqueryJoin::reads)).flatten();
        read.chain(self.taken.iter().copied()).find(|slot| !known.contains(slot))
    }

    /// The columns that are to differ in each row of the generator, such as `uuid()`.
    fn due_after_explosion(&self) -> BTreeSet<Slot> {
        let Some((Operation::Explode { array, .. }, _)) = &self.explosion else {
            return BTreeSet::new();
        };
        let of_scans =
            self.scans.iter().flat_map(|scan| scan.call.arguments.iter().chain(&scan.keys));
        let mut needed: BTreeSet<Slot> = of_scans.chain([array]).copied().collect();
        let is_due = |(slot, expr): &&(Slot, Expr)| {
            if needed.contains(slot) {
                expr.reads(&mut needed);
                return false;
            }
            expr.is_volatile()
        };
        self.columns.iter().rev().filter(is_due).map(|(slot, _)| *slot).collect()
    }

    /// Each step comes after all columns that do not need it, so that a record which fails in one
    /// of those has changed no state.
    pub fn add_to(mut self, flow: &mut Flow, planner: &mut Planner) -> Planned<()> {
        if let Some(at) = self.scans.iter().position(|it| it.call.function.function.has_timers()) {
            let scan = self.scans.remove(at);
            planner.scan_with_timers(flow, scan, &mut self)?;
        }
        let (late, unfilled) = (self.due_after_explosion(), self.unfilled());
        let mut waiting = Waiting { columns: self.columns, unfilled, late };
        waiting.fill([], flow);
        for join in self.joins {
            waiting.check(join.reads(), "a subquery that depends on a window function")?;
            let filled = Vec::from_iter(join.fills());
            planner.join_subquery(flow, join)?;
            waiting.fill(filled, flow);
        }
        if let Some((test, written)) = self.having {
            waiting.check(reads([&test]), "HAVING on a window function or a generator")?;
            flow.filter(test, &written);
        }
        for windows in self.windows {
            waiting.check(windows.reads(), "a window function of another, or of a generator")?;
            let filled = Vec::from_iter(windows.results());
            planner.over(flow, windows)?;
            waiting.fill(filled, flow);
        }
        if let Some((test, written)) = self.qualify {
            waiting.check(reads([&test]), "QUALIFY on a scan or a generator")?;
            flow.filter(test, &written);
        }
        for scan in self.scans {
            check_scannable(flow)?;
            let result = scan.result;
            flow.pass_through(Operator::Scan(scan), None, Change::Append);
            waiting.fill([result], flow);
        }
        if let Some((explosion, item)) = self.explosion {
            flow.add(explosion);
            waiting.fill([item], flow);
        }
        Ok(())
    }
}

pub fn check_scannable(flow: &Flow) -> Planned<()> {
    let cannot = flow.is_table || flow.changes();
    refuse(&[(cannot, "a plugin's scan over a table, or over rows that can change")])
}

/// Columns that cannot be computed yet.
struct Waiting {
    columns: Vec<(Slot, Expr)>,
    /// What they wait for.
    unfilled: BTreeSet<Slot>,
    /// Those that wait for all of that.
    late: BTreeSet<Slot>,
}

impl Waiting {
    /// Computes those that have waited only for the slots that are now `filled`.
    fn fill(&mut self, filled: impl IntoIterator<Item = Slot>, flow: &mut Flow) {
        filled.into_iter().for_each(|slot| _ = self.unfilled.remove(&slot));
        let mut missing = self.unfilled.clone();
        let ready = self.columns.extract_if(.., |(slot, expr)| {
            let is_early = !self.unfilled.is_empty() && self.late.contains(slot);
            let is_ready = reads([&*expr]).is_disjoint(&missing) && !is_early;
            missing.extend((!is_ready).then_some(*slot));
            is_ready
        });
        ready.for_each(|(slot, expr)| flow.compute(slot, expr));
    }

    /// Refuses a `feature` unless the slots that it has `read` are there.
    fn check(&self, read: BTreeSet<Slot>, feature: &str) -> Planned<()> {
        let mut missing = self.columns.iter().map(|(slot, _)| slot).chain(&self.unfilled);
        refuse(&[(missing.any(|slot| read.contains(slot)), feature)])
    }
}

/// The slots that any of `exprs` reads.
pub fn reads<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> BTreeSet<Slot> {
    let mut slots = BTreeSet::new();
    exprs.into_iter().for_each(|expr| expr.reads(&mut slots));
    slots
}
