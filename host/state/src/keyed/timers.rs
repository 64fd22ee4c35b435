//! The times at which the keys of a store expire: a second map, whose keys are a time and then a key.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use wasmhost_core::packed::Packed;
use wasmhost_core::{Result, lock};

use super::Change;
use super::pending::{CHANGES_AT_ONCE, Pending};
use super::runs::Runs;
use crate::varint::cut_short;

pub struct Timers {
    pub runs: Runs,
    /// Those that have been set since the last flush, in any order and perhaps more than once.
    pending: Mutex<Packed>,
    /// The same for those that may be taken back, which costs more.
    moved: Box<Mutex<Pending>>,
}

impl Timers {
    pub fn new(runs: Runs) -> Self {
        Self { runs, pending: Mutex::default(), moved: Box::default() }
    }

    pub fn set<'a>(&self, timers: impl IntoIterator<Item = (i64, &'a [u8])>) {
        let mut pending = lock(&self.pending);
        for (time, key) in timers {
            pending.push(|out| {
                out.extend(time_bytes(time));
                out.extend_from_slice(key);
            });
        }
    }

    pub fn shift(&self, key: &[u8], from: Option<i64>, to: Option<i64>) {
        let mut moved = lock(&self.moved);
        for (time, value) in [(from, None), (to, Some(&[][..]))] {
            time.inspect(|time| moved.put(&[&time_bytes(*time), key].concat(), value));
        }
    }

    pub fn pending_bytes(&self) -> usize {
        lock(&self.pending).size() + lock(&self.moved).bytes()
    }

    pub fn flush(&self) -> Result<()> {
        let pending = std::mem::take(&mut *lock(&self.pending));
        let mut order = pending.sorted(&self.runs.pool);
        order.dedup_by_key(|at| pending.get(*at as usize));
        for page in order.chunks(CHANGES_AT_ONCE) {
            let changes = page.iter().map(|at| Change::set(pending.get(*at as usize), &[]));
            self.runs.write(&Vec::from_iter(changes))?;
        }
        std::mem::take(&mut *lock(&self.moved)).write_to(&self.runs)
    }

    pub fn clear(&self) -> Result<()> {
        *lock(&self.pending) = Packed::default();
        *lock(&self.moved) = Pending::default();
        self.runs.clear()
    }

    /// The first and the last of the stored times.
    pub fn range(&self) -> Result<Option<RangeInclusive<i64>>> {
        let Some(last) = self.runs.last_key()? else { return Ok(None) };
        let mut cursor = self.runs.cursor();
        let (first, _) = cursor.seek(&[])?.ok_or_else(cut_short)?;
        Ok(Some(parse(first)?.0..=parse(&last)?.0))
    }

    /// The last of the stored times that are before `limit`.
    pub fn last_before(&self, limit: i64) -> Result<Option<i64>> {
        let last = self.runs.cursor().last_before(&time_bytes(limit))?;
        last.map(|(timer, _)| Ok(parse(&timer)?.0)).transpose()
    }

    /// Takes out the pending timers that are due, which are then never stored, and gives their keys.
    pub fn fire_pending(&self, watermark: i64) -> Result<Packed> {
        let mut pending = lock(&self.pending);
        let mut keys = Packed::default();
        for timer in std::mem::take(&mut *pending).iter() {
            match parse(timer)? {
                (time, key) if time <= watermark => keys.push_bytes(key),
                _ => pending.push_bytes(timer),
            }
        }
        Ok(keys)
    }

    /// Takes out at most `limit` timers that are due, the earliest first, and gives their keys.
    pub fn fire(&self, watermark: i64, limit: usize) -> Result<Option<Packed>> {
        self.flush()?;
        let (mut timers, mut keys) = (Packed::default(), Packed::default());
        self.runs.cursor().scan(&[], |timer, _| {
            let (time, key) = parse(timer)?;
            if time <= watermark {
                timers.push_bytes(timer);
                keys.push_bytes(key);
            }
            Ok(time <= watermark && keys.len() < limit)
        })?;
        self.runs.write(&Vec::from_iter(timers.iter().map(Change::delete)))?;
        Ok((!keys.is_empty()).then_some(keys))
    }
}

/// A time as bytes that sort as it does.
pub fn time_bytes(micros: i64) -> [u8; 8] {
    (micros ^ i64::MIN).to_be_bytes()
}

pub(crate) fn time_of(bytes: [u8; 8]) -> i64 {
    i64::from_be_bytes(bytes) ^ i64::MIN
}

fn parse(timer: &[u8]) -> Result<(i64, &[u8])> {
    let (time, key) = timer.split_first_chunk().ok_or_else(cut_short)?;
    Ok((time_of(*time), key))
}
