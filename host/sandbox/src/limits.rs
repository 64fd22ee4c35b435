//! How much memory and time a guest gets, and the meters that hold it to that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use wasmtime::ResourceLimiter;

use crate::Fault;
use crate::network::Caller;

/// Handles, streams and timers live in the host's memory, where the memory limit does not see them.
pub(crate) const MAX_HANDLES: usize = 10_000;

/// What a plugin may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For each instance, over all its memories and tables.
    pub memory: ByteSize,
    /// For each call: a record, a chunk on the fast path, or start-up.
    pub timeout: Duration,
}

impl Limits {
    /// Room for an interpreter, and time for any function that could keep up with a stream.
    pub const DEFAULT: Self = Self { memory: ByteSize::mib(256), timeout: Duration::from_secs(5) };

    /// For a source's top level, which imports its packages.
    pub(crate) fn top_level_timeout(&self) -> Duration {
        self.timeout.max(Duration::from_secs(60))
    }

    /// How much the host will hold of what a guest returns.
    ///
    /// A chunk's results come to at most twice this, which the ceiling keeps within reach of
    /// Arrow's 32-bit offsets.
    pub(crate) fn result_bytes(&self) -> usize {
        self.memory.min(ByteSize::mib(1000)).as_u64() as usize
    }
}

/// Counts the memory of one instance.
pub(crate) struct MemoryMeter {
    limit: ByteSize,
    used_bytes: u64,
}

impl MemoryMeter {
    pub(crate) fn new(limit: ByteSize) -> Self {
        Self { limit, used_bytes: 0 }
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let used_bytes = self.used_bytes.saturating_add(bytes as u64);
        // Merely refusing would end in a trap of the guest's own, which would hide the cause.
        if used_bytes > self.limit.as_u64() {
            return Err(Fault::Memory(self.limit).into());
        }
        self.used_bytes = used_bytes;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let bytes = |elements: usize| elements.saturating_mul(size_of::<usize>());
        self.memory_growing(bytes(current), bytes(desired), maximum.map(bytes))
    }
}

/// Times one call.
///
/// It starts when first consulted, at most one tick into the call, so that the many calls that
/// are over sooner never read the clock.
pub(crate) struct Stopwatch {
    limit: Duration,
    started: Option<Instant>,
    /// If the guest may send requests, whose waiting for a service does not count.
    caller: Option<Arc<Caller>>,
}

impl Stopwatch {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, started: None, caller: None }
    }

    pub(crate) fn excuse(&mut self, caller: &Arc<Caller>) {
        self.caller = Some(Arc::clone(caller));
    }

    pub(crate) fn reset(&mut self) {
        self.started = None;
        if let Some(caller) = &self.caller {
            caller.begin_call();
        }
    }

    pub(crate) fn remaining(&mut self) -> Result<Duration, Fault> {
        let mut elapsed = self.started.get_or_insert_with(Instant::now).elapsed();
        if let Some(caller) = &self.caller {
            if caller.interruption().is_some() {
                return Err(Fault::Interrupted);
            }
            elapsed = elapsed.saturating_sub(caller.excused());
        }
        self.limit.checked_sub(elapsed).ok_or(Fault::Time(self.limit))
    }
}
