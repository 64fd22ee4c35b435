//! A join of two streams that has a bound on their times, which lets it forget rows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::BooleanArray;
use sqlparser::ast::{self, BinaryOperator};
use wasmhost_functions::constant_micros;
use wasmhost_functions::expr::{Expr, Node};

use super::Planned;
use super::binder::Binder;
use super::flow::{Flow, Term};
use super::matching::{Matching, comparable_keys, inequalities};
use super::query::Planner;
use super::stream_join::title;
use super::time::Timed;
use crate::plan::{Change, IntervalJoin, JoinKind, JoinSide, Operator};

/// A time of each side, and how much later than the left one the right one can be.
pub struct Bound {
    times: [Timed; 2],
    later: RangeInclusive<i64>,
}

/// So many times the left side's time, so many times the right's, and so many microseconds.
#[derive(Clone, Copy)]
struct Sum {
    left: i128,
    right: i128,
    micros: i128,
}

impl Planner<'_> {
    pub fn join_within(
        &mut self,
        left: &mut Flow,
        mut right: Flow,
        kind: JoinKind,
        matching: Matching,
        Bound { times, later }: Bound,
    ) -> Planned<()> {
        let always = || Expr::constant(Arc::new(BooleanArray::from(vec![true])));
        let (on, condition) = (matching.logical(), matching.condition()?.unwrap_or_else(always));
        let reaches = [later.clone(), -later.end()..=-later.start()];
        let keys = matching.keys.into_iter().map(comparable_keys).collect::<Planned<Vec<_>>>()?;
        let title = title([left, &right]);
        let sides = [(0, &mut *left), (1, &mut right)].map(|(at, flow)| {
            let (own, other) = (&times[at], &times[1 - at]);
            let lifetime = reaches[at].end().saturating_add(other.lag).saturating_add(1);
            let terms: Vec<Term> = flow.columns.iter().map(|column| column.term.clone()).collect();
            let leading =
                flow.columns.chunk_by(|a, b| a.owner == b.owner).next().map_or(0, <[_]>::len);
            let time = flow.slot_of(own.time.clone());
            let side = JoinSide {
                keys: keys.iter().map(|pair| flow.slot_of(pair[at].expr.clone())).collect(),
                time,
                fields: terms.iter().map(Term::field).collect(),
                columns: terms.into_iter().map(|it| flow.slot_of(it.expr)).collect(),
                reach: reaches[at].clone(),
                lifetime,
                key_fields: keys.iter().map(|pair| pair[at].field()).collect(),
                leading,
            };
            self.require_punctual(flow, own);
            // Only the time that bounds the join stays near the watermark.
            flow.timed.retain(|_, it| matches!(it.time.node, Node::Column(slot) if slot == time));
            flow.timed.values_mut().for_each(|it| it.lag = it.lag.max(lifetime - 1));
            side
        });
        match kind {
            JoinKind::Inner => left.timed.append(&mut right.timed),
            JoinKind::Full => left.timed.clear(),
            _ => {}
        }
        if kind.has_pairs() {
            left.columns.extend(right.columns.clone());
        }
        (left.file, left.group_key, left.keys) = (None, None, Vec::new());
        let keeps_all = left.level + right.level == 0;
        let join =
            IntervalJoin { title, kind, sides, condition, keeps_all, on, branch: self.branch() };
        left.pass_through(Operator::IntervalJoin(join.into()), Some(right), Change::Append);
        Ok(())
    }

    /// What the `keys` and the `conditions`, which every pair must meet, say of the sides' times.
    pub fn bound(
        &mut self,
        flows: [&Flow; 2],
        keys: &[[Term; 2]],
        conditions: &[&ast::Expr],
    ) -> Option<Bound> {
        let both = [flows[0].columns.as_slice(), &flows[1].columns].concat();
        let [lefts, rights] = flows.map(|flow| {
            let timed = flow.columns.iter();
            let timed = timed.filter_map(|it| Some((it, flow.timed.get(&it.term.fingerprint)?)));
            let mut timed = Vec::from_iter(timed);
            timed.sort_by_key(|(column, _)| column.term.expr.data_type.is_nested());
            timed
        });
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
                return Some(Bound {
                    times: [left.1.clone(), right.1.clone()],
                    later: least..=most,
                });
            }
        }
        None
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
        let Term { expr, fingerprint } = self.try_term(written)?;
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
