//! Standard input as a stream of lines.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Cursor as Bytes, IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tracing::info;
use wasmhost_engine::connector::{Chunk, Decoded, Original, Poll, Progress, Source, Watch};
use wasmhost_engine::job::{Declaration, OptionReader};
use wasmhost_engine::{IoContext, Result};

use crate::format::{Cursor, Cut, Format, Framing, Layout, Parser, Splitter, decode};

const NAME: &str = "stdin";
const READ_BYTES: usize = 256 << 10;
const READS_AHEAD: usize = 8;

/// A read this large comes from a writer with more to say, not from someone typing. Waiting a
/// moment for the rest keeps a piped file in one batch.
const BULK_BYTES: usize = 1024;
const LINGER: Duration = Duration::from_millis(50);

pub struct Stdin {
    layout: Arc<Layout>,
    splitter: Splitter<Arrivals>,
}

/// What a thread has read so far, since a read that blocks could not be interrupted.
#[derive(Default)]
struct Arrivals {
    reads: Option<Receiver<io::Result<Vec<u8>>>>,
    current: Bytes<Vec<u8>>,
    ended: bool,
    patience: Duration,
}

impl Stdin {
    pub fn new(declared: &Declaration, options: &mut OptionReader) -> Option<Self> {
        let format = Format::new("text", options);
        let schema = format
            .columns(declared.columns.as_ref())
            .map_err(|mistake| options.refuse(mistake))
            .ok()??;
        let (framing, most_record_bytes, constants) =
            (Framing::Lines, format.most_record_bytes, vec![None; schema.fields().len()]);
        let (context, is_decoded) = (Arc::default(), format.encoding.is_some());
        let layout = Layout {
            name: NAME.into(),
            schema,
            framing,
            parser: Parser::Text,
            constants,
            most_record_bytes,
            context,
            is_decoded,
        };
        let splitter = Splitter::new(
            Arrivals::default(),
            Cursor { encoding: format.encoding, ..Cursor::default() },
            framing,
            most_record_bytes,
        );
        Some(Self { layout: Arc::new(layout), splitter })
    }
}

impl Arrivals {
    /// Whether there are bytes to read, after taking in the next arrival if need be.
    fn has_bytes(&mut self) -> io::Result<bool> {
        if self.current.position() < self.current.get_ref().len() as u64 {
            return Ok(true);
        }
        match self
            .reads
            .as_ref()
            .map(|reads| reads.recv_timeout(std::mem::take(&mut self.patience)))
        {
            Some(Ok(bytes)) => {
                self.current = Bytes::new(bytes?);
                self.patience = if self.current.get_ref().len() >= BULK_BYTES {
                    LINGER
                } else {
                    Duration::ZERO
                };
                return Ok(true);
            }
            Some(Err(RecvTimeoutError::Disconnected)) => self.ended = true,
            Some(Err(RecvTimeoutError::Timeout)) | None => {}
        }
        Ok(false)
    }
}

impl Read for Arrivals {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_bytes()? { self.current.read(buffer) } else { Ok(0) }
    }
}

impl Source for Stdin {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn open(&mut self, _: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        if io::stdin().is_terminal() {
            info!("reading records from the terminal, one on each line; Ctrl-D ends them");
        }
        let (sender, reads) = sync_channel(READS_AHEAD);
        self.splitter.input.reads = Some(reads);
        let (encoding, control) = (self.splitter.cursor.encoding, watch.control.clone());
        let read_all = move || {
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
                control.wake();
            }
            drop(sender);
            control.hurry();
        };
        std::thread::Builder::new()
            .name(NAME.into())
            .spawn(read_all)
            .map(drop)
            .doing("read", Path::new(NAME))
    }

    fn poll(&mut self) -> Result<Poll> {
        let has_bytes = self.splitter.input.has_bytes().doing("read", Path::new(NAME))?;
        Ok(match self.splitter.input.ended {
            _ if has_bytes => Poll::Ready,
            true if self.splitter.holds_bytes() => Poll::Ready,
            true => Poll::Ended,
            false => Poll::Idle(Duration::MAX),
        })
    }

    fn next_chunk(&mut self) -> Result<Option<Box<dyn Chunk>>> {
        loop {
            let ended = self.splitter.input.ended;
            match self.splitter.cut(ended).doing("read", Path::new(NAME))? {
                Cut::Block(block) => return Ok(Some(self.layout.chunk(block))),
                _ if self.splitter.input.ended == ended => return Ok(None),
                // It has ended just now, which ends its last line too.
                _ => {}
            }
        }
    }

    fn progress(&mut self) -> Result<Progress> {
        Ok(Progress::default())
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        self.layout.decode_again(records, self.splitter.cursor.encoding)
    }
}
