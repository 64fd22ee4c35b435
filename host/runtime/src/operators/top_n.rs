//! The first rows of each partition.
//!
//! Rows are stored in order. A batch's changes are merged with those of their partitions, and both the
//! old and the new rows are numbered on the way, until neither has one left in the top. If no row can
//! be taken back, those that fall out of the top are not kept.

use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, Change};
use wasmhost_state::entries::OrderedRow;
use wasmhost_state::{Cursor, Store};

use super::buffer::{self, Buffer, Entry, Part};
use super::ordering::{Places, Ranker, packed_number, partition_of};
use super::outlet::{Outlet, ROW};
use super::setup::Setup;
use crate::dataflow::PAGE;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Changes, Emit, Operator, Outcome};
use crate::dataflow::serials::Serials;

pub struct TopN<'a> {
    spec: &'a plan::TopN,
    limit: usize,
    /// Append gives the partitions that close, upsert the rows that change, and complete all.
    change: Change,
    /// Whether a row beyond the limit may come into the top later.
    keeps_all: bool,
    buffer: Buffer,
    rows: Store,
    serials: Serials,
    pool: Pool,
}

/// The merger of a batch's changes with the stored rows.
struct Merger<'a> {
    cursor: Cursor<'a>,
    /// Of the rows as they were, and as they are.
    rankers: [Ranker; 2],
    /// The changes that are to be stored.
    kept: Vec<Entry<'a>>,
    /// The keys of the stored rows that have fallen out of the top.
    fallen: Packed,
    outlet: Outlet,
}

impl<'a> TopN<'a> {
    pub fn new(spec: &'a plan::TopN, mut setup: Setup) -> Result<Self> {
        Ok(Self {
            spec,
            limit: spec.limit.unwrap_or(usize::MAX),
            change: setup.change(),
            keeps_all: setup.is_corrected() || spec.limit.is_none(),
            buffer: Buffer::default(),
            rows: setup.store()?,
            serials: setup.serials.clone(),
            pool: setup.pool.clone(),
        })
    }

    fn outlet(&self) -> Outlet {
        let number =
            self.spec.result.map(|slot| (slot, Field::new("", DataType::Int32, true).into()));
        let columns = self.spec.rows.columns.iter().chain(number).collect();
        Outlet::new(columns, ROW, self.change == Change::Upsert)
    }

    /// What is given of a row's `number`, if the row is.
    fn shown(&self, number: usize) -> Option<usize> {
        let is_shown = number > self.spec.offset && number <= self.limit;
        is_shown.then(|| self.spec.result.map_or(0, |_| number))
    }

    /// Those of a chunk's rows that are in the top of that chunk, in their order there.
    fn best_of(&self, Places { partitions, orders }: &Places) -> Vec<u32> {
        let mut places = Packed::default();
        places.reserve(orders.len(), partitions.size() + orders.size());
        partitions.iter().zip(orders.iter()).for_each(|(a, b)| places.push_parts(&[a, b]));
        let (mut best, mut ranker) = (Vec::new(), Ranker::default());
        let is_beside =
            |a: &u32, b: &u32| partitions.get(*a as usize) == partitions.get(*b as usize);
        for partition in places.sorted(&Pool::inline()).chunk_by(is_beside) {
            ranker.reset();
            best.extend(partition.iter().copied().take_while(|row| {
                ranker.next(orders.get(*row as usize), self.spec.rank) <= self.limit
            }));
        }
        best
    }

    fn hold(&self, places: &Places, Changes { rows, serials, is_added }: Changes) -> Result<()> {
        let part = places.part(&self.spec.rows, rows, serials, |_| Default::default())?;
        self.buffer.add(Part { is_added, ..part });
        Ok(())
    }

    /// Stores the `changes` to some partitions, and gives what follows from them.
    fn apply(&self, changes: Vec<Entry>, context: &mut Context, emit: Emit) -> Result<()> {
        let is_unnumbered = self.spec.limit.is_none() && self.spec.offset == 0;
        if self.keeps_all && (self.change == Change::Complete || is_unnumbered) {
            let mut outlet = self.outlet();
            for change in changes.iter().filter(|_| self.change == Change::Upsert) {
                match change.is_added {
                    true => outlet.push(&[change.key], &[OrderedRow::read(change.value)?.columns]),
                    false => outlet.remove(&[change.key]),
                }
                outlet.flush_if_full(context, emit)?;
            }
            outlet.flush(context, emit)?;
            return buffer::write(&self.rows, changes.into_iter().map(Entry::change));
        }
        let (rankers, kept, fallen) = Default::default();
        let mut merger =
            Merger { cursor: self.rows.cursor(), rankers, kept, fallen, outlet: self.outlet() };
        let mut rest = changes.as_slice();
        while let Some(first) = rest.first() {
            let partition = partition_of(*first)?;
            let count = rest.iter().take_while(|it| it.key.starts_with(partition)).count();
            self.merge(partition, &rest[..count], &mut merger, context, emit)?;
            rest = &rest[count..];
        }
        merger.outlet.flush(context, emit)?;
        let fallen = merger.fallen.iter().map(wasmhost_state::Change::delete);
        let kept = merger.kept.into_iter().map(Entry::change);
        buffer::write(&self.rows, kept.merge_by(fallen, |a, b| a.key < b.key))
    }

    /// Merges the `changes` to one `partition`.
    fn merge<'b>(
        &self,
        partition: &[u8],
        mut changes: &[Entry<'b>],
        Merger { cursor, rankers, kept, fallen, outlet }: &mut Merger<'b>,
        context: &mut Context,
        emit: Emit,
    ) -> Result<()> {
        rankers.iter_mut().for_each(Ranker::reset);
        let mut stored = cursor.seek(partition)?;
        loop {
            let old = stored.filter(|(key, _)| key.starts_with(partition));
            let new = changes.first().filter(|it| old.is_none_or(|(key, _)| it.key <= key));
            let Some((key, value)) = new.map(|it| (it.key, it.value)).or(old) else { break };
            let was_there = old.is_some_and(|(old, _)| old == key);
            let is_there = new.is_none_or(|it| it.is_added);
            let row = OrderedRow::read(value)?;
            let (order, [before, after]) = (row.place(key)?.1, &mut *rankers);
            let before = was_there.then(|| before.next(order, self.spec.rank));
            let after = is_there.then(|| after.next(order, self.spec.rank));
            match new {
                Some(new) if self.keeps_all || after <= Some(self.limit) => kept.push(*new),
                None if !self.keeps_all && after > Some(self.limit) => fallen.push_bytes(key),
                _ => {}
            }
            match [before, after].map(|number| self.shown(number?)) {
                [before, after] if before == after || self.change != Change::Upsert => {}
                [_, Some(number)] => outlet.push(&[key], &[row.columns, &packed_number(number)]),
                [_, None] => outlet.remove(&[key]),
            }
            outlet.flush_if_full(context, emit)?;
            changes = &changes[usize::from(new.is_some())..];
            if was_there {
                stored = cursor.advance()?;
            }
            if rankers.iter().all(|it| it.numbers[self.spec.rank as usize] > self.limit) {
                break;
            }
        }
        kept.extend(changes.iter().filter(|_| self.keeps_all));
        Ok(())
    }

    /// Takes the next row of a `walk`, and says whether it is within the limit.
    fn push_ranked(&self, key: &[u8], value: &[u8], walk: &mut Walk) -> Result<bool> {
        let row = OrderedRow::read(value)?;
        let (partition, order) = row.place(key)?;
        if partition != walk.partition {
            partition.clone_into(&mut walk.partition);
            walk.ranker.reset();
        }
        let number = walk.ranker.next(order, self.spec.rank);
        if self.shown(number).is_some() {
            walk.outlet.push(&[], &[row.columns, &packed_number(number)]);
        }
        Ok(number <= self.limit)
    }
}

/// A walk through stored rows, in the order of their keys.
struct Walk {
    partition: Vec<u8>,
    ranker: Ranker,
    outlet: Outlet,
}

impl Operator for TopN<'_> {
    fn process(
        &self,
        _: usize,
        mut rows: Frame,
        _: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let mut places = Places::of(&self.spec.rows, &rows)?;
        if !self.keeps_all {
            let best = self.best_of(&places);
            places = Places {
                partitions: places.partitions.take(&best),
                orders: places.orders.take(&best),
            };
            rows = rows.take(&best.into())?;
        }
        let serials = &self.serials.next(rows.rows(), context.moment);
        self.hold(&places, Changes { rows: &rows, serials, is_added: true })?;
        Ok(Outcome::Held)
    }

    fn correct(&self, _: usize, changes: Changes, _: &mut Context) -> Result<()> {
        self.hold(&Places::of(&self.spec.rows, changes.rows)?, changes)
    }

    fn make_room(&self, context: &mut Context, emit: Emit) -> Result<()> {
        let parts = self.buffer.take();
        buffer::each_range([&parts], partition_of, &self.pool, |[it]| self.apply(it, context, emit))
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        self.make_room(context, emit)?;
        let mut walk =
            Walk { partition: Vec::new(), ranker: Ranker::default(), outlet: self.outlet() };
        if self.spec.rows.release.is_some() {
            let watermark = end.release_watermark();
            while let Some(page) = self.rows.take_expired(watermark, PAGE)? {
                page.iter().try_for_each(|(key, value)| {
                    self.push_ranked(key, value, &mut walk).map(drop)
                })?;
                walk.outlet.flush_if_full(context, emit)?;
            }
        } else if end.wants_all(self.change) {
            let mut cursor = self.rows.cursor();
            let mut entry = cursor.seek(&[])?;
            while let Some((key, value)) = entry {
                entry = match self.push_ranked(key, value, &mut walk)? {
                    true => cursor.advance()?,
                    // No order and no serial begins with this byte.
                    false => cursor.seek(&[&walk.partition[..], &[u8::MAX]].concat())?,
                };
                walk.outlet.flush_if_full(context, emit)?;
            }
        }
        walk.outlet.flush(context, emit)?;
        self.rows.flush()
    }

    fn buffered_bytes(&self) -> usize {
        self.buffer.bytes()
    }
}
