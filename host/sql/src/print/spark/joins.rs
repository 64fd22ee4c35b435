//! Joins, and what becomes of a record on which ON fails.

use std::collections::BTreeSet;

use wasmhost_functions::expr::{Form, Logical, Slot};

use super::expression::{Stage, is, moves_a_time};
use super::printer::{Printer, known, not_on_spark};
use super::select::{Check, Select, first_reason};
use crate::bind::Planned;
use crate::plan::{IntervalJoin, JoinKind, JoinSide};

impl Printer<'_> {
    pub fn interval_join(
        &mut self,
        join: &IntervalJoin,
        [left, right]: [Select; 2],
    ) -> Planned<Select> {
        if !matches!(join.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Full | JoinKind::Semi)
        {
            return Err(not_on_spark(format!("a {} of streams", join.kind.name())));
        }
        let (mut left, right) =
            (self.side(&join.sides[0], left)?, self.side(&join.sides[1], right)?);
        self.join(&mut left, join.kind, right, known(&join.on)?).map(|()| left)
    }

    /// One input of a join within a time bound. Its record follows the columns of the item that it is of.
    fn side(&mut self, side: &JoinSide, mut rows: Select) -> Planned<Select> {
        const RECORD: Slot = Slot::MAX;
        let slots = BTreeSet::from_iter(side.columns.iter().copied());
        let mut columns = Vec::from_iter(slots.iter().copied().zip(rows.names(slots.clone())?));
        let record = rows.record.clone().unwrap_or_default();
        columns.insert(side.leading.min(columns.len()), (RECORD, record));
        let mut select = self.project(columns, None, |items| rows.text(items));
        select.record = select.columns.remove(&RECORD);
        Ok(select)
    }

    /// `on` is an AND of its terms.
    pub fn join(
        &mut self,
        left: &mut Select,
        kind: JoinKind,
        mut right: Select,
        on: &Logical,
    ) -> Planned<()> {
        [&mut *left, &mut right].into_iter().try_for_each(|side| self.check_times(on, side))?;
        let theirs = right.columns.clone();
        left.columns.extend(theirs.clone());
        let (stage, mut terms, mut of_pairs) = (Stage::On(&theirs), Vec::new(), Vec::new());
        let is_of_right = |it: &Logical| {
            stage.is_of_other_side(it) && it.reads().iter().all(|slot| theirs.contains_key(slot))
        };
        for term in &on.arguments {
            if let (Form::Operator(symbol), [a, b]) = (&term.form, &term.arguments[..])
                && symbol == "="
                && a.data_type.is_string() == b.data_type.is_string()
                && !stage.is_of_other_side(a)
                && is_of_right(b)
            {
                // Each side checks its own key.
                let (a, guards) =
                    (self.expression(a, left, stage)?, std::mem::take(&mut self.guards));
                terms.push(format!("({a} = {})", self.expression(b, &mut right, Stage::Rows)?));
                self.guards = guards;
            } else if stage.is_of_other_side(term) {
                let earlier = std::mem::take(&mut left.checks);
                let sql = self.expression(term, left, stage)?;
                let checks = std::mem::replace(&mut left.checks, earlier);
                terms.push(passing_failures(sql, &checks, kind));
                of_pairs.extend(checks.into_iter().filter(|_| kind.has_pairs()));
            } else {
                let sql = self.expression(term, left, stage)?;
                self.guards.push(format!("NOT {}", is(&sql, false)));
                terms.push(sql);
            }
        }
        self.guards.clear();
        let records = left.record.clone().zip(right.record.clone());
        let words = match kind {
            JoinKind::Inner => "INNER",
            JoinKind::Left => "LEFT",
            JoinKind::Full => "FULL",
            JoinKind::Semi => "LEFT SEMI",
            JoinKind::Anti => "LEFT ANTI",
            JoinKind::Mark(_) => return Err(not_on_spark("this subquery")),
        };
        left.join(words, right, &terms.join(" AND "));
        if let (JoinKind::Full, Some((own, other))) = (kind, records) {
            left.record = Some(format!("coalesce({own}, {other})"));
        }
        left.checks = of_pairs;
        Ok(())
    }

    /// Has `side` reject the rows whose own times overflow in `expr`, since ON cannot try those.
    fn check_times(&mut self, expr: &Logical, side: &mut Select) -> Planned<()> {
        if moves_a_time(expr) && expr.reads().iter().all(|slot| side.columns.contains_key(slot)) {
            return self.expression(expr, side, Stage::Rows).map(drop);
        }
        // Any other operation may guard its operands.
        let is_plain =
            matches!(&expr.form, Form::Operator(it) if !["OR", "CASE"].contains(&it.as_str()));
        expr.arguments.iter().filter(|_| is_plain).try_for_each(|it| self.check_times(it, side))
    }
}

/// A `term` that also holds of the pairs that fail its `checks`, so that those can be rejected after the join.
fn passing_failures(term: String, checks: &[Check], kind: JoinKind) -> String {
    let reason = first_reason(checks);
    match checks {
        [] => term,
        _ if kind.has_pairs() => format!("({term} OR {reason} IS NOT NULL)"),
        // No pair comes out of such a join, so one that fails is only no match.
        _ => format!("({term} AND {reason} IS NULL)"),
    }
}
