//! Passes what guests print to `tracing`, without letting them flood it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::error::shorten;

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u64 = 100;
const LONGEST_LINE_BYTES: usize = 1024;

/// The log of one plugin. Its instances share the allowance, so a restart does not renew it.
pub(crate) struct Log {
    plugin: String,
    window: Mutex<Window>,
}

struct Window {
    opened: Instant,
    lines: u64,
}

impl Log {
    pub(crate) fn new(plugin: &str) -> Self {
        let window = Mutex::new(Window { opened: Instant::now(), lines: 0 });
        Self { plugin: plugin.to_owned(), window }
    }

    /// Logs a guest's words.
    pub(crate) fn print(&self, text: &str) {
        for line in text.lines().filter(|line| !line.is_empty()).take_while(|_| self.admit()) {
            // Control characters would reach the terminal of whoever reads the log.
            let line = shorten(line, LONGEST_LINE_BYTES).replace(char::is_control, " ");
            tracing::info!("{}: {line}", self.plugin);
        }
    }

    /// Logs the host's complaint about a guest.
    pub(crate) fn warn(&self, complaint: std::fmt::Arguments) {
        if self.admit() {
            tracing::warn!("{}: {complaint}", self.plugin);
        }
    }

    fn admit(&self) -> bool {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if window.opened.elapsed() >= WINDOW {
            *window = Window { opened: Instant::now(), lines: 0 };
        }
        window.lines += 1;
        if window.lines == LINES_PER_WINDOW + 1 {
            tracing::warn!(
                "{}: printed over {LINES_PER_WINDOW} lines in {WINDOW:?}; dropping the rest",
                self.plugin
            );
        }
        window.lines <= LINES_PER_WINDOW
    }
}

/// A guest's standard output or error. Clones write to the same line.
#[derive(Clone)]
pub(crate) struct Printer(Arc<Mutex<Line>>);

struct Line {
    log: Arc<Log>,
    bytes: Vec<u8>,
}

impl Printer {
    pub(crate) fn new(log: Arc<Log>) -> Self {
        Self(Arc::new(Mutex::new(Line { log, bytes: Vec::new() })))
    }

    fn print(&self, bytes: &[u8]) {
        let mut line = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for &byte in bytes {
            if byte == b'\n' {
                line.end();
            } else if line.bytes.len() <= LONGEST_LINE_BYTES {
                line.bytes.push(byte);
            }
        }
    }
}

impl Line {
    fn end(&mut self) {
        self.log.print(&String::from_utf8_lossy(&self.bytes));
        self.bytes.clear();
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.end();
    }
}

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    // The default would start a background task for each stream that a guest opens.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Printer {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
