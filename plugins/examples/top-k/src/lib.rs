//! The most frequent values of a group, in a state of fixed size: the Misra-Gries summary.
//!
//! Counts are exact while a group has at most `8 * k` distinct values. After that each may be short
//! by up to one in `8 * k` of the group's rows, and a value more frequent than that is never lost.

use std::cmp::Reverse;

use wasmhost_sdk::udf;

const COUNTERS_FOR_EACH: usize = 8;

pub struct Counted {
    pub value: String,
    pub count: u64,
}

pub struct Summary {
    k: u8,
    counters: Vec<Counted>,
}

impl Summary {
    fn add(&mut self, value: &str, count: u64) {
        match self.counters.iter_mut().find(|counter| counter.value == value) {
            Some(counter) => counter.count += count,
            None => self.counters.push(Counted { value: value.into(), count }),
        }
    }

    /// If there are too many counters, takes from all of them what the largest surplus one has.
    fn trimmed(mut self) -> Self {
        let most = usize::from(self.k) * COUNTERS_FOR_EACH;
        if self.counters.len() > most {
            let surplus =
                self.counters.select_nth_unstable_by_key(most, |it| Reverse(it.count)).1.count;
            self.counters.retain(|counter| counter.count > surplus);
            self.counters.iter_mut().for_each(|counter| counter.count -= surplus);
        }
        self
    }
}

/// `top_k(value, k)`: the `k` most frequent values, with their counts.
#[udf]
pub mod top_k {
    use super::*;

    pub fn step(summary: Option<Summary>, value: &str, k: u8) -> Summary {
        let mut summary = summary.unwrap_or(Summary { k, counters: Vec::new() });
        summary.add(value, 1);
        summary.trimmed()
    }

    pub fn merge(mut earlier: Summary, later: Summary) -> Summary {
        later.counters.iter().for_each(|counter| earlier.add(&counter.value, counter.count));
        earlier.trimmed()
    }

    pub fn finish(summary: Summary) -> Vec<Counted> {
        let mut top = summary.counters;
        top.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)));
        top.truncate(summary.k.into());
        top
    }
}
