//! A plugin's scan with timers.
//!
//! A timer fires when the watermark reaches it, or just before a record of its own key that has
//! reached it. No record is behind the watermark, so a key's calls come in the same order wherever
//! batches end.
//!
//! Any call may move the timer. So a chunk goes in rounds, each with the next row of every key.
//! `keyed` loads and stores the keys, and `firing` calls `on-timer` and makes its rows.

mod firing;
mod keyed;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::TimestampMicrosecondType;
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::{Frame, Slot};
use wasmhost_sql::plan::{self, ScanTimers};

use self::firing::{Firing, TIMER};
use self::keyed::{Key, KeyStores};
use super::keys::Keys;
use super::outlet::emit_rows;
use super::scan::spend;
use super::setup::Setup;
use crate::dataflow::PAGE;
use crate::dataflow::context::Context;
use crate::dataflow::operator::{BatchEnd, Emit, Ids, Operator, Outcome};
use crate::dataflow::stages::by_record;

pub struct TimedScan<'a> {
    spec: &'a plan::Scan,
    timers: &'a ScanTimers,
    live: &'a [Slot],
    stores: KeyStores<'a>,
}

/// A chunk's rows, and what they have come to so far. None of that is stored yet.
struct Chunk<'k> {
    keys: Vec<Key<'k>>,
    /// Each row's place among those.
    numbers: &'k [usize],
    times: &'k [i64],
    arguments: Vec<ArrayRef>,
    /// Packed, one for each row.
    results: Vec<Box<[u8]>>,
    /// The place of each is that of the row which it comes before.
    firings: Vec<Firing<'k>>,
    /// The bytes that more firings may take.
    room: usize,
    failures: Failures,
}

impl<'a> TimedScan<'a> {
    pub fn new(
        spec: &'a plan::Scan,
        timers: &'a ScanTimers,
        mut setup: Setup<'a, '_>,
    ) -> Result<Self> {
        let stores = KeyStores::new(&spec.call, timers.lag, &mut setup)?;
        Ok(Self { spec, timers, live: setup.live(), stores })
    }

    /// Takes `rows`, each of another key, through their keys' due timers and then through `scan`.
    /// A row that fails leaves its key as it was, with those timers still to fire.
    fn round(&self, rows: &[usize], chunk: &mut Chunk, context: &mut Context) -> Result<()> {
        let mut keys =
            Vec::from_iter(rows.iter().map(|row| chunk.keys[chunk.numbers[*row]].clone()));
        let mut firings = Vec::new();
        let is_due = |place: usize, timer| timer <= chunk.times[rows[place]];
        self.catch_up(&mut keys, is_due, true, context, &mut |fired, _| {
            let bytes = fired.iter().map(Firing::bytes).sum();
            chunk.room = chunk.room.checked_sub(bytes).ok_or(Error::TooLarge)?;
            firings.extend(fired);
            Ok(())
        })?;

        let (callee, mut failures) = (self.stores.callee(), Failures::default());
        let picks = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
        let arguments = chunk.arguments.iter().map(|column| take(column, &picks, None));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let before = self.stores.states(&keys, context.plugins)?;
        let places = Vec::from_iter(0..rows.len());
        let (after, results) =
            context.plugins.step(callee, &before, &places, &arguments, &mut failures)?;
        self.stores.update(&mut keys, &after, context.plugins, &mut failures)?;

        let (survives, results) =
            (failures.survivors(rows.len()), Packed::new(&[results], rows.len())?);
        for (place, mut key) in keys.into_iter().enumerate().filter(|(at, _)| survives.value(*at)) {
            let row = rows[place];
            // The row of an earlier timer could be late for the steps that follow.
            key.timer = key.timer.map(|timer| timer.max(chunk.times[row]));
            chunk.keys[chunk.numbers[row]] = key;
            chunk.results[row] = results.get(place).into();
        }
        let firings = firings.into_iter().filter(|it| survives.value(it.place));
        chunk.firings.extend(firings.map(|it| Firing { place: rows[it.place], ..it }));
        chunk.failures.absorb(failures, |place| rows[place]);
        Ok(())
    }

    /// Puts the rows of timers among `rows`. Each joins the record that has fired it.
    fn interleave(
        &self,
        rows: &Frame,
        firings: Vec<Firing>,
        context: &mut Context,
    ) -> Result<Frame> {
        if firings.is_empty() {
            return Ok(rows.clone());
        }
        let numbered = rows.of_records((0..rows.rows() as u32).collect());
        let all = Frame::merged(&[self.rows_of(firings, context)?, numbered], self.live)?;
        Ok(all.of_records(all.records().iter().map(|row| rows.records()[*row as usize]).collect()))
    }
}

impl Operator for TimedScan<'_> {
    fn process(
        &self,
        _: usize,
        mut rows: Frame,
        room: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let keys = Keys::of(&rows.columns(&self.spec.keys)?, rows.rows())?;
        let times = rows.column(self.timers.time)?.clone();
        context.await_turn();
        let mut chunk = Chunk {
            keys: self.stores.load(&keys.packed())?,
            numbers: &keys.numbers,
            times: times.as_primitive::<TimestampMicrosecondType>().values(),
            arguments: rows.columns(&self.spec.call.arguments)?,
            results: vec![Box::default(); times.len()],
            firings: Vec::new(),
            room,
            failures: Failures::default(),
        };
        for round in rounds(&keys.numbers) {
            self.round(&round, &mut chunk, context)?;
        }
        let failures = by_record(&rows, chunk.failures);
        let mut results = Vec::from_iter(chunk.results.iter().map(|result| &**result));
        rows.set(self.spec.result, packed::column(&mut results, self.result_type())?);
        if !spend(&rows, &failures, context) {
            return Ok(Outcome::Again(failures));
        }
        self.stores.save(&chunk.keys);
        Ok(Outcome::Rows(self.interleave(&rows, chunk.firings, context)?, failures))
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        let watermark = end.release_watermark();
        let is_due = |_, timer| self.stores.expiry(timer) <= watermark;
        // A drain must end, even if every timer sets another.
        let sets_next = !end.is_draining && !end.is_preview;
        // A preview starts small, since any timer may hang.
        let mut page = if end.is_preview { 1 } else { PAGE };
        while let Some(due) = self.stores.take_due(watermark, page)? {
            page = PAGE.min(2 * page);
            let mut keys = self.stores.load_due(&due)?;
            self.catch_up(&mut keys, is_due, sets_next, context, &mut |fired, context| {
                emit_rows(self.rows_of(fired, context)?, TIMER, &Ids::default(), context, emit)
            })?;
            self.stores.save(&keys);
        }
        self.stores.flush()
    }

    fn buffered_bytes(&self) -> usize {
        self.stores.pending_bytes()
    }
}

/// The first row of each key, then the second of each that has one, and so on.
fn rounds(numbers: &[usize]) -> Vec<Vec<usize>> {
    let (mut rounds, mut counts) = (Vec::<Vec<usize>>::new(), vec![0; numbers.len()]);
    for (row, key) in numbers.iter().enumerate() {
        match rounds.get_mut(counts[*key]) {
            Some(round) => round.push(row),
            None => rounds.push(vec![row]),
        }
        counts[*key] += 1;
    }
    rounds
}
