//! The thread on which a job is planned and its batches commit, which has a very deep stack.

use std::cell::Cell;
use std::ops::Deref;
use std::panic::resume_unwind;
use std::thread::{self, Builder, JoinHandle};

use wasmhost_core::{Error, Result};

/// Parsing and planning recurse as deep as the longest statement allows. Only what is used is paid
/// for.
const STACK_BYTES: usize = 512 << 20;

thread_local! {
    static IS_JOB_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread whose stack is deep enough for any job, and waits for it.
///
/// Each call of this library does so by itself. Wrap several in this to have them share one thread.
pub fn on_job_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if is_job_thread() {
        return work();
    }
    thread::scope(|scope| {
        let thread = builder().spawn_scoped(scope, marked(work)).map_err(cannot_start)?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Whether this is such a thread, which a caller waits for. Others work beside a running job, as
/// when they build a new version of a plugin.
pub fn is_job_thread() -> bool {
    IS_JOB_THREAD.get()
}

/// Starts `work` on a new job thread.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    builder().spawn(marked(work)).map_err(cannot_start)
}

fn builder() -> Builder {
    Builder::new().name("job".into()).stack_size(STACK_BYTES)
}

fn marked<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    || {
        IS_JOB_THREAD.set(true);
        work()
    }
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::caused("cannot start a thread", cause)
}

/// A value that is dropped on a job thread, since that recurses as deep as making it did.
pub struct Deep<T: Send>(Option<T>);

impl<T: Send> Deep<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for Deep<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the value")
    }
}

impl<T: Send> Drop for Deep<T> {
    fn drop(&mut self) {
        _ = on_job_thread(|| {
            self.0 = None;
            Ok(())
        });
    }
}
