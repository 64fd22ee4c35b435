//! `percent_rank`, `cume_dist` and `ntile`, as arithmetic on ranks and counts of a window's rows.

use sqlparser::ast::{self, Value};
use wasmhost_core::Diagnostic;

use super::Planned;
use super::binder::{Binder, builtin, operator, value};
use super::flow::Term;
use super::frame::whole_number;
use super::order::Order;
use crate::plan::Rank;

impl Binder<'_, '_> {
    pub fn percent_rank(&mut self, window: usize) -> Planned<Term> {
        let before = operator("-", vec![self.rank(Rank::WithGaps, window), one()?])?;
        let others = operator("-", vec![self.row_count(window, &Order::default())?, one()?])?;
        operator("/", vec![before, at_least_one(others)?])
    }

    pub fn cume_dist(&mut self, window: usize) -> Planned<Term> {
        let order = self.later.windows[window].order.clone();
        let up_to_peers = self.row_count(window, &order)?;
        operator("/", vec![up_to_peers, self.row_count(window, &Order::default())?])
    }

    /// The first buckets have one row more than the rest. Counting in either size comes out too low
    /// for the rows of the other, so the greater count is right.
    pub fn ntile(&mut self, written: &ast::Function, window: usize) -> Planned<Term> {
        let buckets = match <[_; 1]>::try_from(self.arguments(written)?) {
            Ok([(buckets, _)]) if whole_number(&buckets).is_ok_and(|it| it > 0) => buckets,
            _ => return Err(Diagnostic::new("`ntile` takes a constant number of buckets above 0")),
        };
        let rows = self.row_count(window, &Order::default())?;
        let before = operator("-", vec![self.rank(Rank::RowNumber, window), one()?])?;
        let size = operator("DIV", vec![rows.clone(), buckets.clone()])?;
        let larger = operator("+", vec![size.clone(), one()?])?;
        let evened = operator("-", vec![before.clone(), operator("%", vec![rows, buckets])?])?;
        let counts = [vec![before, larger], vec![evened, at_least_one(size)?]];
        let counts = counts.into_iter().map(|it| operator("DIV", it)).collect::<Planned<_>>()?;
        builtin("int", vec![operator("+", vec![builtin("greatest", counts)?, one()?])?])
    }

    /// Of the rows up to a row's peers in this `order`. With no order, that is all of its partition.
    fn row_count(&mut self, window: usize, order: &Order) -> Planned<Term> {
        let frame = self.frame(None, order)?;
        self.total_named("count", vec![one()?], window, &frame)
    }
}

fn one() -> Planned<Term> {
    value(&Value::Number("1".into(), false))
}

fn at_least_one(number: Term) -> Planned<Term> {
    builtin("greatest", vec![number, one()?])
}
