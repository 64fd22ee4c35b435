//! The lines at the foot of a terminal that show progress, and how all else gets past them.

use std::sync::LazyLock;

use indicatif::MultiProgress;

/// Those lines. They are drawn on standard error, and only if that is a terminal.
pub static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes them away while `write` prints what may reach the same terminal.
pub fn aside<T>(write: impl FnOnce() -> T) -> T {
    PROGRESS.suspend(write)
}
