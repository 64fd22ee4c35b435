//! Keeps output in the order of its input, while chunks are worked on side by side.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, PoisonError};

use wasmhost_core::lock;

/// Lets the holders of tickets 0, 1, 2 and so on use a `T`, in that order.
pub struct Turnstile<T> {
    queue: Mutex<Queue>,
    moved: Condvar,
    inner: Mutex<T>,
}

#[derive(Default)]
struct Queue {
    turn: u64,
    /// Later tickets that were given up without waiting for their turn.
    returned: BTreeSet<u64>,
}

/// A place in the queue. Dropping it lets the next one through.
pub struct Ticket<'a, T> {
    turnstile: &'a Turnstile<T>,
    number: u64,
}

impl<T> Turnstile<T> {
    pub fn new(inner: T) -> Self {
        Self { queue: Mutex::default(), moved: Condvar::new(), inner: Mutex::new(inner) }
    }

    /// Each number must be taken exactly once, or those after it wait for ever.
    pub fn ticket(&self, number: u64) -> Ticket<'_, T> {
        Ticket { turnstile: self, number }
    }
}

impl<T> Ticket<'_, T> {
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether all earlier tickets are dropped.
    pub fn has_turn(&self) -> bool {
        lock(&self.turnstile.queue).turn == self.number
    }

    /// Waits until all earlier tickets are dropped.
    pub fn enter<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let Turnstile { queue, moved, inner } = self.turnstile;
        let waited = moved.wait_while(lock(queue), |queue| queue.turn != self.number);
        drop(waited.unwrap_or_else(PoisonError::into_inner));
        action(&mut lock(inner))
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        let queue = &mut *lock(&self.turnstile.queue);
        queue.returned.insert(self.number);
        while queue.returned.remove(&queue.turn) {
            queue.turn += 1;
        }
        self.turnstile.moved.notify_all();
    }
}
