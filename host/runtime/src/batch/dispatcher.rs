//! Hands the input of a batch to the workers, and decides where the batch ends.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use wasmhost_core::{Error, Result, lock};

use super::feed::{Input, Work};
use super::reorder_buffer::ReorderBuffer;
use super::turnstile::Turnstile;
use super::worker::{Batch, Worker};
use crate::output::BatchOutput;
use crate::plugins::STACK_BYTES;

/// A batch ends at the first of these, which bound what a crash repeats and what memory holds.
const MAX_INPUT_BYTES: usize = 256 << 20;
const MAX_BUFFERED_BYTES: usize = 128 << 20;
const MAX_TIME: Duration = Duration::from_secs(5);

/// Storing state takes far longer than reading as many bytes, so a batch that has buffered much may
/// read this many times as much.
const INPUT_PER_BUFFERED_BYTE: usize = 32;
/// Sorting and storing what is buffered takes about so many times its size.
const MEMORY_PER_BUFFERED_BYTE: usize = 4;

pub struct Dispatcher<'a> {
    /// What has been taken from the feed already, and so must be part of this batch.
    taken: VecDeque<Work>,
    feed: &'a mut dyn Input,
    /// Whether something calls for the batch to end early.
    must_end: &'a (dyn Fn() -> bool + Sync),
    max_buffered_bytes: usize,
    chunks: u64,
    input_bytes: usize,
    began: Instant,
    /// The batch takes no more, though there may be more.
    is_full: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        taken: Vec<Work>,
        feed: &'a mut dyn Input,
        must_end: &'a (dyn Fn() -> bool + Sync),
        max_state_bytes: usize,
    ) -> Self {
        Self {
            taken: taken.into(),
            feed,
            must_end,
            max_buffered_bytes: MAX_BUFFERED_BYTES.min(max_state_bytes / MEMORY_PER_BUFFERED_BYTE),
            chunks: 0,
            input_bytes: 0,
            began: Instant::now(),
            is_full: false,
        }
    }

    /// Runs all workers until the feed has no more or the batch is full. Says whether it is full.
    ///
    /// Input has no queue: a worker reads its own chunk and as a rule writes its own result, so the data
    /// stays in one core's cache and at most one chunk a worker is in memory. Only a little output waits, in the
    /// [`ReorderBuffer`].
    pub fn run(
        self,
        batch: &Batch,
        workers: &mut [Worker],
        outputs: &mut dyn BatchOutput,
    ) -> Result<bool> {
        if self.taken.is_empty() {
            return Ok(false);
        }
        let dispatcher = Mutex::new(self);
        let turns = Turnstile::new(());
        let reorder_buffer = ReorderBuffer::new(batch.id, outputs);
        let work = |worker: &mut Worker| loop {
            let buffered_bytes = batch.buffered_bytes();
            let Some((number, work)) = lock(&dispatcher).next(buffered_bytes)? else {
                return Ok(());
            };
            let earlier = worker.observations.len();
            worker.process(batch, &work, turns.ticket(number), reorder_buffer.permit(number))?;
            let times = Vec::from_iter(worker.observations[earlier..].iter().map(|it| it.time));
            if !times.is_empty() {
                lock(&dispatcher).feed.note_times(work.source, &times);
            }
        };
        let work = |worker| work(worker).inspect_err(|_: &Error| lock(&dispatcher).is_full = true);
        thread::scope(|scope| {
            let start = |worker| {
                let thread = thread::Builder::new().name("worker".into()).stack_size(STACK_BYTES);
                let started = thread.spawn_scoped(scope, || work(worker));
                started.map_err(|cause| Error::caused("cannot start a worker", cause))
            };
            let threads: Vec<_> = workers.iter_mut().map(start).collect();
            threads.into_iter().try_for_each(|thread| {
                thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })?;
        let Self { chunks, is_full, .. } = *lock(&dispatcher);
        reorder_buffer.finish(chunks).map(|()| is_full)
    }

    /// The next chunk, with its place in the batch.
    fn next(&mut self, buffered_bytes: usize) -> Result<Option<(u64, Work)>> {
        self.is_full |= self.input_bytes
            >= MAX_INPUT_BYTES.max(INPUT_PER_BUFFERED_BYTE * buffered_bytes)
            || buffered_bytes > self.max_buffered_bytes
            || self.began.elapsed() >= MAX_TIME
            || (self.must_end)();
        let work = match self.taken.pop_front() {
            None if !self.is_full => self.feed.next()?,
            taken => taken,
        };
        Ok(work.map(|work| {
            self.input_bytes += work.chunk.size();
            self.chunks += 1;
            (self.chunks - 1, work)
        }))
    }
}
