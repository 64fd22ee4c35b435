//! The rows that one side of a join holds from earlier batches.

use std::ops::RangeInclusive;

use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_state::entries::{self, JoinRow, RowId};
use wasmhost_state::{Change, Entries, Store};

use super::buffer::Row;

const SAVED_AT_ONCE: usize = 1 << 16;

pub struct StoredRows {
    pub store: Store,
    lifetime: i64,
    /// The time of the latest row, if there is any.
    latest: Option<i64>,
}

/// A row that has arrived, and the partners that it may have.
pub struct Probe<'a> {
    pub row: u32,
    pub key: &'a [u8],
    pub times: RangeInclusive<i64>,
}

/// Stored rows, each with the row that it was found for.
#[derive(Default)]
pub struct Found {
    pub rows: Vec<u32>,
    pub entries: Entries,
}

impl StoredRows {
    pub fn new(store: Store, lifetime: i64) -> Result<Self> {
        let latest = store.expiries()?.map(|all| match *all.end() {
            // The time cannot be told from a sum that has been capped.
            i64::MAX => i64::MAX,
            last => last.saturating_sub(lifetime),
        });
        Ok(Self { store, lifetime, latest })
    }

    /// The partners of all `probes`, or of some once those take over `room` bytes.
    pub fn find(&self, probes: &[Probe], room: usize) -> Result<Found> {
        let may_match = |probe: &&Probe| Some(*probe.times.start()) <= self.latest;
        let mut probes = Vec::from_iter(probes.iter().filter(may_match));
        probes.sort_unstable_by_key(|probe| (probe.key, *probe.times.start()));
        let mut found = Found::default();
        let mut cursor = self.store.cursor();
        let mut first = Vec::new();
        for Probe { row, key, times } in probes {
            first.clear();
            entries::timed_key(&mut first, key, *times.start());
            cursor.scan(&first, |stored, value| {
                let (own, time) = entries::read_join_key(stored)?;
                let is_partner = own == *key && time <= *times.end();
                if is_partner {
                    found.rows.push(*row);
                    found.entries.push(stored, value);
                }
                Ok(is_partner && found.entries.values.size() <= 2 * room)
            })?;
        }
        Ok(found)
    }

    /// Says whether it had been.
    pub fn mark_matched(&self, key: &[u8]) -> Result<bool> {
        let values = self.store.get(&[key])?;
        let row = values.first().map(JoinRow::read).transpose()?;
        let Some(row) = row.filter(|row| !row.is_matched) else { return Ok(true) };
        let mut value = Vec::new();
        JoinRow { is_matched: true, ..row }.write(&mut value);
        self.store.put([Change::set(key, &value)]);
        Ok(false)
    }

    /// The watermark at which a row of this time expires.
    pub fn expiry(&self, time: i64) -> i64 {
        time.saturating_add(self.lifetime)
    }

    /// Adds the `rows` that have arrived in `batch`.
    pub fn save(&self, mut rows: Vec<Row>, batch: i64, pool: &Pool) -> Result<()> {
        pool.sort_by(&mut rows, |a, b| (a.key, a.time, a.number).cmp(&(b.key, b.time, b.number)));
        for rows in rows.chunks(SAVED_AT_ONCE) {
            let (mut keys, mut values) = (Packed::default(), Packed::default());
            for &Row { key, time, number, is_matched, columns } in rows {
                let id = RowId { generation: batch as u64 + 1, number };
                keys.push(|out| entries::join_key(out, key, time, id));
                values.push(|out| JoinRow { is_matched, columns }.write(out));
            }
            let changes = keys.iter().zip(values.iter()).zip(rows).map(|((key, value), row)| {
                Change { expires: Some(self.expiry(row.time)), ..Change::set(key, value) }
            });
            self.store.write(&Vec::from_iter(changes))?;
        }
        self.store.flush()
    }
}
