//! The groups that close in the very batch that opens them. They need never be stored.

use wasmhost_core::packed::Packed;
use wasmhost_core::pool::Pool;
use wasmhost_state::Entries;
use wasmhost_state::entries::time_bytes;

const TIME_BYTES: usize = size_of::<i64>();

#[derive(Default)]
pub struct Due {
    /// The watermark that closes them. Without one, all groups are stored.
    watermark: Option<i64>,
    /// Each key follows the time at which it closes.
    groups: Entries,
    /// The numbers of those that have not been taken, the last first.
    order: Vec<u32>,
}

impl Due {
    pub fn by(watermark: Option<i64>) -> Self {
        Self { watermark, ..Self::default() }
    }

    /// Takes a group if it closes by then, and says so.
    pub fn offer(&mut self, time: i64, key: &[u8], value: &[u8]) -> bool {
        let is_due = Some(time) <= self.watermark;
        if is_due {
            self.groups.keys.push_parts(&[&time_bytes(time), key]);
            self.groups.values.push_bytes(value);
        }
        is_due
    }

    /// No more are offered.
    pub fn sort(&mut self, pool: &Pool) {
        self.order = Packed::sorted(&self.groups.keys, pool);
        self.order.reverse();
    }

    /// Takes out the earliest, unless that comes after the time and the key of `bound`.
    pub fn next_before(&mut self, bound: Option<(i64, &[u8])>) -> Option<(&[u8], &[u8])> {
        let Entries { keys, values } = &self.groups;
        let parts = |at: u32| keys.get(at as usize).split_at(TIME_BYTES);
        let is_next = |at: &mut u32| {
            bound.is_none_or(|(time, key)| parts(*at) < (&time_bytes(time)[..], key))
        };
        let at = self.order.pop_if(is_next)?;
        Some((parts(at).1, values.get(at as usize)))
    }
}
