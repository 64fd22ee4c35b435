//! DISTINCT on a stream: only the first row with each key passes.

use arrow::array::{AsArray, BooleanArray};
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan;
use wasmhost_state::{Change, Store};

use super::keys::Keys;
use super::setup::Setup;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Operator, Outcome};
use crate::dataflow::watermark::END_OF_TIME;

pub struct Distinct<'a> {
    spec: &'a plan::Distinct,
    seen: Store,
}

impl<'a> Distinct<'a> {
    pub fn new(spec: &'a plan::Distinct, mut setup: Setup) -> Result<Self> {
        Ok(Self { spec, seen: setup.store()? })
    }
}

impl Operator for Distinct<'_> {
    fn process(&self, _: usize, rows: Frame, _: usize, context: &mut Context) -> Result<Outcome> {
        let keys = Keys::of(&rows.columns(&self.spec.keys)?, rows.rows())?;
        let packed = keys.packed();
        // What is stored does not change within a batch, so chunks look it up side by side.
        let known = self.seen.are_stored(&packed)?;
        context.await_turn();
        let both = known.iter().zip(self.seen.are_pending(&packed));
        let mut is_new = Vec::from_iter(both.map(|(known, is_pending)| !known && !is_pending));
        let firsts = keys.numbers.iter().map(|key| Some(std::mem::take(&mut is_new[*key])));
        let firsts = BooleanArray::from_iter(firsts);

        let expiry = self.spec.expiry.map(|(time, after)| rows.column(time).map(|it| (it, after)));
        let expiry = expiry.transpose()?;
        self.seen.put(firsts.values().set_indices().map(|row| {
            let expires = expiry.map(|(times, after)| {
                times.as_primitive::<TimestampMicrosecondType>().value(row).saturating_add(after)
            });
            Change { expires, ..Change::set(packed[keys.numbers[row]], &[]) }
        }));
        let rows = rows.filter(&firsts)?;
        context.spent.extend(rows.records());
        Ok(Outcome::Rows(rows, Failures::default()))
    }

    fn end_batch(&self, end: &BatchEnd, _: &mut Context, _: Emit) -> Result<()> {
        forget(&self.seen, end)
    }

    fn buffered_bytes(&self) -> usize {
        self.seen.pending_bytes()
    }

    fn drops_repeats(&self) -> bool {
        true
    }
}

/// Drops the keys that have expired, and stores the rest. They outlast a drain, since the job may
/// go on and meet their copies.
pub fn forget(seen: &Store, end: &BatchEnd) -> Result<()> {
    if end.watermark != END_OF_TIME {
        seen.expire(end.watermark)?;
    }
    seen.flush()
}
