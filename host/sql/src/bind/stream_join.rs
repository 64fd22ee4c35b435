//! A join of two streams, and the bound on their times that lets it forget rows.

use std::ops::RangeInclusive;

use arrow::datatypes::Field;
use sqlparser::ast::{self, BinaryOperator};
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::compare::connective;
use wasmhost_functions::constant_micros;
use wasmhost_functions::expr::{Expr, Node};

use super::Planned;
use super::binder::{Binder, explained};
use super::flow::{Flow, Term};
use super::join::{Matching, comparable_keys, own_slots};
use super::query::Planner;
use super::scope::Column;
use super::time::Timed;
use crate::plan::{JoinKind, JoinSide, Operator, StreamJoin};

/// So many times the left side's time, so many times the right's, and so many microseconds.
#[derive(Clone, Copy)]
struct Sum {
    left: i128,
    right: i128,
    micros: i128,
}

impl Planner<'_> {
    /// Gives both sides slots and fingerprints of their own, since they may be one source.
    pub fn set_apart(&mut self, sides: [&mut Flow; 2]) {
        self.stream_joins += 1;
        let number = self.stream_joins;
        for (side, name) in sides.into_iter().zip(["left", "right"]) {
            own_slots(side);
            let timed = std::mem::take(&mut side.timed);
            for Column { term, .. } in &mut side.columns {
                let old = timed
                    .get(&term.fingerprint)
                    .filter(|_| term.expr.data_type == types::timestamp());
                *term = Term::new(
                    term.expr.clone(),
                    format!("{} on the {name} of join {number}", term.fingerprint),
                );
                side.timed.extend(old.map(|it| {
                    (term.fingerprint.clone(), Timed { time: term.expr.clone(), ..it.clone() })
                }));
            }
        }
    }

    /// `conditions` are those that every pair must meet, among which the bound is looked for.
    pub fn join_streams(
        &mut self,
        mut flows: [Flow; 2],
        kind: JoinKind,
        matching: Matching,
        conditions: &[&ast::Expr],
    ) -> Planned {
        if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            return Err(Diagnostic::unsupported("a semi or anti join of two streams"));
        }
        let on = matching.logical();
        let Matching { keys, others, .. } = matching;
        let (times, later) = self.bound(&flows, &keys, conditions)?;
        let reaches = [later.clone(), -later.end()..=-later.start()];
        let keys = keys.into_iter().map(|pair| {
            let fingerprints = pair.each_ref().map(|it| it.fingerprint.clone());
            Ok((comparable_keys(pair)?, fingerprints))
        });
        let keys = keys.collect::<Planned<Vec<_>>>()?;

        let sides = [0, 1].map(|at| {
            let (flow, own, other) = (&mut flows[at], &times[at], &times[1 - at]);
            let lifetime = reaches[at].end().saturating_add(other.lag).saturating_add(1);
            let terms: Vec<Term> = flow.columns.iter().map(|column| column.term.clone()).collect();
            let key_field = |(exprs, names): &(Vec<Expr>, [String; 2])| {
                Field::new(&names[at], exprs[at].data_type.clone(), true)
            };
            let leading =
                flow.columns.chunk_by(|a, b| a.owner == b.owner).next().map_or(0, <[_]>::len);
            let time = flow.slot_of(own.time.clone());
            let side = JoinSide {
                keys: keys.iter().map(|(exprs, _)| flow.slot_of(exprs[at].clone())).collect(),
                time,
                fields: terms.iter().map(Term::field).collect(),
                columns: terms.into_iter().map(|it| flow.slot_of(it.expr)).collect(),
                reach: reaches[at].clone(),
                lifetime,
                key_fields: keys.iter().map(key_field).collect(),
                leading,
            };
            self.require_punctual(flow, own);
            // Only the time that bounds the join stays near the watermark.
            flow.timed.retain(|_, it| matches!(it.time.node, Node::Column(slot) if slot == time));
            flow.timed.values_mut().for_each(|it| it.lag = it.lag.max(lifetime - 1));
            side
        });
        let title = flows
            .each_ref()
            .map(|flow| format!("`{}`", flow.columns.first().map_or("", |it| &it.owner)))
            .join(" and ");
        let condition = explained("AND", others, |all| connective(false, all))?;
        let (is_outer, branch) = (kind == JoinKind::Left, self.branch());
        let join = StreamJoin { title, is_outer, sides, condition, on, branch };

        let [mut left, mut right] = flows;
        left.columns.append(&mut right.columns);
        if !is_outer {
            left.timed.append(&mut right.timed);
        }
        left.file = None;
        left.pass_through(Operator::StreamJoin(join.into()), Some(right));
        Ok(left)
    }

    /// A time of each side, and how much later than the left one the right one can be.
    fn bound(
        &mut self,
        flows: &[Flow; 2],
        keys: &[[Term; 2]],
        conditions: &[&ast::Expr],
    ) -> Planned<([Timed; 2], RangeInclusive<i64>)> {
        let both = [flows[0].columns.as_slice(), &flows[1].columns].concat();
        let [lefts, rights] = flows.each_ref().map(|flow| {
            let timed = flow
                .columns
                .iter()
                .filter_map(|it| Some((it, flow.timed.get(&it.term.fingerprint)?)));
            timed.collect::<Vec<_>>()
        });
        let (Some((a, _)), Some((b, _))) = (lefts.first(), rights.first()) else {
            let diagnostic = Diagnostic::new(
                "a join of two streams would hold their rows for ever without a watermarked \
                 TIMESTAMP on each side",
            );
            return Err(diagnostic.help(
                "add `WATERMARK FOR time AS time - INTERVAL 10 MINUTES` to both, and a bound \
                 on their times to ON; \
                 or declare one side with CREATE TABLE",
            ));
        };
        for (left, right) in
            lefts.iter().flat_map(|left| rights.iter().map(move |right| (left, right)))
        {
            let times = [left.0, right.0].map(|column| column.term.fingerprint.as_str());
            let equal = keys
                .iter()
                .any(|pair| pair.each_ref().map(|it| it.fingerprint.as_str()) == times)
                .then_some(0_i128);
            let (mut least, mut most) = (equal, equal);
            for (larger, smaller, by) in conditions.iter().flat_map(|it| inequalities(it)) {
                let mut sum = |written| Binder::new(self, &both, "ON").sum(written, times);
                match sum(larger).zip(sum(smaller)).map(|(a, b)| add(a, b, -1)) {
                    Some(Sum { left: -1, right: 1, micros }) => {
                        least = least.max(Some(by - micros))
                    }
                    Some(Sum { left: 1, right: -1, micros }) => {
                        most = Some(most.map_or(micros - by, |it| it.min(micros - by)))
                    }
                    _ => {}
                }
            }
            let fits =
                |bound: Option<i128>| i64::try_from(bound?).ok().filter(|it| *it != i64::MIN);
            if let Some((least, most)) = fits(least).zip(fits(most)) {
                return Ok(([left.1.clone(), right.1.clone()], least..=most));
            }
        }
        let [a, b] = [a, b].map(|it| format!("{}.{}", it.owner, it.name));
        Err(Diagnostic::new(
            "a join of two streams would hold their rows for ever without both a \
             lower and an upper bound on their times",
        )
        .help(format!(
            "add to ON a condition such as \
             `AND {b} BETWEEN {a} AND {a} + INTERVAL 1 HOUR`"
        )))
    }
}

/// What a condition says, as pairs of which the first exceeds the second by at least a number.
fn inequalities(condition: &ast::Expr) -> Vec<(&ast::Expr, &ast::Expr, i128)> {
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

fn add(a: Sum, b: Sum, sign: i128) -> Sum {
    Sum {
        left: a.left + sign * b.left,
        right: a.right + sign * b.right,
        micros: a.micros + sign * b.micros,
    }
}

impl Binder<'_, '_> {
    /// `written`, if it is made of `times` and constant intervals by adding and subtracting.
    fn sum(&mut self, written: &ast::Expr, times: [&str; 2]) -> Option<Sum> {
        let known = self.planner.catalog.unknown.borrow().len();
        let term = self.term(written);
        // WHERE may name columns that a later join brings. It is bound in earnest after that.
        self.planner.catalog.unknown.borrow_mut().truncate(known);
        let Term { expr, fingerprint } = term.ok()?;
        match written {
            _ if times.contains(&fingerprint.as_str()) => {
                let [left, right] = times.map(|time| (fingerprint == time).into());
                Some(Sum { left, right, micros: 0 })
            }
            _ if let Some(micros) = constant_micros(&expr) => {
                Some(Sum { left: 0, right: 0, micros: micros.into() })
            }
            ast::Expr::Nested(inner) => self.sum(inner, times),
            ast::Expr::BinaryOp {
                left,
                op: op @ (BinaryOperator::Plus | BinaryOperator::Minus),
                right,
            } => {
                let sign = if *op == BinaryOperator::Plus { 1 } else { -1 };
                Some(add(self.sum(left, times)?, self.sum(right, times)?, sign))
            }
            _ => None,
        }
    }
}
