//! Joining two streams within a time bound.
//!
//! A row that arrives is paired with those that the other side holds, and is then held itself, until
//! the watermark shows that no partner can still come. So each pair is made once, by its later row.
//! The rows of this batch are in a `buffer`. Those that outlast it are `stored`.

mod buffer;
mod stored;

use std::collections::BTreeSet;
use std::sync::Mutex;

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::compute::and;
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result, lock};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan::{self, Columns, JoinKind, JoinSide};
use wasmhost_state::entries::JoinRow;

use self::buffer::{Buffer, Position};
use self::stored::{Found, Probe, StoredRows};
use super::outlet::Outlet;
use super::setup::Setup;
use crate::dataflow::PAGE;
use crate::dataflow::context::{Context, JOINED_ROW};
use crate::dataflow::operator::{BatchEnd, Emit, Operator, Outcome};
use crate::dataflow::watermark::NO_WATERMARK;

pub struct IntervalJoin<'a> {
    spec: &'a plan::IntervalJoin,
    /// What the condition or the rest of the query needs of a pair, in order.
    wanted: Vec<Slot>,
    buffers: Mutex<[Buffer; 2]>,
    stored: [StoredRows; 2],
    pool: Pool,
}

/// Where a row is held.
#[derive(Clone, Copy)]
enum Partner {
    Buffered(Position),
    /// Its place among those that were [`Found`].
    Stored(usize),
}

/// Rows that have arrived, each beside one that is held.
#[derive(Default)]
struct Pairs {
    arrived: Vec<u32>,
    partners: Vec<Partner>,
    columns: Packed,
    bytes: usize,
}

impl<'a> IntervalJoin<'a> {
    pub fn new(spec: &'a plan::IntervalJoin, mut setup: Setup) -> Result<Self> {
        let mut wanted = BTreeSet::from_iter(setup.live().iter().copied());
        spec.condition.reads(&mut wanted);
        let buffer = |it: &JoinSide| Buffer::new(it.reach.end().saturating_sub(*it.reach.start()));
        let mut stored = |side: usize| StoredRows::new(setup.store()?, spec.sides[side].lifetime);
        Ok(Self {
            spec,
            wanted: wanted.into_iter().collect(),
            buffers: Mutex::new(spec.sides.each_ref().map(buffer)),
            stored: [stored(0)?, stored(1)?],
            pool: setup.pool.clone(),
        })
    }

    /// Whether the rows of this side are given if they find no partner.
    fn is_preserved(&self, side: usize) -> bool {
        self.spec.kind.gives_alone(side, false)
    }

    /// Pairs rows of these `sizes` with those of the `other` side, until that takes over `room` bytes.
    fn pair(
        &self,
        other: usize,
        probes: &[Probe],
        found: &Found,
        sizes: &[usize],
        room: usize,
    ) -> Result<Pairs> {
        let mut order = Vec::from_iter(0..found.rows.len());
        order.sort_by_key(|at| found.rows[*at]);
        let mut order = order.into_iter().peekable();
        let mut pairs = Pairs::default();
        let buffer = &lock(&self.buffers)[other];
        for Probe { row, key, times } in probes {
            let mut add = |partner, columns: &[u8]| {
                pairs.bytes += sizes[*row as usize] + columns.len();
                pairs.arrived.push(*row);
                pairs.partners.push(partner);
                pairs.columns.push_bytes(columns);
                pairs.bytes <= room
            };
            while let Some(at) = order.next_if(|at| found.rows[*at] == *row) {
                add(Partner::Stored(at), JoinRow::read(found.entries.values.get(at))?.columns);
            }
            let mut buffered = buffer.find(key, times.clone());
            if !buffered.all(|(position, columns)| add(Partner::Buffered(position), columns)) {
                break;
            }
        }
        Ok(pairs)
    }

    /// The rows of `pairs`, and those of them of which the condition holds.
    fn test(
        &self,
        mut arrived: Frame,
        other: &JoinSide,
        pairs: &Pairs,
        context: &mut Context,
    ) -> Result<(Frame, BooleanArray)> {
        arrived.retain(&self.wanted);
        let mut joined = arrived.take(&pairs.arrived.clone().into())?;
        let columns = unpack(pairs.columns.iter().collect(), &other.fields)?;
        other.columns.iter().zip(columns).for_each(|(slot, column)| joined.set(*slot, column));
        let mut failures = Failures::default();
        let holds = self.spec.condition.evaluate(&joined, context, &mut failures)?;
        let holds = and(holds.as_boolean(), &failures.survivors(joined.rows()))?;
        context.orphan(&joined, failures);
        Ok((joined, holds))
    }

    /// Gives rows of one side, with NULLs for the other.
    fn emit_alone(
        &self,
        side: usize,
        rows: &[&[u8]],
        context: &mut Context,
        emit: Emit,
    ) -> Result<()> {
        let [own, other] = [side, 1 - side].map(|side| &self.spec.sides[side]);
        let slots = [&own.columns[..], &other.columns].concat();
        let fields = own.fields.iter().chain(&other.fields).cloned().collect();
        let mut outlet = Outlet::new(Columns { slots, fields }, JOINED_ROW, false);
        for columns in rows {
            outlet.push(&[], &[columns]);
            outlet.flush_if_full(context, emit)?;
        }
        outlet.flush(context, emit)
    }
}

impl Operator for IntervalJoin<'_> {
    fn process(
        &self,
        side: usize,
        rows: Frame,
        room: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let own = &self.spec.sides[side];
        let other = 1 - side;
        let count = rows.rows();
        let times = rows.column(own.time)?.as_primitive::<TimestampMicrosecondType>().values();
        let key_columns = rows.columns(&own.keys)?;
        let keys = Packed::new(&key_columns, count)?;
        let columns = Packed::new(&rows.columns(&own.columns)?, count)?;
        // A key with a NULL in it equals nothing.
        let is_whole = |row: &usize| key_columns.iter().all(|key| key.is_valid(*row));
        let probes = Vec::from_iter((0..count).filter(is_whole).map(|row| {
            let [from, to] =
                [own.reach.start(), own.reach.end()].map(|it| times[row].saturating_add(*it));
            Probe { row: row as u32, key: keys.get(row), times: from..=to }
        }));
        // What is stored does not change within a batch, so chunks search it side by side.
        let found = self.stored[other].find(&probes, room)?;
        if found.entries.values.size() > 2 * room {
            return Ok(Outcome::TooLarge(found.entries.values.size()));
        }
        let sizes = rows.sizes();

        context.await_turn();
        let pairs = self.pair(other, &probes, &found, &sizes, room)?;
        if pairs.bytes > room {
            return Ok(Outcome::TooLarge(pairs.bytes));
        }
        let (joined, holds) = self.test(rows.clone(), &self.spec.sides[other], &pairs, context)?;

        let mut buffers = lock(&self.buffers);
        let mut is_matched = vec![false; count];
        // For a semi join, whether each pair is the first of its row on the left.
        let mut are_first = vec![false; joined.rows()];
        for pair in holds.iter().enumerate().filter_map(|(pair, holds)| holds?.then_some(pair)) {
            let own_had = std::mem::replace(&mut is_matched[pairs.arrived[pair] as usize], true);
            let other_had = match pairs.partners[pair] {
                _ if !self.spec.kind.counts_partners(other) => true,
                Partner::Buffered(position) => buffers[other].mark_matched(position),
                Partner::Stored(at) => {
                    self.stored[other].mark_matched(found.entries.keys.get(at))?
                }
            };
            are_first[pair] = !if side == 0 { own_had } else { other_had };
        }
        for row in (0..count).filter(|row| self.is_preserved(side) || is_whole(row)) {
            buffers[side].add(keys.get(row), times[row], columns.get(row), is_matched[row]);
        }
        drop(buffers);
        Ok(match self.spec.kind {
            JoinKind::Semi => Outcome::Paired(joined.filter(&are_first.into())?),
            JoinKind::Anti => Outcome::Held,
            _ => Outcome::Paired(joined.filter(&holds)?),
        })
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let buffers = std::mem::take(&mut *lock(&self.buffers));
        for (side, (buffer, stored)) in buffers.iter().zip(&self.stored).enumerate() {
            let has_expired =
                |time| end.watermark != NO_WATERMARK && stored.expiry(time) <= end.watermark;
            if self.is_preserved(side) {
                while let Some(page) = stored.store.take_expired(end.watermark, PAGE)? {
                    let rows = page.values.iter().map(JoinRow::read).collect::<Result<Vec<_>>>()?;
                    let alone = rows.iter().filter(|row| !row.is_matched).map(|row| row.columns);
                    self.emit_alone(side, &Vec::from_iter(alone), context, emit)?;
                }
                let alone = buffer.rows().filter(|row| !row.is_matched && has_expired(row.time));
                let mut alone =
                    Vec::from_iter(alone.map(|row| (row.time, row.number, row.columns)));
                alone.sort_unstable();
                self.emit_alone(
                    side,
                    &Vec::from_iter(alone.into_iter().map(|it| it.2)),
                    context,
                    emit,
                )?;
            } else {
                stored.store.expire(end.watermark)?;
            }
            stored.store.flush()?;
            let kept = buffer.rows().filter(|row| !has_expired(row.time));
            stored.save(kept.collect(), context.moment.batch, &self.pool)?;
        }
        Ok(())
    }

    fn buffered_bytes(&self) -> usize {
        let pending = self.stored.iter().map(|it| it.store.pending_bytes());
        lock(&self.buffers).iter().map(Buffer::bytes).chain(pending).sum()
    }
}
