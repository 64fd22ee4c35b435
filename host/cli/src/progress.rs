//! Shows that a plugin is being built or compiled.

use std::cell::Cell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::info;
use wasmhost_core::terminal::PROGRESS;

use crate::log;

thread_local! {
    static IS_FOREGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Marks the calling thread as the one that the user waits for. Others work beside a running job.
pub fn take_foreground() {
    IS_FOREGROUND.set(true);
}

pub fn is_foreground() -> bool {
    IS_FOREGROUND.get()
}

/// A spinner with the time so far, until it is dropped. Away from a terminal, or where a spinner
/// would garble a job's output, it is a line in the log.
pub fn announce(work: String) -> ProgressBar {
    if !is_foreground() || !log::may_draw() {
        info!("{work}");
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_message(work)
        .with_finish(ProgressFinish::AndClear);
    let spinner = PROGRESS.add(spinner);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
