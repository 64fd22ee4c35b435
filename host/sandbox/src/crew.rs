//! The guests of a plugin that calls services. All workers share them, and each waits for one
//! request at a time, so their number is the grant's `concurrency`.

use std::sync::{Condvar, Mutex, PoisonError};

use arrow::array::new_null_array;
use arrow::compute::concat;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::instance::Seat;
use crate::locks::lock;
use crate::room::Room;
use crate::{Answers, Argument, CallError, Plugin, batching};

/// Over three times a guest's own stack, and less than a huge page, which each thread would fill.
const STACK_BYTES: usize = 1792 << 10;

pub(crate) struct Crew {
    /// The last used is last, so that no more guests are started than are needed at once.
    free: Mutex<Vec<Seat>>,
    freed: Condvar,
    threads: ThreadPool,
}

impl Crew {
    pub(crate) fn new(plugin: &Plugin) -> Result<Self, CallError> {
        let size = plugin.grants().concurrency();
        let threads = ThreadPoolBuilder::new().num_threads(size).stack_size(STACK_BYTES);
        let threads = threads.thread_name(|_| "plugin-caller".into()).build();
        Ok(Self {
            free: Mutex::new((0..size).map(|_| Seat::new(plugin)).collect()),
            freed: Condvar::new(),
            threads: threads.map_err(|cause| CallError::Threads(cause.to_string()))?,
        })
    }

    /// Runs `work` on this thread, once a seat is free.
    pub(crate) fn with_seat<T>(&self, work: impl FnOnce(&mut Seat) -> T) -> T {
        let mut free = lock(&self.free);
        let mut seat = loop {
            match free.pop() {
                Some(seat) => break seat,
                None => free = self.freed.wait(free).unwrap_or_else(PoisonError::into_inner),
            }
        };
        drop(free);
        let outcome = work(&mut seat);
        lock(&self.free).push(seat);
        self.freed.notify_one();
        outcome
    }

    /// Calls a scalar function for at least one row, for as many at once as there are seats.
    pub(crate) fn call(
        &self,
        plugin: &Plugin,
        function: usize,
        arguments: &[Argument],
        rows: usize,
    ) -> Result<Answers, CallError> {
        let room = Mutex::new(Room::new(plugin.0.blueprint.limits, rows));
        let answer = |row| -> Result<Answers, CallError> {
            let arguments = Vec::from_iter(arguments.iter().map(|it| it.slice(row, 1)));
            let mut answers = self
                .with_seat(|seat| seat.call(plugin, function, |it| it.each(&[&arguments], 1)))?
                .swap_remove(0);
            if let Err(fault) = lock(&room).take(batching::bytes(&answers.values)) {
                let values = new_null_array(answers.values.data_type(), 1);
                answers = Answers { values, failures: vec![(0, fault.into())] };
            }
            Ok(answers)
        };
        // Rows are taken in order and one by one, so that a slow one holds up no other.
        let all = self.threads.install(|| {
            let numbered = (0..rows).par_bridge().map(|row| Ok((row, answer(row)?)));
            numbered.collect::<Result<Vec<_>, CallError>>()
        });
        let mut all = all?;
        all.sort_unstable_by_key(|(row, _)| *row);
        let values = concat(&Vec::from_iter(all.iter().map(|(_, it)| it.values.as_ref())))?;
        let failures =
            all.into_iter().filter_map(|(row, mut it)| Some((row, it.failures.pop()?.1)));
        Ok(Answers { values, failures: failures.collect() })
    }
}
