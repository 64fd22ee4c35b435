//! Releases every row that waits for a watermark, in such a way that the job can go on afterwards.
//!
//! The stored watermark must end up past all that is released, or a later record would open a written
//! window again. So each batch moves it to the last timer of the held rows. What that releases may be
//! held by the next operator, and takes another batch. When the watermark moves no more, a last batch
//! ends at the end of time, which is not stored. A scan sets no timer from a timer meanwhile, or there
//! might be no last one.

use typed_index_collections::TiVec;
use wasmhost_core::Result;
use wasmhost_functions::expr::Moment;
use wasmhost_sql::plan::QueryId;

use super::Batches;
use super::feed::Feed;
use super::pass::Reach;
use crate::dataflow::watermark::NO_WATERMARK;

/// A timer that is further ahead of the clock is that of a mistaken time. Its row is released with the
/// rest, but a watermark so far ahead would make every later record late.
const MAX_AHEAD_MICROS: i64 = 366 * 24 * 3600 * 1_000_000;

impl Batches<'_> {
    /// `feed` must have ended.
    pub fn drain(&mut self, feed: &mut dyn Feed) -> Result<()> {
        self.swap_before_drain()?;
        while !self.control.is_stopping() {
            let Some(timers) = self.timers_to_pass()? else {
                return self.run_to(Reach::EndOfTime, feed, true).map(drop);
            };
            self.run_to(Reach::AtLeast(timers), feed, true)?;
        }
        Ok(())
    }

    /// The last timer of each query, unless every watermark has passed that or will not be kept.
    fn timers_to_pass(&self) -> Result<Option<TiVec<QueryId, i64>>> {
        if self.checkpoint.folder().is_none() {
            return Ok(None);
        }
        let limit = Moment::now(0).micros.saturating_add(MAX_AHEAD_MICROS);
        let mut timers = TiVec::new();
        let mut is_ahead = false;
        for (query, watermark) in self.plan.queries.iter().zip(self.watermarks.now()) {
            let layout = self.queries.layout_of(query);
            let mut last = NO_WATERMARK;
            for store in layout.iter().flat_map(|it| self.checkpoint.waiting_stores(it)) {
                last = last.max(store.last_expiry_before(limit)?.unwrap_or(NO_WATERMARK));
            }
            is_ahead |= last > watermark && !query.watermarks.is_empty();
            timers.push(last);
        }
        Ok(is_ahead.then_some(timers))
    }
}
