//! Subqueries within expressions. Each becomes a join.
//!
//! | Subquery | Join |
//! |---|---|
//! | `EXISTS`, `NOT EXISTS` or `IN`, as one of the conditions of WHERE | Semi or anti |
//! | `EXISTS` elsewhere | One that marks each row |
//! | `IN` elsewhere | That, and a second which marks the rows that meet a NULL |
//! | A value | Left, to an aggregate |
//!
//! The conditions of a subquery's WHERE that name the query around it move into that join.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::{DataType, Int64Type};
use sqlparser::ast::{self, SetExpr, UnaryOperator, Value};
use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::{Expr, Slot};

use super::aggregation::{Aggregation, only_if};
use super::binder::{Binder, operator, value};
use super::flow::{Flow, Term};
use super::join::slots_of;
use super::later::{Later, reads};
use super::matching::{Matching, Sides, comparable_keys};
use super::query::Planner;
use super::scope::Column;
use super::stream_join::rename;
use super::{Planned, refuse};
use crate::plan::JoinKind;

/// What ties a subquery to the query around it.
pub struct Correlation {
    /// The columns of that.
    pub outer: Vec<Column>,
    /// What ends the fingerprints of its own.
    suffix: String,
    matching: Matching,
    /// The slots of its own that the join may bring.
    brought: Vec<Slot>,
    /// Present if it aggregates all its rows: how its columns are made of the totals. That is done
    /// after the join, since a count of no rows is 0, and not NULL.
    after: Option<Vec<(Slot, Expr)>>,
}

pub struct SubqueryJoin {
    flow: Flow,
    kind: JoinKind,
    matching: Matching,
    brought: Vec<Slot>,
}

/// One that has been planned.
struct Subquery {
    flow: Flow,
    ties: Correlation,
}

impl Correlation {
    pub fn is_used(&self) -> bool {
        !self.matching.written.is_empty()
    }

    /// Sets the columns of its FROM apart from the outer ones, which may be of the same source.
    pub fn enter(&mut self, flow: &mut Flow) -> Planned<()> {
        rename(flow, &self.suffix)?;
        self.brought = slots_of(&flow.columns);
        Ok(())
    }

    /// Moves one of the conditions of its WHERE into the join.
    pub fn lift(&mut self, condition: &ast::Expr, binder: &mut Binder) -> Planned<()> {
        self.matching.add(condition, &Sides::new([&self.outer, binder.columns]), binder)
    }

    /// Has the rest of its SELECT work on the rows of each outer row apart.
    pub fn divide(
        &mut self,
        aggregation: Option<&mut Aggregation>,
        later: &mut Later,
    ) -> Planned<()> {
        let has_windows = !later.windows.is_empty() || !later.scans.is_empty();
        refuse(&[(has_windows, "OVER in a correlated subquery")])?;
        let Some(aggregation) = aggregation else { return Ok(()) };
        let is_one_group = !aggregation.has_keys();
        self.group(aggregation)?;
        if is_one_group {
            let feature = "HAVING or a subquery in a correlated aggregate without GROUP BY";
            refuse(&[(!later.is_plain(), feature)])?;
            self.after = Some(std::mem::take(&mut later.columns));
        }
        Ok(())
    }

    /// Adds the keys of the join to those of `aggregation`.
    fn group(&mut self, aggregation: &mut Aggregation) -> Planned<()> {
        if !self.matching.others.is_empty() {
            let what = "an aggregate or a value in a subquery that is correlated other than by `=`";
            return Err(Diagnostic::unsupported(what).help("use a join and GROUP BY"));
        }
        for pair in &mut self.matching.keys {
            let [outer, inner] = comparable_keys(pair.clone())?;
            let inner = Term::new(inner.expr, format!("{} as compared", inner.fingerprint));
            *pair = [outer, aggregation.add_key(inner)?];
        }
        self.brought = aggregation.filled();
        Ok(())
    }
}

impl SubqueryJoin {
    /// The slots that it fills.
    pub fn fills(&self) -> impl Iterator<Item = Slot> + use<> {
        match self.kind {
            JoinKind::Mark(slot) => vec![slot],
            JoinKind::Left => self.brought.clone(),
            _ => Vec::new(),
        }
        .into_iter()
    }

    /// The slots that it needs of the outer rows.
    pub fn reads(&self) -> BTreeSet<Slot> {
        let Matching { keys, others, .. } = &self.matching;
        let mut read = reads(keys.iter().map(|[outer, _]| outer).chain(others).map(|it| &it.expr));
        read.retain(|slot| !self.brought.contains(slot));
        read
    }
}

impl Subquery {
    /// Its one column.
    fn value(&mut self) -> Planned<Term> {
        let [only] = self.flow.columns.as_slice() else {
            let count = self.flow.columns.len();
            return Err(Diagnostic::new(format!(
                "this subquery must give one column, not {count}"
            )));
        };
        let mut term = only.term.clone();
        if self.ties.after.is_none() {
            let slot = self.flow.move_to_new_slot(&mut term.expr);
            self.ties.brought.push(slot);
        }
        let term = Term::new(term.expr, format!("({}){}", term.fingerprint, self.ties.suffix));
        term.describe(&self.flow.slots);
        Ok(term)
    }

    /// Leaves it with one row for each outer row at most, and gives the `value` of that.
    fn single(&mut self, value: Term, planner: &mut Planner) -> Planned<Term> {
        if self.ties.after.is_some() || self.flow.is_single_row() && !self.ties.is_used() {
            return Ok(value);
        }
        self.flow.timed.clear();
        let mut aggregation = Aggregation::new(&self.flow, false);
        let first = aggregation.builtin("first", value.clone())?;
        let count = aggregation.builtin("count", super::binder::value(&Value::Boolean(true))?)?;
        self.ties.group(&mut aggregation)?;
        aggregation.finish(&mut self.flow, planner)?;
        Ok(Term { expr: only_if(Some(&at_most_one(count.expr)), first.expr), ..value })
    }

    fn join(self, kind: JoinKind) -> SubqueryJoin {
        let Self { mut flow, ties: Correlation { matching, mut brought, .. } } = self;
        flow.describe_columns();
        flow.columns.clear();
        if !kind.has_pairs() {
            let tested = matching.keys.iter().flatten().chain(&matching.others);
            let read = reads(tested.map(|it| &it.expr));
            brought.retain(|slot| read.contains(slot));
        }
        SubqueryJoin { flow, kind, matching, brought }
    }
}

/// True, but a row fails if its `count` is more.
fn at_most_one(count: Expr) -> Expr {
    count.map(DataType::Boolean, |counts, failures| {
        let counts = counts.as_primitive::<Int64Type>().iter().enumerate();
        for (row, count) in
            counts.clone().filter_map(|(row, it)| Some((row, it.filter(|n| *n > 1)?)))
        {
            failures.push(row, format!("a subquery that stands for one value has {count} rows"));
        }
        Ok(Arc::new(BooleanArray::from(vec![true; counts.len()])))
    })
}

impl Planner<'_> {
    pub fn join_subquery(&mut self, flow: &mut Flow, join: SubqueryJoin) -> Planned<()> {
        let SubqueryJoin { flow: inner, kind, matching, brought } = join;
        let has_weights = flow.weight.is_some() || inner.weight.is_some();
        refuse(&[(has_weights && !inner.is_table, "a subquery beside weighted rows")])?;
        // Each row stays one.
        let keys = (flow.group_key.clone(), flow.keys.clone());
        self.connect(flow, inner, brought, kind, matching)?;
        (flow.group_key, flow.keys) = keys;
        Ok(())
    }
}

impl Binder<'_, '_> {
    /// If `condition` can be a semi or an anti join, adds that, and says so.
    pub fn membership(&mut self, condition: &ast::Expr) -> Planned<bool> {
        let (is_negated, condition) = match condition {
            ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => (true, &**expr),
            other => (false, other),
        };
        let (subquery, kind) = match condition {
            ast::Expr::Exists { subquery, negated } => {
                let kind = if *negated == is_negated { JoinKind::Semi } else { JoinKind::Anti };
                (self.subquery(subquery)?, kind)
            }
            ast::Expr::InSubquery { expr, subquery, negated: false } if !is_negated => {
                let (value, mut subquery) = (self.term(expr)?, self.subquery(subquery)?);
                let own = subquery.value()?;
                subquery.ties.matching.add_keys([value, own]);
                (subquery, JoinKind::Semi)
            }
            _ => return Ok(false),
        };
        let can_join = subquery.ties.after.is_none();
        self.later.joins.extend(can_join.then(|| subquery.join(kind)));
        Ok(can_join)
    }

    pub fn exists(&mut self, query: &ast::Query) -> Planned<Term> {
        match self.subquery(query)? {
            subquery if subquery.ties.after.is_some() => value(&Value::Boolean(true)),
            subquery => Ok(self.mark(subquery)),
        }
    }

    /// Without a match it is NULL if a NULL could have been one.
    pub fn in_subquery(&mut self, written: &ast::Expr, query: &ast::Query) -> Planned<Term> {
        let (sought, mut equal) = (self.term(written)?, self.subquery(query)?);
        let sought = self.define(sought);
        if equal.ties.after.is_some() {
            return operator("=", vec![sought, self.value_of(equal)?]);
        }
        let own = equal.value()?;
        equal.ties.matching.add_keys([sought.clone(), own]);
        let is_found = self.mark(equal);

        let mut unknown = self.subquery(query)?;
        let mut is_null = operator("IS NULL", vec![unknown.value()?])?;
        if !unknown.ties.is_used() {
            is_null = self.planner.each_once(&mut unknown.flow, vec![is_null])?.remove(0);
            unknown.ties.brought = Vec::from_iter(reads([&is_null.expr]));
        }
        let either = operator("OR", vec![operator("IS NULL", vec![sought])?, is_null])?;
        unknown.ties.matching.add_other(either);
        let maybe = operator("AND", vec![self.mark(unknown), value(&Value::Null)?])?;
        operator("OR", vec![is_found, maybe])
    }

    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Planned<Term> {
        let subquery = self.subquery(query)?;
        self.value_of(subquery)
    }

    fn value_of(&mut self, mut subquery: Subquery) -> Planned<Term> {
        let value = subquery.value()?;
        let value = subquery.single(value, self.planner)?;
        match subquery.ties.after.take() {
            Some(after) => self.later.columns.extend(after),
            None => subquery.ties.brought = Vec::from_iter(reads([&value.expr])),
        }
        self.later.joins.push(subquery.join(JoinKind::Left));
        Ok(value)
    }

    /// Whether a row has a match in `subquery`.
    fn mark(&mut self, subquery: Subquery) -> Term {
        let (slot, expr) = self.planner.slots.reserve(&DataType::Boolean);
        let term = Term::new(expr, format!("a match{}", subquery.ties.suffix));
        term.describe(&self.planner.slots);
        self.later.joins.push(subquery.join(JoinKind::Mark(slot)));
        term
    }

    fn subquery(&mut self, query: &ast::Query) -> Planned<Subquery> {
        if !self.may_join || !self.variables.is_empty() {
            let place = if self.variables.is_empty() { self.clause } else { "a lambda" };
            return Err(Diagnostic::unsupported(format!("a subquery in {place}")));
        }
        self.totals_used += usize::from(self.is_trial);
        self.planner.subqueries += 1;
        let keyed = |it: &Column| Column { term: self.keyed(it.term.clone()), ..it.clone() };
        let mut ties = Some(Correlation {
            outer: self.columns.iter().map(keyed).collect(),
            suffix: format!(" in subquery {}", self.planner.subqueries),
            matching: Matching::default(),
            brought: Vec::new(),
            after: None,
        });
        let is_plain = query.order_by.is_none() && query.limit_clause.is_none();
        if matches!(*query.body, SetExpr::Select(_)) {
            self.planner.correlation = ties.take();
        }
        let flow = self.planner.query(query, false);
        let ties = self.planner.correlation.take().or(ties);
        let flow = flow?;
        let ties = ties.ok_or_else(|| Diagnostic::unsupported("this subquery"))?;
        refuse(&[(ties.is_used() && !is_plain, "ORDER BY or LIMIT in a correlated subquery")])?;
        Ok(Subquery { flow, ties })
    }
}
