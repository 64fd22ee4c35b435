//! The lines at the foot of a terminal that show progress, and how all else gets past them.

use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::MultiProgress;

/// Those lines. They are drawn on standard error, and only if that is a terminal.
pub static PROGRESS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A stream that may reach the same terminal. The lines are taken away during each write.
pub struct Aside<W>(pub W);

impl<W: Write> Write for Aside<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        PROGRESS.suspend(|| self.0.write_all(bytes).and_then(|()| self.0.flush()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
