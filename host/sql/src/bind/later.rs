//! What a clause has asked for, until it is known which flow that belongs to: the one before an
//! aggregate, or the one after it.

use std::collections::BTreeSet;

use sqlparser::ast;
use wasmhost_functions::expr::{Expr, Form, Node, Slot};

use super::flow::{Flow, Term};
use crate::plan::{Operation, Operator, Scan, Slots};

/// Constants that build on each other would spell out to any size.
const MAX_CONSTANT_PARTS: usize = 1000;

#[derive(Default)]
pub struct Later {
    pub columns: Vec<(Slot, Expr)>,
    /// Unlike other calls, scans are operators, since they must see each row exactly once,
    /// whatever CASE or later WHERE stands around them.
    pub scans: Vec<Scan>,
    /// The step of a generator, and the slot of its items.
    pub explosion: Option<(Operation, Slot)>,
}

impl Later {
    /// A slot that will hold the value of `expr`.
    pub fn slot_of(&mut self, expr: Expr, slots: &Slots) -> Slot {
        let slot = slots.next();
        self.columns.push((slot, expr));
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
        Term { expr, fingerprint }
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
    /// of those has changed no state. `having` comes before the steps.
    pub fn add_to(self, flow: &mut Flow, having: Option<(Expr, &ast::Expr)>) {
        let (after_explosion, mut columns) = (self.due_after_explosion(), self.columns);
        let results = self.scans.iter().map(|scan| scan.result);
        let mut unfilled = Vec::from_iter(results.chain(self.explosion.as_ref().map(|it| it.1)));
        let mut compute_ready = |flow: &mut Flow, unfilled: &[Slot]| {
            let mut waiting = BTreeSet::from_iter(unfilled.iter().copied());
            let ready = columns.extract_if(.., |(slot, expr)| {
                let mut read = BTreeSet::new();
                expr.reads(&mut read);
                let is_early = !unfilled.is_empty() && after_explosion.contains(slot);
                let is_ready = read.is_disjoint(&waiting) && !is_early;
                if !is_ready {
                    waiting.insert(*slot);
                }
                is_ready
            });
            ready.for_each(|(slot, expr)| flow.compute(slot, expr));
        };
        compute_ready(flow, &unfilled);
        having.into_iter().for_each(|(condition, written)| flow.filter(condition, written));
        for scan in self.scans {
            flow.pass_through(Operator::Scan(scan), None);
            unfilled.remove(0);
            compute_ready(flow, &unfilled);
        }
        if let Some((explosion, _)) = self.explosion {
            flow.add(explosion);
            compute_ready(flow, &[]);
        }
    }
}
