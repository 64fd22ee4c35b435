//! Joining two streams with no bound in time.
//!
//! Each side stores its rows by key. The changes of a batch are sorted likewise, and meet the other
//! side's rows in `pairs`. A row that may be given on its own has the count of its partners, so its
//! being alone or not never takes a search.

mod pairs;

use wasmhost_core::Result;
use wasmhost_core::pool::Pool;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, Pairing};
use wasmhost_state::Store;
use wasmhost_state::entries::split_serial;

use self::pairs::Meeting;
use super::buffer::{self, Buffer, Entry, Part};
use super::outlet::pack;
use super::setup::Setup;
use crate::dataflow::context::Context;
use crate::dataflow::index::null_keys;
use crate::dataflow::operator::{BatchEnd, Changes, Emit, Operator, Outcome};
use crate::dataflow::serials::Serials;

pub struct Join<'a> {
    spec: &'a Pairing,
    has_ids: bool,
    buffers: [Buffer; 2],
    stores: [Store; 2],
    serials: Serials,
    pool: Pool,
}

impl<'a> Join<'a> {
    pub fn new(spec: &'a plan::Join, mut setup: Setup) -> Result<Self> {
        Ok(Self {
            spec: &spec.pairing,
            has_ids: setup.has_ledger(),
            buffers: Default::default(),
            stores: [setup.store()?, setup.store()?],
            serials: setup.serials.clone(),
            pool: setup.pool.clone(),
        })
    }
}

impl Operator for Join<'_> {
    fn process(
        &self,
        side: usize,
        rows: Frame,
        _: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let serials = &self.serials.next(rows.rows(), context.moment);
        self.correct(side, Changes { rows: &rows, serials, is_added: true }, context)?;
        Ok(Outcome::Held)
    }

    fn correct(&self, side: usize, changes: Changes, _: &mut Context) -> Result<()> {
        let Changes { rows, serials, is_added } = changes;
        let nulls = null_keys(&rows.columns(&self.spec.keys[side].slots)?);
        let (keys, columns) =
            (pack(&self.spec.keys[side], rows)?, pack(&self.spec.columns[side], rows)?);
        let mut part = Part { is_added, ..Part::default() };
        for (row, (key, columns)) in keys.iter().zip(columns.iter()).enumerate() {
            // A key with a NULL in it equals nothing, not even the like one of the other side.
            let class =
                if nulls.as_ref().is_some_and(|it| it.is_null(row)) { 1 + side as u8 } else { 0 };
            if class == 0 || self.spec.kind.gives_alone(side, false) {
                part.keys.push_parts(&[&[class], key, &serials[row]]);
                // It has no partners yet.
                part.values.push_parts(&[&[0], columns]);
            }
        }
        self.buffers[side].add(part);
        Ok(())
    }

    fn make_room(&self, context: &mut Context, emit: Emit) -> Result<()> {
        let parts = self.buffers.each_ref().map(Buffer::take);
        // In this order a row on the left is never alone for only a moment.
        for (side, is_added) in [(0, false), (1, true), (1, false), (0, true)] {
            if parts[side].iter().all(|part| part.is_added != is_added) {
                continue;
            }
            buffer::each_range(&parts[side], join_key, &self.pool, |mut changes| {
                changes.retain(|it| it.is_added == is_added);
                match changes.is_empty() {
                    true => Ok(()),
                    false => Meeting::new(self, side, &changes).run(context, emit),
                }
            })?;
        }
        Ok(())
    }

    fn end_batch(&self, _: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        self.make_room(context, emit)
    }

    fn buffered_bytes(&self) -> usize {
        self.buffers.iter().map(Buffer::bytes).sum()
    }
}

fn join_key(row: Entry<'_>) -> Result<&[u8]> {
    Ok(split_serial(row.key).0)
}
