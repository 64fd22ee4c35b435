//! ORDER BY, LIMIT and DISTINCT on a whole table: that of a complete aggregate, or of a join.
//!
//! Rows wait in a scratch store, which spills to disk, so a table of any size sorts in little memory.

use std::sync::Mutex;

use arrow::datatypes::{Field, Fields};
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, lock};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan;
use wasmhost_state::{Change, Store};

use super::ordering::sort_bytes;
use super::setup::Setup;
use crate::dataflow::PAGE;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Ids, Operator, Outcome, Page};

pub struct Sort<'a> {
    spec: &'a plan::Sort,
    live: &'a [Slot],
    pool: Pool,
    waiting: Mutex<Option<Waiting>>,
}

/// A row's key ends with its number, so that equal rows keep their order.
struct Waiting {
    rows: Store,
    fields: Fields,
    count: u64,
}

impl<'a> Sort<'a> {
    pub fn new(spec: &'a plan::Sort, setup: Setup<'a, '_>) -> Self {
        Self { spec, live: setup.live(), pool: setup.pool.clone(), waiting: Mutex::default() }
    }

    /// Bytes that sort as the rows are to, which are numbered from `first`.
    fn keys(&self, rows: &Frame, first: u64) -> Result<Packed> {
        let mut keys = Packed::default();
        for (order, number) in sort_bytes(&self.spec.keys, rows)?.iter().zip(first..) {
            keys.push_parts(&[order, &number.to_be_bytes()]);
        }
        Ok(keys)
    }
}

impl Operator for Sort<'_> {
    fn process(&self, _: usize, rows: Frame, _: usize, _: &mut Context) -> Result<Outcome> {
        let columns = rows.columns(self.live)?;
        let mut waiting = lock(&self.waiting);
        let waiting = match &mut *waiting {
            Some(waiting) => waiting,
            none => {
                let fields = columns.iter().map(|it| Field::new("", it.data_type().clone(), true));
                let rows = Store::scratch(&self.pool)?;
                none.insert(Waiting { rows, fields: fields.collect(), count: 0 })
            }
        };
        let keys = self.keys(&rows, waiting.count)?;
        let values = Packed::new(&columns, rows.rows())?;
        waiting.count += rows.rows() as u64;
        waiting
            .rows
            .put(keys.iter().zip(values.iter()).map(|(key, value)| Change::set(key, value)));
        waiting.rows.flush_if_full().map(|()| Outcome::Held)
    }

    fn end_batch(&self, _: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let Some(Waiting { rows, fields, .. }) = lock(&self.waiting).take() else { return Ok(()) };
        let mut release = |page: Packed| {
            let columns = self.live.iter().copied().zip(unpack(page.iter().collect(), &fields)?);
            let rows = Frame::of(columns, (0..page.len() as u32).collect());
            let describe = &|_| Some(String::new());
            emit(Page { rows, noun: "a sorted row", describe, ids: &Ids::default() }, context)
        };
        let plan::Sort { distinct, offset, limit, .. } = *self.spec;
        let wanted = offset..limit.map_or(usize::MAX, |limit| offset + limit);
        let mut page = Packed::default();
        let mut rank = 0;
        let mut last = None::<Vec<u8>>;
        rows.flush()?;
        rows.cursor().scan(&[], |key, row| {
            let key = &key[..key.len() - size_of::<u64>()];
            if distinct && last.replace(key.into()).is_some_and(|last| last == key) {
                return Ok(true);
            }
            if wanted.contains(&rank) {
                page.push_bytes(row);
            }
            if page.len() == PAGE {
                release(std::mem::take(&mut page))?;
            }
            rank += 1;
            Ok(rank < wanted.end)
        })?;
        release(page)
    }

    fn buffered_bytes(&self) -> usize {
        0
    }
}
