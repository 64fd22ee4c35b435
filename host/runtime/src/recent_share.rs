//! What share of the latest records was bad.

use std::collections::VecDeque;

/// The latest batches count, as many as it takes to have this many records.
const RECENT_RECORDS: u64 = 1000;

/// Some records, and how many of them were bad.
#[derive(Default, Clone, Copy)]
pub struct Share {
    pub all: u64,
    pub bad: u64,
}

/// The share of each batch, the latest first.
#[derive(Default)]
pub struct RecentShare(VecDeque<Share>);

impl Share {
    pub fn is_over(self, limit: f64) -> bool {
        self.bad as f64 / self.all.max(1) as f64 > limit
    }
}

impl RecentShare {
    /// What the share would be after one more batch.
    pub fn with(&self, batch: Share) -> Share {
        self.0.iter().fold(batch, |sum, earlier| match sum.all < RECENT_RECORDS {
            true => Share { all: sum.all + earlier.all, bad: sum.bad + earlier.bad },
            false => sum,
        })
    }

    pub fn add(&mut self, batch: Share) {
        self.0.push_front(batch);
        let mut all = 0;
        self.0.retain(|batch| {
            let is_needed = all < RECENT_RECORDS;
            all += batch.all;
            is_needed
        });
    }
}
