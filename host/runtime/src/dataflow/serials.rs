//! Numbers the rows that a query holds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wasmhost_functions::expr::Moment;
use wasmhost_state::entries::Serial;

/// Those of one query in one batch. Clones share the count.
#[derive(Clone, Default)]
pub struct Serials(Arc<AtomicU64>);

impl Serials {
    /// For `count` rows that arrive at `moment`. They sort by batch, then chunk, and then as given.
    pub fn next(&self, count: usize, moment: Moment) -> Vec<Serial> {
        let first = self.0.fetch_add(count as u64, Relaxed);
        let chunk = (moment.batch as u128) << 80 | u128::from(moment.chunk as u32) << 48;
        (first..).take(count).map(|number| (chunk | u128::from(number)).to_be_bytes()).collect()
    }
}
