//! Collects what a guest prints during one call.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::locks::lock;

/// Of a flood, this much of the beginning and of the end is kept: more than the log would take.
const KEPT_BYTES: usize = 128 << 10;

/// A guest's standard output, standard error and `log`. Clones write to the same text.
#[derive(Clone, Default)]
pub(crate) struct Transcript(Arc<Shared>);

#[derive(Default)]
struct Shared {
    text: Mutex<Vec<u8>>,
    /// Spares the many calls that print nothing the lock. Only the guest's own thread uses it.
    has_text: AtomicBool,
}

impl Transcript {
    pub(crate) fn print(&self, bytes: &[u8]) {
        let mut text = self.lock();
        self.0.has_text.store(true, Relaxed);
        for piece in bytes.chunks(KEPT_BYTES) {
            text.extend_from_slice(piece);
            if text.len() > 3 * KEPT_BYTES {
                let middle = KEPT_BYTES..text.len() - KEPT_BYTES;
                text.splice(middle, "…".bytes());
            }
        }
    }

    /// What was printed since the last time, if anything.
    #[inline]
    pub(crate) fn take(&self) -> Option<String> {
        self.0.has_text.load(Relaxed).then(|| self.0.has_text.store(false, Relaxed))?;
        let text = std::mem::take(&mut *self.lock());
        (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned())
    }

    fn lock(&self) -> MutexGuard<'_, Vec<u8>> {
        lock(&self.0.text)
    }
}

impl IsTerminal for Transcript {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Transcript {
    // The default would start a background task for each stream that a guest opens.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for Transcript {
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
impl Pollable for Transcript {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Transcript {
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
