//! GROUP BY.
//!
//! Each of the `workers` folds its chunks into `groups` of its own, and adds them to the shards of all when they
//! outgrow its cache. The end of the batch adds those to the `stored` groups of the same keys. If
//! rows can be taken back, they go through `corrections` first. `slides` makes sliding windows of panes,
//! `sessions` merges, and what is `due` at once is not stored.

mod corrections;
mod distinct;
mod due;
mod folds;
mod groups;
mod sessions;
mod slides;
mod stored;
mod workers;

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use arrow::array::ArrayRef;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result, lock};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_functions::print::literal_text;
use wasmhost_sql::plan::{self, Change};

use self::corrections::Corrections;
use self::due::Due;
use self::groups::{Finished, Shards};
use self::stored::{GroupRows, StoredGroups};
use self::workers::{Partial, Worker};
use super::outlet::emit_rows;
use super::setup::Setup;
use crate::dataflow::PAGE;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Changes, Emit, Ids, Operator, Outcome, Page};
use crate::dataflow::stages::by_record;

pub struct Aggregate<'a> {
    spec: &'a plan::Aggregate,
    /// Append gives the groups that close, upsert those that change, and complete all.
    change: Change,
    workers: Vec<Worker>,
    shards: Shards<'a>,
    shard_bytes: AtomicUsize,
    /// Whether groups have been stored, and not given, before the end of the batch.
    has_spilled: Mutex<bool>,
    /// Whether a broken table can have kept its groups back.
    meets_table: bool,
    /// The earliest that its rows have come under.
    watermark: AtomicI64,
    stored: StoredGroups<'a>,
    pool: Pool,
}

impl<'a> Aggregate<'a> {
    pub fn new(spec: &'a plan::Aggregate, mut setup: Setup) -> Result<Self> {
        let worker = |_| Ok(Worker { partial: Partial::new(spec)?.into(), bytes: 0.into() });
        Ok(Self {
            spec,
            change: setup.change(),
            workers: (0..setup.pool.size()).map(worker).collect::<Result<_>>()?,
            shards: Shards::new(spec, setup.pool.size())?,
            shard_bytes: 0.into(),
            watermark: i64::MAX.into(),
            has_spilled: Mutex::default(),
            meets_table: setup.meets_table(),
            stored: StoredGroups::new(spec, &mut setup)?,
            pool: setup.pool.clone(),
        })
    }

    /// Gives groups. One that fails is rejected only if it has changed since the batch `since`.
    fn emit(&self, groups: GroupRows, since: i64, context: &mut Context, emit: Emit) -> Result<()> {
        let GroupRows { mut columns, batches, ids } = groups;
        columns.extend(self.stored.states(&ids.of_rows, context.plugins)?);
        // No one record is to blame for a group's failure, so its keys stand in for one.
        let describe = &|row: usize| {
            let keys = self.spec.keys.iter().zip(&columns);
            let keys =
                keys.map(|(key, all)| format!("{} = {}", key.field.name(), literal_text(all, row)));
            (batches[row] >= since).then(|| Vec::from_iter(keys).join(", "))
        };
        let rows = Frame::of(
            self.spec.outputs().zip(columns.clone()),
            (0..batches.len() as u32).collect(),
        );
        emit(Page { rows, noun: "a group", describe, ids: &ids }, context)
    }

    /// Adds `groups` to the stored ones. Gives those that this changes, if they are wanted.
    fn store(
        &self,
        groups: &Finished,
        is_wanted: bool,
        due: &mut Due,
        context: &mut Context,
        emit: Emit,
    ) -> Result<()> {
        let stored = &self.stored;
        stored.corrections.iter().try_for_each(|it| it.inputs.flush())?;
        // In key order each block of the store is visited once, and the output is repeatable.
        let (order, batch) = (groups.keys.sorted(&self.pool), context.moment.batch);
        let keys = self.pool.map(order.chunks(16 * PAGE).collect(), |it| groups.keys.take(it));
        let keys = Vec::from_iter(keys.iter().flat_map(Packed::iter));
        let pages: Vec<_> = match self.spec.has_sessions {
            true => sessions::pages(&keys, stored.page()).collect(),
            false => keys.chunks(stored.page()).collect(),
        };
        let mut order = order.into_iter();
        for pages in pages.chunks(stored.pages_at_once()) {
            let pages = pages.iter().map(|keys| (*keys, order.by_ref().take(keys.len()).collect()));
            let combined = self.pool.map(pages.collect(), |(keys, numbers)| {
                stored.combine(keys, &groups.totals_of(numbers)?, is_wanted, batch)
            });
            let combined = combined.into_iter().collect::<Result<Vec<_>>>()?;
            stored.save(&combined, due, context.plugins)?;
            let mut changed = combined.into_iter().filter_map(|page| page.changed);
            changed.try_for_each(|rows| self.emit(rows, 0, context, emit))?;
        }
        stored.corrections.iter().for_each(Corrections::settle);
        Ok(())
    }

    fn keys(&self, rows: &Frame) -> Result<Vec<ArrayRef>> {
        rows.columns(&Vec::from_iter(self.spec.keys.iter().map(|key| key.input)))
    }
}

impl Operator for Aggregate<'_> {
    fn process(&self, _: usize, rows: Frame, _: usize, context: &mut Context) -> Result<Outcome> {
        let spec = self.spec;
        if self.stored.corrections.is_some() {
            self.correct(0, Changes { rows: &rows, serials: &[], is_added: true }, context)?;
            return Ok(Outcome::Held);
        }
        let keys = self.keys(&rows)?;
        if !spec.folds.is_empty() {
            let failures = folds::fold(&self.stored.folds, &keys, &rows, context)?;
            if !failures.is_empty() {
                return Ok(Outcome::Again(by_record(&rows, failures)));
            }
        }
        let partial = &mut *lock(&self.workers[context.worker].partial);
        let Partial { groups, seen } = partial;
        let numbers = match keys.is_empty() {
            true => vec![groups.keys.add(&[]); rows.rows()],
            false => groups.keys.add_all(&Packed::new(&keys, rows.rows())?),
        };
        let input = |total: usize| -> Slot { spec.totals[total].0.input };
        for (at, total) in groups.totals.0.iter_mut().enumerate() {
            if !spec.distinct.iter().any(|set| set.totals.contains(&at)) {
                total.add(rows.column(input(at))?, &numbers, groups.keys.len());
            }
        }
        for (set, seen) in spec.distinct.iter().zip(seen.iter_mut()) {
            let inputs = rows.columns(&Vec::from_iter(set.totals.iter().copied().map(input)))?;
            seen.add(&numbers, rows.column(set.input)?, &inputs, context.moment.chunk)?;
        }
        self.settle(partial, context).map(|()| Outcome::Held)
    }

    fn correct(&self, _: usize, changes: Changes, context: &mut Context) -> Result<()> {
        let Changes { rows, is_added, .. } = changes;
        let corrections = self.stored.corrections.as_ref();
        let corrections =
            corrections.ok_or_else(|| Error::Internal("an aggregate has no inputs".into()))?;
        let keys = Packed::new(&self.keys(rows)?, rows.rows())?;
        let inputs = corrections.take(&keys, rows, is_added, &self.stored.distinct)?;
        let partial = &mut *lock(&self.workers[context.worker].partial);
        let numbers = partial.groups.keys.add_all(&keys);
        partial.groups.totals.add(&inputs, &numbers, partial.groups.keys.len());
        self.settle(partial, context)
    }

    fn make_room(&self, context: &mut Context, emit: Emit) -> Result<()> {
        let groups = self.gather(false, context)?;
        *lock(&self.has_spilled) |= self.change != Change::Upsert;
        self.store(&groups, self.change == Change::Upsert, &mut Due::default(), context, emit)?;
        self.stored.flush()
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let (stored, batch) = (&self.stored, context.moment.batch);
        let groups = self.gather(end.has_input, context)?;
        let is_wanted = end.is_preview || self.change == Change::Upsert;
        // Some of what is wanted has been stored already.
        let is_sought = is_wanted && *lock(&self.has_spilled);
        let closes = end.closes && self.change == Change::Append && !is_wanted;
        let mut due = Due::by(closes.then_some(end.watermark));
        self.store(&groups, is_wanted && !is_sought, &mut due, context, emit)?;
        drop(groups);
        due.sort(&self.pool);
        if is_sought {
            stored
                .each_page(|changed| changed == batch, |page| self.emit(page, 0, context, emit))?;
        }
        match (self.change, end.owed_since) {
            (Change::Upsert, Some(since)) if self.meets_table && since < batch => {
                let is_owed = |changed| (since..batch).contains(&changed);
                stored.each_page(is_owed, |page| self.emit(page, 0, context, emit))?;
            }
            // A group that fails in every table is rejected only in the first since it changed.
            (Change::Complete, Some(since)) => {
                stored.each_page(|_| true, |page| self.emit(page, since, context, emit))?;
            }
            _ => {}
        }
        if end.closes {
            stored.close(end.watermark, due, |page| match self.change {
                Change::Append => self.emit(page, 0, context, emit),
                _ => {
                    let ids = &Ids { closed: page.ids.of_rows, ..Ids::default() };
                    emit_rows(Frame::default(), "a group", ids, context, emit)
                }
            })?;
        }
        stored.flush()
    }

    fn watermark(&self, input: i64) -> Result<i64> {
        let open = self.spec.expiry.map(|_| self.stored.groups.expiries()).transpose()?.flatten();
        Ok(open.map_or(input, |open| input.min(open.start().saturating_sub(1))))
    }

    fn buffered_bytes(&self) -> usize {
        let own = self.workers.iter().map(|worker| worker.bytes.load(Relaxed));
        let folds = self.stored.folds.iter().map(|fold| fold.store.pending_bytes());
        own.chain(folds).sum::<usize>() + self.shard_bytes.load(Relaxed)
    }
}
