//! What a pair of joined rows must meet.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, BinaryOperator};
use wasmhost_functions::compare::{comparable, connective};
use wasmhost_functions::expr::{Expr, Form, Logical, Slot};

use super::Planned;
use super::binder::{Binder, applied, explained};
use super::flow::Term;
use super::later::reads;
use super::scope::Column;

#[derive(Clone, Default)]
pub struct Matching {
    /// Values that must be equal: the left side's, then the right side's.
    pub keys: Vec<[Term; 2]>,
    pub others: Vec<Term>,
    /// A value of the one side, and two of the other that it must lie between.
    pub range: Option<[Term; 3]>,
    /// The keys and the others, in the order written.
    pub written: Vec<Option<Arc<Logical>>>,
}

/// The slots of the left side's columns, and those of the right side's.
pub struct Sides([BTreeSet<Slot>; 2]);

impl Sides {
    pub fn new(sides: [&[Column]; 2]) -> Self {
        Self(sides.map(|side| reads(side.iter().map(|it| &it.term.expr))))
    }

    /// The one side that `term` depends on.
    pub fn of(&self, term: &Term) -> Option<usize> {
        let read = reads([&term.expr]);
        self.0.iter().position(|side| !read.is_empty() && read.is_subset(side))
    }

    /// The operands of a `condition` that has one of each side equal, the left first.
    pub fn keys(&self, condition: &ast::Expr, binder: &mut Binder) -> Option<[Term; 2]> {
        let ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition else {
            return None;
        };
        let mut pair = [binder.try_term(left)?, binder.try_term(right)?];
        pair.sort_by_key(|term| self.of(term));
        (pair.each_ref().map(|term| self.of(term)) == [Some(0), Some(1)]).then_some(pair)
    }
}

impl Matching {
    pub fn add(
        &mut self,
        condition: &ast::Expr,
        sides: &Sides,
        binder: &mut Binder,
    ) -> Planned<()> {
        match sides.keys(condition, binder) {
            Some(pair) => self.add_keys(pair),
            None => self.add_other(binder.truth(condition)?),
        }
        Ok(())
    }

    pub fn add_keys(&mut self, pair: [Term; 2]) {
        let operands = pair.iter().map(|key| key.expr.logical.clone());
        self.written.push(Logical::new(Form::Operator("=".into()), operands, &DataType::Boolean));
        self.keys.push(pair);
    }

    pub fn add_other(&mut self, condition: Term) {
        self.written.push(condition.expr.logical.clone());
        self.others.push(condition);
    }

    /// All of it as one condition.
    pub fn logical(&self) -> Option<Arc<Logical>> {
        Logical::new(Form::Operator("AND".into()), self.written.clone(), &DataType::Boolean)
    }

    /// All but its keys as one condition.
    pub fn condition(&self) -> Planned<Option<Expr>> {
        let others = Vec::from_iter(self.others.iter().map(|it| it.expr.clone()));
        let form = Form::Operator("AND".into());
        let all = |others| applied(form, "AND", others, |others| connective(false, others));
        (!others.is_empty()).then(|| all(others)).transpose()
    }
}

/// Values in the one type that they are compared in.
pub fn comparable_keys<const N: usize>(terms: [Term; N]) -> Planned<[Term; N]> {
    let exprs = terms.iter().map(|key| key.expr.clone()).collect();
    let mut exprs = explained("=", exprs, comparable)?.into_iter();
    Ok(terms.map(|Term { expr, fingerprint }| {
        let compared = exprs.next().unwrap_or(expr.clone());
        Term { expr: compared.meaning(Form::Implicit("ON"), [expr.logical]), fingerprint }
    }))
}

/// What a condition says, as pairs of which the first exceeds the second by at least a number.
pub fn inequalities(condition: &ast::Expr) -> Vec<(&ast::Expr, &ast::Expr, i128)> {
    match condition {
        ast::Expr::Between { expr, negated: false, low, high } => {
            vec![(expr, low, 0), (high, expr, 0)]
        }
        ast::Expr::BinaryOp { left, op, right } => match op {
            BinaryOperator::Gt => vec![(left, right, 1)],
            BinaryOperator::GtEq => vec![(left, right, 0)],
            BinaryOperator::Lt => vec![(right, left, 1)],
            BinaryOperator::LtEq => vec![(right, left, 0)],
            BinaryOperator::Eq => vec![(left, right, 0), (right, left, 0)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

impl Binder<'_, '_> {
    /// `written`, if it can be bound here. WHERE may name columns that a later join brings, and is
    /// bound in earnest after that.
    pub fn try_term(&mut self, written: &ast::Expr) -> Option<Term> {
        let (known, depth) = (self.planner.catalog.unknown.borrow().len(), self.depth);
        let term = self.term(written);
        self.depth = depth;
        let unknown = self.planner.catalog.unknown.borrow_mut().split_off(known);
        term.ok().filter(|_| unknown.is_empty())
    }
}
