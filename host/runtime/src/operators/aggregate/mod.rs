//! GROUP BY.
//!
//! Each worker folds its chunks into `groups` of its own, and adds them to the shards of all when they
//! outgrow its cache. The end of the batch adds those to the `stored` groups of the same keys.

mod distinct;
mod folds;
mod groups;
mod sessions;
mod stored;

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Result, lock};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_functions::print::literal_text;
use wasmhost_sql::plan::{self, Change};

use self::distinct::{Ranks, Seen};
use self::groups::{Finished, Groups, Shards};
use self::stored::{GroupRows, StoredGroups};
use super::setup::Setup;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Operator, Outcome, Page};
use crate::dataflow::stages::by_record;

/// A worker with more groups than this adds them to those of all, so that a key is held only once.
const MAX_OWN_BYTES: usize = 4 << 20;

pub struct Aggregate<'a> {
    spec: &'a plan::Aggregate,
    /// Append gives the groups that close, upsert those that change, and complete all.
    change: Change,
    workers: Vec<Worker>,
    shards: Shards<'a>,
    shard_bytes: AtomicUsize,
    stored: StoredGroups<'a>,
    pool: Pool,
}

struct Worker {
    partial: Mutex<Partial>,
    bytes: AtomicUsize,
}

/// What one worker has folded.
struct Partial {
    groups: Groups,
    /// One for each of the aggregate's sets of distinct values.
    seen: Vec<Seen>,
}

impl Partial {
    fn new(spec: &plan::Aggregate) -> Result<Self> {
        let seen = spec.distinct.iter().map(|_| Seen::default()).collect();
        Ok(Self { groups: Groups::new(spec)?, seen })
    }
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
            stored: StoredGroups::new(spec, &mut setup)?,
            pool: setup.pool.clone(),
        })
    }

    /// All groups of the batch.
    fn gather(&self, has_input: bool) -> Result<Finished> {
        let (mut groups, mut seen) =
            (Vec::new(), Vec::from_iter(self.spec.distinct.iter().map(|_| Vec::new())));
        for worker in &self.workers {
            let partial = std::mem::replace(&mut *lock(&worker.partial), Partial::new(self.spec)?);
            groups.push(partial.groups);
            seen.iter_mut().zip(partial.seen).for_each(|(all, own)| all.push(own));
        }
        if has_input && self.spec.keys.is_empty() {
            // Without GROUP BY there is one group even if no row reaches it.
            groups[0].keys.add(&[]);
        }
        if groups.iter().any(|it| !it.keys.is_empty()) {
            self.add_distinct(&mut groups, seen)?;
        }
        for (worker, groups) in groups.into_iter().enumerate() {
            self.shards.absorb(groups, worker)?;
        }
        self.shards.finish(&self.pool)
    }

    /// Stores the values that were `seen`, and adds the new ones to the workers' `groups`.
    fn add_distinct(&self, groups: &mut [Groups], seen: Vec<Vec<Seen>>) -> Result<()> {
        if seen.is_empty() {
            return Ok(());
        }
        let ranks = Ranks::of(groups.iter().map(|it| it.keys.keys()), &self.pool);
        let sets = Vec::from_iter(seen.into_iter().zip(&self.stored.distinct));
        let saved =
            self.pool.map(sets, |(seen, store)| distinct::save(&seen, &ranks, store, &self.pool));
        for (set, of_workers) in self.spec.distinct.iter().zip(saved) {
            for (Groups { keys, totals }, fresh) in groups.iter_mut().zip(of_workers?) {
                for (total, input) in set.totals.iter().zip(&fresh.inputs) {
                    totals.0[*total].add(input, &fresh.groups, keys.len());
                }
            }
        }
        Ok(())
    }

    /// Gives groups. One that fails is rejected only if it has changed since the batch `since`.
    fn emit(&self, groups: GroupRows, since: i64, context: &mut Context, emit: Emit) -> Result<()> {
        let GroupRows { columns, batches } = groups;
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
        emit(Page { rows, noun: "a group", describe }, context)
    }
}

impl Operator for Aggregate<'_> {
    fn process(&self, _: usize, rows: Frame, _: usize, context: &mut Context) -> Result<Outcome> {
        let spec = self.spec;
        let keys = rows.columns(&Vec::from_iter(spec.keys.iter().map(|key| key.input)))?;
        if !spec.folds.is_empty() {
            let failures = folds::fold(&self.stored.folds, &keys, &rows, context)?;
            if !failures.is_empty() {
                return Ok(Outcome::Again(by_record(&rows, failures)));
            }
        }
        let worker = &self.workers[context.worker];
        let Partial { groups, seen } = &mut *lock(&worker.partial);
        let numbers = groups.keys.add_all(&Packed::new(&keys, rows.rows())?);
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
        // Distinct values know their groups by the worker's own numbers.
        if groups.size() > MAX_OWN_BYTES && seen.is_empty() {
            let own = std::mem::replace(groups, Groups::new(spec)?);
            self.shard_bytes.fetch_add(self.shards.absorb(own, context.worker)?, Relaxed);
        }
        worker.bytes.store(groups.size() + seen.iter().map(Seen::size).sum::<usize>(), Relaxed);
        Ok(Outcome::Held)
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let (stored, batch) = (&self.stored, context.moment.batch);
        let groups = self.gather(end.has_input)?;
        // In key order each block of the store is visited once, and the output is repeatable.
        for page in groups.keys.sorted(&self.pool).chunks(stored.page()) {
            let keys = Vec::from_iter(page.iter().map(|group| groups.keys.get(*group as usize)));
            let totals = groups.totals_of(page.to_vec())?;
            let changed = stored.add(
                &keys,
                &totals,
                end.is_preview || self.change == Change::Upsert,
                context,
            )?;
            changed.map(|changed| self.emit(changed, 0, context, emit)).transpose()?;
        }
        drop(groups);

        match (self.change, end.owed_since) {
            (Change::Upsert, Some(since)) => {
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
            stored.close(end.watermark, |page| match self.change {
                Change::Append => self.emit(page, 0, context, emit),
                _ => Ok(()),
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
