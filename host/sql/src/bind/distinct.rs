//! DISTINCT and DISTINCT ON.

use wasmhost_core::Diagnostic;
use wasmhost_functions::expr::{Expr, Slot};

use super::aggregation::Aggregation;
use super::binder::canonical_key;
use super::flow::{Flow, Term};
use super::query::Planner;
use super::{Planned, refuse};
use crate::plan::{Change, Columns, Distinct, Operator, Partitions, Sort, SortKey, TopN};

impl Planner<'_> {
    /// With `as_groups`, rows that never change become groups, which can be written as a table.
    pub fn distinct(&mut self, mut flow: Flow, as_groups: bool) -> Planned {
        let mut terms = Vec::from_iter(flow.columns.iter().map(|column| column.term.clone()));
        if as_groups && !flow.is_table && !flow.changes() {
            let mut columns = std::mem::take(&mut flow.columns);
            terms = self.group(&mut flow, terms)?;
            columns.iter_mut().zip(terms).for_each(|(column, term)| column.term = term);
            flow.columns = columns;
        } else {
            self.first_of_each(&mut flow, terms, false)?;
        }
        Ok(flow)
    }

    /// Makes a row of each value of `terms`, and gives those as it has them.
    pub fn group(&mut self, flow: &mut Flow, terms: Vec<Term>) -> Planned<Vec<Term>> {
        let mut aggregation = Aggregation::new(flow, false);
        let keys = terms.into_iter().map(|term| aggregation.add_key(term));
        let keys = keys.collect::<Planned<_>>()?;
        aggregation.finish(flow, self).map(|()| keys)
    }

    /// Lets only the first row with each of the values of `terms` pass.
    pub fn first_of_each(
        &mut self,
        flow: &mut Flow,
        terms: Vec<Term>,
        within_watermark: bool,
    ) -> Planned<()> {
        let exprs = terms.iter().map(|term| canonical_key("DISTINCT", term.expr.clone()));
        let exprs = exprs.collect::<Planned<Vec<_>>>()?;
        let field =
            |(term, expr): (&Term, &Expr)| Term { expr: expr.clone(), ..term.clone() }.field();
        let key_fields = terms.iter().zip(&exprs).map(field).collect();
        let keys: Vec<Slot> = exprs.into_iter().map(|expr| flow.slot_of(expr)).collect();
        if flow.is_table || flow.changes() {
            refuse(&[(within_watermark, "WITHIN WATERMARK on a table, or on rows that change")])?;
            flow.group_key = None;
            flow.keys.insert(0, terms.into_iter().map(|term| term.fingerprint).collect());
            let first = self.first_that_is_left(Columns { slots: keys, fields: key_fields });
            flow.pass_through(Operator::TopN(first), None, Change::Upsert);
            return Ok(());
        }
        // A key that is the time itself cannot come again once that is late.
        let among_keys = terms.iter().find_map(|it| {
            flow.timed.get(&it.fingerprint).filter(|_| it.expr.data_type.is_temporal())
        });
        let timed = match (among_keys, within_watermark) {
            (Some(timed), _) => Some((timed.clone(), 0)),
            (None, false) => None,
            (None, true) => {
                let timed = flow.timed.values().next().ok_or_else(|| {
                    Diagnostic::new("WITHIN WATERMARK needs a source or view with a WATERMARK")
                })?;
                Some((timed.clone(), timed.delay))
            }
        };
        let within = timed.as_ref().filter(|_| among_keys.is_none()).map(|(_, delay)| *delay);
        let expiry = timed.map(|(timed, window)| {
            self.require_punctual(flow, &timed);
            (flow.slot_of(timed.time), window.saturating_add(timed.lag).saturating_add(1))
        });
        let distinct = Distinct { keys, expiry, within, key_fields, branch: self.branch() };
        flow.pass_through(Operator::Distinct(distinct), None, Change::Append);
        Ok(())
    }

    /// Gives the earliest row with each of the `keys` that has not been taken back.
    fn first_that_is_left(&self, keys: Columns) -> TopN {
        let key = |&slot| SortKey { slot, descending: false, nulls_first: true };
        let sort =
            Sort { keys: keys.slots.iter().map(key).collect(), distinct: true, ..Sort::default() };
        let rows = Partitions { keys, branch: self.branch(), ..Partitions::default() };
        TopN { rows, limit: Some(1), as_sort: Some(sort), ..TopN::default() }
    }
}
