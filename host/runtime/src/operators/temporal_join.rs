//! Joining each row to the version that its key had at its time.
//!
//! A row waits until the watermark has passed it, since a version may still come until then. A version
//! is forgotten once the watermark has passed a later one.

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::{not, nullif};
use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_functions::expr::Frame;
use wasmhost_sql::plan;
use wasmhost_state::entries::{read_waiting, split_serial, timed_key, write_waiting};
use wasmhost_state::{Change, Store};

use super::buffer::{self, Buffer, Entry, Part};
use super::ordering::due_times;
use super::outlet::{emit_rows, frame, pack};
use super::paired::{holding, side_by_side};
use super::setup::Setup;
use super::waiting;
use crate::dataflow::PAGE;
use crate::dataflow::context::{Context, JOINED_ROW};
use crate::dataflow::index::null_keys;
use crate::dataflow::operator::{BatchEnd, Emit, Ids, Operator, Outcome};
use crate::dataflow::serials::Serials;
use crate::dataflow::watermark::{END_OF_TIME, NO_WATERMARK};

const TIME_BYTES: usize = size_of::<i64>();
/// The key of the latest time that any version has had.
const LATEST: &[u8] = &[];

pub struct TemporalJoin<'a> {
    spec: &'a plan::TemporalJoin,
    buffer: Buffer,
    waiting: Store,
    versions: Store,
    serials: Serials,
    pool: Pool,
}

impl<'a> TemporalJoin<'a> {
    pub fn new(spec: &'a plan::TemporalJoin, mut setup: Setup) -> Result<Self> {
        let (waiting, versions) = (setup.store()?, setup.store()?);
        let (serials, pool) = (setup.serials.clone(), setup.pool.clone());
        Ok(Self { spec, buffer: Buffer::default(), waiting, versions, serials, pool })
    }

    fn hold(&self, rows: &Frame, context: &Context) -> Result<()> {
        let (spec, time) = (&self.spec.pairing, self.spec.times[0]);
        let (values, times) =
            (pack(&spec.columns[0], rows)?, due_times(rows, time, self.spec.delay)?);
        let mut part = Part { values, times, is_added: true, ..Part::default() };
        let serials = self.serials.next(rows.rows(), context.moment);
        for ((key, time), serial) in
            pack(&spec.keys[0], rows)?.iter().zip(due_times(rows, time, 0)?).zip(serials)
        {
            part.keys.push(|out| {
                timed_key(out, key, time);
                out.extend(serial);
            });
        }
        self.buffer.add(part);
        Ok(())
    }

    /// Of two versions with one time, the later to arrive counts. A delete has only the time of the
    /// version that it ends, so it counts from the latest that any has had before it.
    fn add_versions(&self, rows: &Frame, context: &Context) -> Result<()> {
        let spec = &self.spec.pairing;
        let (keys, columns) = (pack(&spec.keys[1], rows)?, pack(&spec.columns[1], rows)?);
        let nulls = null_keys(&rows.columns(&spec.keys[1].slots)?);
        let deletes = self.spec.is_delete.map(|slot| rows.column(slot)).transpose()?;
        let times = due_times(rows, self.spec.times[1], 0)?;
        context.await_turn();
        let stored = self.versions.get(&[LATEST])?;
        let latest = stored.first().map(read_waiting).transpose()?;
        let mut latest = latest.map_or(NO_WATERMARK, |(time, _)| time);
        for row in (0..rows.rows()).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row)))
        {
            latest = latest.max(times[row].min(context.moment.micros));
            let (time, value) = match deletes.is_some_and(|it| it.as_boolean().value(row)) {
                true => (latest.max(times[row]).saturating_add(1), Vec::new()),
                false => (times[row], [&[1], columns.get(row)].concat()),
            };
            let mut key = Vec::new();
            timed_key(&mut key, keys.get(row), time);
            let expires = Some(time.saturating_add(self.spec.delay));
            self.versions.put([Change { expires, ..Change::set(&key, &value) }]);
        }
        let mut value = Vec::new();
        write_waiting(&mut value, latest, &[]);
        self.versions.put([Change::set(LATEST, &value)]);
        Ok(())
    }

    /// Gives the rows that are `due`, which are in the order of their keys and times.
    fn join(&self, due: &[Entry], context: &mut Context, emit: Emit) -> Result<()> {
        let (spec, mut cursor) = (&self.spec.pairing, self.versions.cursor());
        let (mut found, mut version, mut last_key) = (Packed::default(), Vec::new(), None);
        let mut next = None;
        for row in due {
            let moment = split_serial(row.key).0;
            let key = &moment[..moment.len() - TIME_BYTES];
            if last_key.replace(key) != Some(key) {
                version.clear();
                next = cursor.seek(key)?;
            }
            while let Some((_, value)) = next.filter(|(since, _)| *since <= moment) {
                value.clone_into(&mut version);
                next = cursor.advance()?;
            }
            found.push_bytes(&version);
        }
        let is_found = BooleanArray::from_iter(found.iter().map(|it| Some(!it.is_empty())));
        let left = frame(&spec.columns[0], due.iter().map(|row| row.value).collect())?;
        let right = found.iter().map(|version| version.get(1..).unwrap_or_default());
        let mut rows = side_by_side(left, frame(&spec.columns[1], right.collect())?);
        let mut is_matched = is_found.values().iter().collect::<Vec<_>>();
        if let Some(holds) = holding(spec, &rows.clone().filter(&is_found)?, true, context)? {
            is_found
                .values()
                .set_indices()
                .zip(holds.values())
                .for_each(|(row, it)| is_matched[row] = it);
        }
        let is_given =
            |it: &bool| Some(*it && spec.kind.has_pairs() || spec.kind.gives_alone(0, *it));
        let is_given = BooleanArray::from_iter(is_matched.iter().map(is_given));
        let is_alone = not(&is_matched.into())?;
        for slot in &spec.columns[1].slots {
            rows.set(*slot, nullif(rows.column(*slot)?, &is_alone)?);
        }
        emit_rows(rows.filter(&is_given)?, JOINED_ROW, &Ids::default(), context, emit)
    }

    /// Forgets each version that is before one which the `watermark` has passed.
    fn forget(&self, watermark: i64) -> Result<()> {
        while let Some(page) = self.versions.take_expired(watermark, PAGE)? {
            self.versions.put(page.iter().map(|(key, value)| Change::set(key, value)));
            let mut passed = Vec::from_iter(page.keys.iter());
            passed.sort_unstable();
            let key_of = |version: &[u8]| version.len() - TIME_BYTES;
            let mut cursor = self.versions.cursor();
            for run in passed.chunk_by(|a, b| a[..key_of(a)] == b[..key_of(b)]) {
                let last = run[run.len() - 1];
                cursor.scan(&last[..key_of(last)], |version, _| {
                    self.versions.put((version < last).then(|| Change::delete(version)));
                    Ok(version < last)
                })?;
            }
            self.versions.flush()?;
        }
        Ok(())
    }

    fn release(&self, watermark: i64, context: &mut Context, emit: Emit) -> Result<()> {
        self.versions.flush()?;
        let parts = self.buffer.take();
        waiting::release(
            &self.waiting,
            buffer::net(&parts, &self.pool),
            watermark,
            &self.pool,
            |due| due.chunks(PAGE).try_for_each(|page| self.join(page, context, emit)),
        )
    }
}

impl Operator for TemporalJoin<'_> {
    fn process(
        &self,
        side: usize,
        rows: Frame,
        _: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        if side == 0 { self.hold(&rows, context) } else { self.add_versions(&rows, context) }?;
        Ok(Outcome::Held)
    }

    fn make_room(&self, context: &mut Context, emit: Emit) -> Result<()> {
        self.release(NO_WATERMARK, context, emit)
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        self.release(end.release_watermark(), context, emit)?;
        // After a drain, rows may still come for any version that the true watermark has not passed.
        if end.watermark == END_OF_TIME { Ok(()) } else { self.forget(end.watermark) }
    }

    fn buffered_bytes(&self) -> usize {
        self.buffer.bytes() + self.versions.pending_bytes()
    }
}
