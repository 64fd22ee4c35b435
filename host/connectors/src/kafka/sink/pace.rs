//! How much goes into a transaction, so that it ends before the broker would abort it.
//!
//! What is queued cannot be taken back, and how long it will take is known only afterwards. So
//! messages are queued in rounds, of which at most two are unanswered, and a transaction takes no
//! more rounds once a third of its time is gone.

use std::time::{Duration, Instant};

/// The largest round, for each second of the timeout. At 100 KB/s two such take a third of it.
const BYTES_PER_SECOND: usize = 16 << 10;

/// A transaction's first round is this many times smaller than its largest.
const SLOW_START: usize = 16;

pub struct Pace {
    pub timeout: Duration,
    /// The size of the largest round, which is less than usual after a timeout.
    max_bytes: usize,
    /// When the present transaction began.
    pub began: Instant,
    round: Round,
}

struct Round {
    began: Instant,
    max_bytes: usize,
    bytes: usize,
    messages: i32,
}

impl Round {
    fn new(max_bytes: usize) -> Self {
        Self { began: Instant::now(), max_bytes, bytes: 0, messages: 0 }
    }
}

impl Pace {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, max_bytes: usual(timeout), began: Instant::now(), round: Round::new(0) }
    }

    pub fn begin(&mut self) {
        self.began = Instant::now();
        self.round = Round::new(self.max_bytes.div_ceil(SLOW_START));
    }

    /// Counts a message that was queued. If it fills its round, gives the messages in that.
    pub fn count(&mut self, bytes: usize) -> Option<i32> {
        // Even an empty one takes some room.
        self.round.bytes += bytes + 8;
        self.round.messages += 1;
        (self.round.bytes >= self.round.max_bytes).then_some(self.round.messages)
    }

    /// Begins another round, now that all but the last are answered. False if there is no time.
    pub fn next_round(&mut self) -> bool {
        let growth = if self.round.began.elapsed() < self.timeout / 100 { 2 } else { 1 };
        self.round = Round::new(self.max_bytes.min(self.round.max_bytes * growth));
        self.began.elapsed() < self.timeout / 3
    }

    pub fn is_overdue(&self) -> bool {
        self.began.elapsed() >= self.timeout
    }

    /// After a transaction that took too long. False if rounds can get no smaller.
    pub fn slow_down(&mut self) -> bool {
        let could = self.max_bytes > 1;
        self.max_bytes = self.round.max_bytes.div_ceil(4);
        could
    }

    /// After a transaction that no quota held up.
    pub fn speed_up(&mut self) {
        if self.began.elapsed() < self.timeout / 3 {
            self.max_bytes = usual(self.timeout).min(self.max_bytes * 2);
        }
    }
}

fn usual(timeout: Duration) -> usize {
    timeout.as_secs().max(1) as usize * BYTES_PER_SECOND
}
