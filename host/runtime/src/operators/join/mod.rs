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
        let [left, right] = self.buffers.each_ref().map(Buffer::take);
        buffer::each_range([&left, &right], join_key, &self.pool, |sides| {
            let [(left_gone, left), (right_gone, right)] = sides
                .map(|mut added| (Vec::from_iter(added.extract_if(.., |it| !it.is_added)), added));
            // In this order a row on the left is never alone for only a moment.
            for (side, changes) in [(0, left_gone), (1, right), (1, right_gone), (0, left)] {
                if !changes.is_empty() {
                    Meeting::new(self, side, &changes).run(context, emit)?;
                }
            }
            Ok(())
        })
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
