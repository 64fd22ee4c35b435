//! Deals the input of a batch out to the workers, and decides where the batch ends.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use wasmhost_core::{Error, Result, lock};
use wasmhost_functions::expr::Moment;

use super::feed::{Feed, Work};
use super::outputs::Outputs;
use super::relay::ReorderBuffer;
use super::states::BatchStates;
use super::turnstile::Turnstile;
use super::worker::{Batch, Worker};
use crate::operators::aggregate::Groups;

/// A batch ends at the first of these, which bound what a crash repeats and what memory holds.
const MAX_INPUT_BYTES: usize = 256 << 20;
const MAX_GROUP_BYTES: usize = 128 << 20;
const MAX_GROWTH_BYTES: usize = 64 << 20;
const LONGEST: Duration = Duration::from_secs(5);

/// Storing groups takes far longer than reading as many bytes, so a batch that has many may read
/// this many times their size.
const INPUT_FOR_GROUPS: usize = 32;
/// A worker with more groups than this adds them to those of all, so that a key is held only once.
const MAX_OWN_GROUP_BYTES: usize = 4 << 20;

/// Room for the deepest expression in an unoptimised build, and for a plugin's own stack.
pub const STACK_BYTES: usize = 16 << 20;

pub struct Dispatcher<'a> {
    /// What has been taken from the feed already, and so must be part of this batch.
    taken: VecDeque<Work>,
    feed: &'a mut dyn Feed,
    /// Whether something calls for the batch to end early.
    must_end: &'a (dyn Fn() -> bool + Sync),
    dealt: u64,
    bytes: usize,
    /// The size of the groups that the workers have put together.
    group_bytes: usize,
    began: Instant,
    /// The batch takes no more, though there may be more.
    full: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        taken: Vec<Work>,
        feed: &'a mut dyn Feed,
        must_end: &'a (dyn Fn() -> bool + Sync),
    ) -> Self {
        let (taken, began) = (taken.into(), Instant::now());
        Self { taken, feed, must_end, dealt: 0, bytes: 0, group_bytes: 0, began, full: false }
    }

    /// The next chunk, with its place in the batch.
    fn deal(&mut self) -> Result<Option<(u64, Work)>> {
        self.full |= self.bytes >= MAX_INPUT_BYTES.max(INPUT_FOR_GROUPS * self.group_bytes)
            || self.group_bytes >= MAX_GROUP_BYTES
            || self.began.elapsed() >= LONGEST
            || (self.must_end)();
        let work = match self.taken.pop_front() {
            None if !self.full => self.feed.next()?,
            taken => taken,
        };
        Ok(work.map(|work| {
            self.bytes += work.chunk.size();
            self.dealt += 1;
            (self.dealt - 1, work)
        }))
    }
}

/// Runs all workers until the feed has no more or the batch is full. Says whether it is full.
/// The first worker is left with the groups of all.
///
/// There is no queue: a worker reads its own chunk and as a rule writes its own result, so the data
/// stays in one core's cache and at most one chunk a worker is in memory.
pub fn scatter(
    batch: &Batch,
    dispatcher: Dispatcher,
    workers: &mut [Worker],
    states: &mut BatchStates,
    outputs: &mut Outputs,
) -> Result<bool> {
    let (dispatcher, states, relay) =
        (Mutex::new(dispatcher), Turnstile::new(states), ReorderBuffer::new(batch.mark, outputs));
    let max_growth_bytes = MAX_GROWTH_BYTES.min(batch.max_state_bytes / 4);
    let pool = Mutex::new(Vec::from_iter(batch.plan.queries.iter().map(|_| Vec::new())));
    let work = |worker: &mut Worker| loop {
        let Some((number, work)) = lock(&dispatcher).deal()? else { return Ok(()) };
        worker.moment = Moment { chunk: number, ..batch.moment };
        worker.process(batch, &work, states.ticket(number), relay.permit(number))?;
        if size(&worker.groups) > MAX_OWN_GROUP_BYTES {
            let pool = &mut *lock(&pool);
            hand_over(&mut worker.groups, pool)?;
            lock(&dispatcher).group_bytes = size(pool);
        }
        if states.peek(|states| states.growth()) > max_growth_bytes {
            lock(&dispatcher).full = true;
        }
    };
    let work = |worker| work(worker).inspect_err(|_: &Error| lock(&dispatcher).full = true);
    thread::scope(|scope| {
        let start = |worker| {
            let thread = thread::Builder::new().name("worker".into()).stack_size(STACK_BYTES);
            let started = thread.spawn_scoped(scope, || work(worker));
            started.map_err(|cause| Error::Failed(format!("cannot start a worker: {cause}")))
        };
        let threads: Vec<_> = workers.iter_mut().map(start).collect();
        threads.into_iter().try_for_each(|thread| {
            thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    relay.finish(lock(&dispatcher).dealt)?;
    let mut pool = std::mem::take(&mut *lock(&pool));
    workers.iter_mut().try_for_each(|worker| hand_over(&mut worker.groups, &mut pool))?;
    workers[0].groups = pool;
    Ok(lock(&dispatcher).full)
}

/// Moves the groups of each query's aggregates.
fn hand_over(from: &mut [Vec<Groups>], to: &mut [Vec<Groups>]) -> Result<()> {
    for (from, to) in from.iter_mut().zip(to) {
        match to.is_empty() {
            true => to.append(from),
            false => {
                to.iter_mut().zip(from.drain(..)).try_for_each(|(to, from)| to.absorb(from))?
            }
        }
    }
    Ok(())
}

fn size(groups: &[Vec<Groups>]) -> usize {
    groups.iter().flatten().map(Groups::size).sum()
}
