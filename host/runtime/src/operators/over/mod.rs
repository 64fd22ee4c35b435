//! Window functions.
//!
//! Rows are stored in order, each with its results and its running totals. For the changes of a batch
//! it loads `segments`: the rows that those can affect, and the rows that their frames take in. The
//! `functions` are computed for many segments at once, and the rows whose results differ go on.
//!
//! Where the watermark makes rows final, they wait for that first. Each is then given once, and is
//! stored for only as long as a later frame can take it in.

mod functions;
mod overlay;
mod segments;

use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan::{self, Change, SortKey};
use wasmhost_state::entries::OrderedRow;
use wasmhost_state::{Entries, Store};

use self::segments::{Loader, Reach, Segment, Segments};
use super::buffer::{self, Buffer, Entry, Part};
use super::ordering::{Places, partition_of, sort_bytes};
use super::outlet::{Outlet, ROW};
use super::setup::Setup;
use super::waiting;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Changes, Emit, Operator, Outcome};
use crate::dataflow::serials::Serials;
use crate::dataflow::watermark::{END_OF_TIME, NO_WATERMARK};

pub struct Over<'a> {
    spec: &'a plan::Over,
    reach: Reach,
    /// Append gives the rows that become final, upsert those that change, and complete all.
    change: Change,
    buffer: Buffer,
    rows: Store,
    waiting: Option<Store>,
    serials: Serials,
    pool: Pool,
}

impl<'a> Over<'a> {
    pub fn new(spec: &'a plan::Over, mut setup: Setup) -> Result<Self> {
        Ok(Self {
            spec,
            reach: Reach::of(spec),
            change: setup.change(),
            buffer: Buffer::default(),
            rows: setup.store()?,
            waiting: spec.rows.release.map(|_| setup.store()).transpose()?,
            serials: setup.serials.clone(),
            pool: setup.pool.clone(),
        })
    }

    fn outlet(&self) -> Outlet {
        let columns = self.spec.rows.columns.iter().chain(self.spec.results.iter()).collect();
        Outlet::new(columns, ROW, self.change == Change::Upsert)
    }

    /// Whether a partition comes whole, and is then done with.
    fn closes_partitions(&self) -> bool {
        self.spec.rows.release.is_some_and(|it| it.closes_partition)
    }

    fn release(&self, watermark: i64, context: &mut Context, emit: Emit) -> Result<()> {
        let parts = self.buffer.take();
        let Some(store) = &self.waiting else {
            let apply = |[changes]: [Vec<_>; 1]| self.apply(&changes, false, context, emit);
            return buffer::each_range([&parts], partition_of, &self.pool, apply);
        };
        let changes = buffer::net(&parts, &self.pool);
        let (is_drain, mut ahead) = (watermark == END_OF_TIME, Packed::default());
        waiting::release(store, changes, watermark, &self.pool, |due| {
            self.apply(due, is_drain, context, emit)?;
            due.iter().filter(|_| is_drain).for_each(|row| ahead.push_bytes(row.key));
            if self.closes_partitions() { self.rows.clear() } else { Ok(()) }
        })?;
        if is_drain {
            self.finish(context, emit)?;
        }
        // These rows were ahead of the true watermark, so rows before them may still come.
        self.rows.put(ahead.iter().map(wasmhost_state::Change::delete));
        self.rows.flush()
    }

    /// Gives the rows that wait for later ones, since none are to come.
    fn finish(&self, context: &mut Context, emit: Emit) -> Result<()> {
        if self.reach.ahead == 0 {
            return Ok(());
        }
        let mut unfinished = Entries::default();
        self.rows.cursor().scan(&[], |key, value| {
            if OrderedRow::read(value)?.results.is_empty() {
                unfinished.push(key, value);
            }
            Ok(true)
        })?;
        let entry = |(key, value)| Entry { key, value, due: None, is_added: true };
        let unfinished = Vec::from_iter(unfinished.iter().map(entry));
        self.compute(&unfinished, &[], true, true, context, emit)
    }

    /// Stores `changes`, which are in the order of their keys, and gives what follows from them.
    fn apply(
        &self,
        changes: &[Entry],
        is_drain: bool,
        context: &mut Context,
        emit: Emit,
    ) -> Result<()> {
        let (added, gone): (Vec<Entry>, Vec<Entry>) = changes.iter().partition(|it| it.is_added);
        buffer::write(&self.rows, gone.iter().map(|it| wasmhost_state::Change::delete(it.key)))?;
        let mut outlet = self.outlet();
        for gone in gone {
            outlet.remove(&[gone.key]);
            outlet.flush_if_full(context, emit)?;
        }
        outlet.flush(context, emit)?;
        self.compute(changes, &added, self.closes_partitions(), is_drain, context, emit)
    }

    /// Those of the `changes` that are `unstored` are stored with their results. With `is_final`, a row
    /// need not wait for the later ones that its frames take in. A drain forgets no row.
    fn compute(
        &self,
        changes: &[Entry],
        unstored: &[Entry],
        is_final: bool,
        is_drain: bool,
        context: &mut Context,
        emit: Emit,
    ) -> Result<()> {
        let mut loader = Loader::new(self.reach, &self.rows, changes, unstored);
        let mut outlet = self.outlet();
        while let Some(segments) = loader.next()? {
            // The order of arrival within a frame is that of its rows, and they follow a running total's.
            context.moment.chunk += 1;
            let computed = functions::compute(self.spec, &segments, context)?;
            // An empty value deletes its row.
            let mut edits = Entries::default();
            for segment in &segments.list {
                let ready = match self.waiting {
                    Some(_) if !is_final => segment.rows.end.saturating_sub(self.reach.ahead),
                    _ => segment.rows.end,
                };
                let first_kept = if is_drain {
                    segment.rows.start
                } else {
                    self.first_kept(segment, ready, &segments)?
                };
                for at in segment.rows.start..segment.affected.end {
                    let key = segments.rows.keys.get(at);
                    let row = OrderedRow::read(segments.rows.values.get(at))?;
                    let own = [computed.results.get(at), computed.running.get(at)];
                    let results = match segment.affected.contains(&at) {
                        true if at < ready => {
                            self.update(key, row, own, &mut outlet).then_some(own)
                        }
                        true => row.results.is_empty().then_some([&[][..]; 2]),
                        false => None,
                    };
                    if at < first_kept {
                        edits.push(key, &[]);
                    } else if let Some([results, running]) = results {
                        edits.keys.push_bytes(key);
                        edits.values.push(|out| {
                            OrderedRow { results, ..row }.write(out);
                            out.extend_from_slice(running);
                        });
                    }
                    outlet.flush_if_full(context, emit)?;
                }
            }
            if !self.closes_partitions() || self.reach.is_running {
                let changes = edits.iter().map(|(key, value)| {
                    Entry { key, value, due: None, is_added: !value.is_empty() }.change()
                });
                buffer::write(&self.rows, changes)?;
                loader.note_stored();
            }
        }
        outlet.flush(context, emit)
    }

    /// Gives a `row` if its results are new. Says whether it is to be stored anew.
    fn update(
        &self,
        key: &[u8],
        row: OrderedRow,
        [results, running]: [&[u8]; 2],
        outlet: &mut Outlet,
    ) -> bool {
        let is_given = !row.results.is_empty();
        if is_given && self.waiting.is_some() || row.results.strip_prefix(results) == Some(running)
        {
            return false;
        }
        if self.change != Change::Complete && !row.results.starts_with(results) {
            outlet.push(&[key], &[row.columns, results]);
        }
        true
    }

    /// The first row of a `segment` that a later frame can need, if the rows before `ready` are final.
    fn first_kept(&self, segment: &Segment, ready: usize, segments: &Segments) -> Result<usize> {
        let Segment { rows, affected } = segment;
        if self.waiting.is_none() || rows.is_empty() {
            return Ok(rows.start);
        }
        let next = ready.clamp(affected.start, affected.end);
        let row = |at: usize| OrderedRow::read(segments.rows.values.get(at));
        let lowest = row(next.min(rows.end - 1))?.range[0];
        let mut first = next.saturating_sub(self.reach.behind).max(rows.start);
        while first > rows.start
            && self.reach.has_range
            && row(first - 1)?.place(segments.rows.keys.get(first - 1))?.1 >= lowest
        {
            first -= 1;
        }
        // The row before that has the running totals.
        Ok(first.saturating_sub(1).max(rows.start))
    }
}

impl Operator for Over<'_> {
    fn process(
        &self,
        input: usize,
        rows: Frame,
        _: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let serials = &self.serials.next(rows.rows(), context.moment);
        self.correct(input, Changes { rows: &rows, serials, is_added: true }, context)?;
        Ok(Outcome::Held)
    }

    fn correct(&self, _: usize, changes: Changes, _: &mut Context) -> Result<()> {
        let (spec, Changes { rows, serials, is_added }) = (&self.spec.rows, changes);
        let places = Places::of(spec, rows)?;
        let bound = |slot| sort_bytes(&[SortKey { slot, ..spec.order[0] }], rows);
        let bounds = self.spec.bound_values().map(bound).collect::<Result<Vec<Packed>>>()?;
        let range = |row: usize| {
            let own = if self.reach.has_range { places.orders.get(row) } else { &[] };
            bounds
                .iter()
                .map(|it| it.get(row))
                .fold([own; 2], |[low, high], it| [low.min(it), high.max(it)])
        };
        self.buffer.add(Part { is_added, ..places.part(spec, rows, serials, range)? });
        Ok(())
    }

    fn make_room(&self, context: &mut Context, emit: Emit) -> Result<()> {
        self.release(NO_WATERMARK, context, emit)
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        self.release(end.release_watermark(), context, emit)?;
        if !end.wants_all(self.change) {
            return Ok(());
        }
        let mut outlet = self.outlet();
        self.rows.cursor().scan(&[], |_, value| {
            let row = OrderedRow::read(value)?;
            outlet.push(&[], &[row.columns, row.results]);
            outlet.flush_if_full(context, emit).map(|()| true)
        })?;
        outlet.flush(context, emit)
    }

    fn buffered_bytes(&self) -> usize {
        self.buffer.bytes()
    }
}
