//! Standard input, read by a thread of its own, since a read that blocks could not be interrupted.

use std::io::{self, BufRead, Cursor, IsTerminal, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use encoding_rs::Encoding;
use tracing::info;
use wasmhost_core::control::Control;
use wasmhost_formats::decode;

const READ_BYTES: usize = 256 << 10;
const READS_AHEAD: usize = 8;

/// A read this large comes from a writer with more to say, not from someone typing. Waiting a
/// moment for the rest keeps a piped file in one batch.
const BULK_BYTES: usize = 1024;
pub const LINGER: Duration = Duration::from_millis(50);

type Arrival = io::Result<Vec<u8>>;

/// What has arrived so far. It reads as ended whenever there is no more for now.
pub struct Arrivals {
    reads: Receiver<Arrival>,
    current: Cursor<Vec<u8>>,
    patience: Duration,
    pub ended: bool,
    /// Whom to wake, once the job runs.
    pub control: Arc<OnceLock<Control>>,
}

impl Arrivals {
    pub fn start(encoding: Option<&'static Encoding>) -> io::Result<Self> {
        if io::stdin().is_terminal() {
            info!("reading records from the terminal, one on each line; Ctrl-D ends them");
        }
        let ((sender, reads), control) = (sync_channel(READS_AHEAD), Arc::<OnceLock<_>>::default());
        let to_wake = control.clone();
        let thread = std::thread::Builder::new().name("stdin".into());
        thread.spawn(move || read_all(encoding, sender, &to_wake))?;
        Ok(Self {
            reads,
            current: Cursor::default(),
            patience: Duration::ZERO,
            ended: false,
            control,
        })
    }

    /// The bytes that have been taken in and not read.
    pub fn unread(&self) -> &[u8] {
        &self.current.get_ref()[self.current.position() as usize..]
    }

    /// Takes in the next arrival, if one comes within `patience`.
    pub fn take_in(&mut self, patience: Duration) -> io::Result<bool> {
        match self.reads.recv_timeout(patience.max(std::mem::take(&mut self.patience))) {
            Ok(bytes) => {
                let bytes = bytes?;
                self.patience = if bytes.len() >= BULK_BYTES { LINGER } else { Duration::ZERO };
                if self.unread().is_empty() {
                    self.current = Cursor::new(bytes);
                } else {
                    self.current.get_mut().extend(bytes);
                }
                return Ok(true);
            }
            Err(RecvTimeoutError::Disconnected) => self.ended = true,
            Err(RecvTimeoutError::Timeout) => {}
        }
        Ok(false)
    }

    /// Whether there are bytes to read, after taking in the next arrival if need be.
    pub fn has_bytes(&mut self) -> io::Result<bool> {
        Ok(!self.unread().is_empty() || self.take_in(Duration::ZERO)?)
    }
}

impl Read for Arrivals {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_bytes()? { self.current.read(buffer) } else { Ok(0) }
    }
}

fn read_all(
    encoding: Option<&'static Encoding>,
    sender: SyncSender<Arrival>,
    control: &OnceLock<Control>,
) {
    let (mut raw, mut buffer) = (io::stdin().lock(), vec![0; READ_BYTES]);
    // The decoder waits for three bytes, which would hold up a first line such as `7`.
    let is_plain = encoding.is_none()
        && raw.fill_buf().is_ok_and(|start| start.first().is_none_or(u8::is_ascii));
    let mut input: Box<dyn Read> =
        if is_plain { Box::new(raw) } else { Box::new(decode(raw, encoding)) };
    loop {
        let read = match input.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) => break,
            read => read.map(|length| buffer[..length].to_vec()),
        };
        if sender.send(read).is_err() {
            break;
        }
        control.get().into_iter().for_each(Control::wake);
    }
    drop(sender);
    control.wait().hurry();
}
