//! How long one call may take for one record, where its work need not be linear in its input.
//!
//! The time is the thread's own on the processor, so a busy machine rejects no more records than an
//! idle one. Calls within a call share its limit.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use wasmhost_core::{Error, Result};

/// Any call gets this, and one second more for each of the next two.
const BASE: Duration = Duration::from_secs(2);
const BYTES_PER_SECOND: f64 = (4 << 20) as f64;
const ITEMS_PER_SECOND: f64 = 50_000.0;

/// So many bytes may be looked at between two looks at the clock.
const BYTES_PER_CHECK: usize = 16 << 20;

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Unlimited) };
    static UNCHECKED_BYTES: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
enum State {
    Unlimited,
    /// The time runs from the first check, so that most calls never read a clock.
    Waiting {
        bytes: usize,
        items: usize,
    },
    /// The processor's clock costs a system call, and cannot reach `deadline` before `next_look`.
    Running {
        allowed: Duration,
        deadline: Duration,
        next_look: Instant,
    },
}

/// Limits this thread's time until it is dropped.
pub struct TimeLimit {
    is_outermost: bool,
}

impl TimeLimit {
    /// For a call on so many bytes, and so many items of an array.
    pub fn start(bytes: usize, items: usize) -> Self {
        let is_outermost = matches!(STATE.get(), State::Unlimited);
        if is_outermost {
            STATE.set(State::Waiting { bytes, items });
        }
        Self { is_outermost }
    }

    /// Whether the limit is its own, and not that of a call around it.
    pub fn is_outermost(&self) -> bool {
        self.is_outermost
    }

    /// Fails with [`Error::TooSlow`] once the time is up.
    pub fn check() -> Result<()> {
        let (allowed, deadline) = match STATE.get() {
            State::Unlimited => return Ok(()),
            State::Running { next_look, .. } if Instant::now() < next_look => return Ok(()),
            State::Running { allowed, deadline, .. } => (allowed, deadline),
            State::Waiting { bytes, items } => {
                let more = bytes as f64 / BYTES_PER_SECOND + items as f64 / ITEMS_PER_SECOND;
                let allowed = BASE + Duration::from_secs_f64(more);
                (allowed, cpu_time() + allowed)
            }
        };
        let left = deadline.checked_sub(cpu_time()).ok_or(Error::TooSlow(allowed))?;
        STATE.set(State::Running { allowed, deadline, next_look: Instant::now() + left });
        Ok(())
    }

    /// As [`check`](Self::check), but cheap enough for each step of a loop. A step looks at no more
    /// than `bytes`.
    #[inline]
    pub fn step(bytes: usize) -> Result<()> {
        let unchecked = UNCHECKED_BYTES.get() + bytes.clamp(256, BYTES_PER_CHECK / 16);
        if unchecked < BYTES_PER_CHECK {
            UNCHECKED_BYTES.set(unchecked);
            return Ok(());
        }
        UNCHECKED_BYTES.set(0);
        Self::check()
    }

    /// Does `work` that has a limit of its own, and does not count it.
    pub fn excluding<T>(work: impl FnOnce() -> T) -> T {
        let State::Running { allowed, deadline, next_look } = STATE.get() else { return work() };
        let began = cpu_time();
        let outcome = work();
        let deadline = deadline + cpu_time().saturating_sub(began);
        STATE.set(State::Running { allowed, deadline, next_look });
        outcome
    }
}

impl Drop for TimeLimit {
    fn drop(&mut self) {
        if self.is_outermost {
            STATE.set(State::Unlimited);
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
