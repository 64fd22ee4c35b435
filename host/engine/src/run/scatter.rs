//! Deals the input of a batch out to the workers, and decides where the batch ends.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::outputs::Outputs;
use super::turnstile::Turnstile;
use super::worker::{Batch, Worker};
use super::{Control, lock};
use crate::connector::{Chunk, Source};
use crate::{Error, Result};

/// A batch ends at the first of these, which bound what a crash repeats and what memory holds.
const MOST_INPUT_BYTES: usize = 256 << 20;
const MOST_GROUP_BYTES: usize = 64 << 20;
const LONGEST: Duration = Duration::from_secs(5);

/// Room for the deepest expression in an unoptimised build, and for a plugin's own stack.
const STACK_BYTES: usize = 16 << 20;

/// The sources that have input, each with its place in the plan.
pub type Ready<'a> = Vec<(usize, &'a mut Box<dyn Source>)>;

struct Dealer<'a> {
    sources: Ready<'a>,
    control: &'a Control,
    dealt: u64,
    bytes: usize,
    began: Instant,
    /// The batch takes no more, though there may be more.
    full: bool,
}

/// A chunk, with its place in the batch and the source that it came from.
struct Dealt {
    number: u64,
    source: usize,
    chunk: Box<dyn Chunk>,
}

impl Dealer<'_> {
    /// Sources take turns.
    fn deal(&mut self) -> Result<Option<Dealt>> {
        self.full |= self.bytes >= MOST_INPUT_BYTES
            || self.began.elapsed() >= LONGEST
            || self.control.is_stopping();
        while !self.full && !self.sources.is_empty() {
            let turn = self.dealt as usize % self.sources.len();
            let (index, source) = &mut self.sources[turn];
            if let Some(chunk) = source.next_chunk()? {
                self.bytes += chunk.size();
                self.dealt += 1;
                return Ok(Some(Dealt { number: self.dealt - 1, source: *index, chunk }));
            }
            self.sources.remove(turn);
        }
        Ok(None)
    }
}

/// Runs all workers until the sources have no more or the batch is full. Says whether it is full.
///
/// There is no queue: a worker reads its own chunk and writes its own result, so the data stays in
/// one core's cache and at most one chunk a worker is in memory.
pub fn scatter(
    batch: &Batch,
    sources: Ready,
    workers: &mut [Worker],
    outputs: &mut Outputs,
    control: &Control,
) -> Result<bool> {
    let dealer =
        Dealer { sources, control, dealt: 0, bytes: 0, began: Instant::now(), full: false };
    let (dealer, turnstile) = (Mutex::new(dealer), Turnstile::new(outputs));
    let most_group_bytes = MOST_GROUP_BYTES / workers.len();
    let work = |worker: &mut Worker| loop {
        let Some(Dealt { number, source, chunk }) = lock(&dealer).deal()? else { return Ok(()) };
        worker.process(batch, source, chunk.as_ref(), &turnstile.ticket(number))?;
        if worker.groups_size() > most_group_bytes {
            lock(&dealer).full = true;
        }
    };
    let work = |worker| work(worker).inspect_err(|_: &Error| lock(&dealer).full = true);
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
    Ok(lock(&dealer).full)
}
