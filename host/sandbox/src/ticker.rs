//! Interrupts running guests at intervals, so that their time can be checked.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(10);

/// A thread that ticks while any guest runs, and is parked otherwise.
pub(crate) struct Ticker {
    demand: Arc<Demand>,
    thread: Thread,
}

#[derive(Default)]
struct Demand {
    calls: AtomicUsize,
    ended: AtomicBool,
}

/// Keeps the ticker going until dropped.
pub(crate) struct Ticking<'a>(&'a Demand);

impl Ticker {
    pub(crate) fn spawn(tick: impl Fn() + Send + 'static) -> io::Result<Self> {
        let demand = Arc::new(Demand::default());
        let handle = thread::Builder::new().name("plugin-ticker".into()).spawn({
            let demand = Arc::clone(&demand);
            move || demand.serve(tick)
        })?;
        Ok(Self { demand, thread: handle.thread().clone() })
    }

    pub(crate) fn run(&self) -> Ticking<'_> {
        self.demand.calls.fetch_add(1, SeqCst);
        self.thread.unpark();
        Ticking(&self.demand)
    }
}

impl Demand {
    fn serve(&self, tick: impl Fn()) {
        while !self.ended.load(SeqCst) {
            if self.calls.load(SeqCst) == 0 {
                thread::park();
            }
            // Even if the call is over by now, or each of many short calls would wake this thread.
            thread::sleep(TICK);
            tick();
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.demand.ended.store(true, SeqCst);
        self.thread.unpark();
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn ticks_come_only_while_a_call_runs() {
        let (sender, ticks) = mpsc::channel();
        let ticker = Ticker::spawn(move || sender.send(()).unwrap_or_default()).unwrap();
        let ticking = ticker.run();
        assert_eq!(ticks.iter().take(3).count(), 3);
        drop(ticking);
        // Some ticks may be under way. Those of a ticker that never rests would not end.
        let late = std::iter::from_fn(|| ticks.recv_timeout(20 * TICK).ok());
        assert!(late.take(200).count() < 200);
    }
}
