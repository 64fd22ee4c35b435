//! Where a job prints. Its caller supplies that, since the library owns no stream.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

/// A stream that a job's threads share. The default discards what it is given.
#[derive(Clone, Default)]
pub struct Writer {
    stream: Option<Arc<Mutex<dyn Write + Send>>>,
    is_terminal: bool,
}

impl Writer {
    /// For a program to read: a bare `SELECT` writes lines of JSON there.
    pub fn new(stream: impl Write + Send + 'static) -> Self {
        Self { stream: Some(Arc::new(Mutex::new(stream))), is_terminal: false }
    }

    /// For a person to read: a bare `SELECT` draws tables there.
    pub fn terminal(stream: impl Write + Send + 'static) -> Self {
        Self { is_terminal: true, ..Self::new(stream) }
    }

    /// Whether a person reads it.
    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Writes and flushes `lines`, with nothing from another thread between them.
    pub fn write(&self, lines: &[u8]) -> io::Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        let mut stream = stream.lock().unwrap_or_else(PoisonError::into_inner);
        stream.write_all(lines).and_then(|()| stream.flush())
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}
