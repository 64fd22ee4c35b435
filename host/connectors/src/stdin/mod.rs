//! Standard input as a stream of text, CSV or JSON.

mod arrivals;

use std::collections::BTreeMap;
use std::io;
use std::mem::{replace, take};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use wasmhost_core::connector::{
    Backlog, Connector, Context, Decoded, Original, Poll, Progress, Source, Split, Taken, Watch,
};
use wasmhost_core::declaration::{Abilities, Declaration, OptionReader, STANDARD_INPUT as NAME};
use wasmhost_core::{Diagnostic, IoContext, Result, format};
use wasmhost_formats::{
    Cursor, Cut, Finality, InputFormat, Layout, RecordOrigin, Splitter, TEXT, TextChunk, Told,
    Trouble, input_format,
};

use self::arrivals::{Arrivals, LINGER};

pub struct StandardInput;

/// Whether one of the job's sources reads standard input already.
#[derive(Default)]
struct IsTaken(bool);

impl Connector for StandardInput {
    fn name(&self) -> &'static str {
        NAME
    }

    fn abilities(&self) -> Abilities {
        Abilities { source: true, reads_stdin: true, ..Abilities::default() }
    }

    fn source(
        &self,
        declared: &Declaration,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Source>> {
        if replace(&mut context.shared::<IsTaken>().0, true) {
            options.refuse(Diagnostic::new("only one source can read standard input"));
        }
        let format = format::choose(&context.formats(|it| it.reads && !it.is_binary), options);
        let format = input_format(format.as_deref().unwrap_or(&TEXT), declared, options)?;
        Some(Box::new(options.check(Stdin::new(format))?))
    }
}

struct Stdin {
    format: InputFormat,
    schema: SchemaRef,
    state: State,
    refusals: Vec<String>,
}

enum State {
    Unopened,
    /// Too little has arrived to tell how it is laid out.
    Beginning(Arrivals),
    Reading(Arc<Layout>, Box<Splitter<Arrivals>>),
    Ended,
}

impl Stdin {
    /// CSV without declared columns waits here for its header.
    fn new(format: InputFormat) -> Result<Self, Diagnostic> {
        let (schema, state) = match format.columns.clone()? {
            Some(schema) => (schema, State::Unopened),
            None => await_header(&format).map_err(|trouble| {
                let cause = match trouble {
                    Trouble::Refused(cause) => format!(": {cause}"),
                    _ => String::new(),
                };
                Diagnostic::new(format!("{NAME} has no CSV header to take the columns from{cause}"))
            })?,
        };
        Ok(Self { format, schema, state, refusals: Vec::new() })
    }

    fn origin(&self) -> RecordOrigin {
        RecordOrigin::new(NAME, self.schema.clone())
    }

    /// Goes on to the records, if enough has arrived.
    fn begin(&mut self, mut input: Arrivals) -> io::Result<State> {
        let (max, encoding) = (self.format.head_bytes(), self.format.encoding);
        while input.unread().len() < max && input.take_in(Duration::ZERO)? {}
        let head = &input.unread()[..input.unread().len().min(max)];
        Ok(match self.format.layout(self.origin(), head, finality(&input), encoding.is_some()) {
            Ok(layout) => {
                layout.remarks.log(NAME, false, &mut Told::default());
                let mut splitter = Splitter::new(input, Cursor::default(), layout.cutting);
                splitter.pass_header(layout.start)?;
                State::Reading(Arc::new(layout), splitter.into())
            }
            Err(Trouble::Refused(cause)) => self.refuse(&cause),
            Err(_) if input.ended => State::Ended,
            Err(_) => State::Beginning(input),
        })
    }

    /// Unlike a file it cannot be mended, so this is the end of it.
    fn refuse(&mut self, cause: &str) -> State {
        self.refusals.push(format!("{NAME}: {cause}"));
        State::Ended
    }

    fn look(&mut self) -> io::Result<Poll> {
        self.state = match replace(&mut self.state, State::Ended) {
            State::Beginning(input) => self.begin(input)?,
            other => other,
        };
        Ok(match &mut self.state {
            State::Reading(_, splitter) => {
                match splitter.input.has_bytes()? || splitter.input.ended {
                    true => Poll::Ready,
                    false => Poll::Idle(Duration::MAX),
                }
            }
            State::Unopened | State::Beginning(_) => Poll::Idle(Duration::MAX),
            State::Ended => Poll::Ended,
        })
    }
}

fn finality(input: &Arrivals) -> Finality {
    if input.ended { Finality::Final } else { Finality::Open }
}

fn await_header(format: &InputFormat) -> Result<(SchemaRef, State), Trouble> {
    let (mut input, max) = (Arrivals::start(format.encoding)?, format.head_bytes());
    loop {
        input.take_in(Duration::MAX)?;
        // What came first may be a title.
        while input.unread().len() < max && input.take_in(LINGER)? {}
        let head = &input.unread()[..input.unread().len().min(max)];
        match format.header(head, finality(&input)) {
            Err(Trouble::Incomplete) if !input.ended && head.len() < max => {}
            columns => return Ok((columns?, State::Beginning(input))),
        }
    }
}

impl Source for Stdin {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn open(&mut self, _: BTreeMap<String, String>, watch: &Watch) -> Result<()> {
        let input = match replace(&mut self.state, State::Ended) {
            State::Beginning(input) => input,
            _ => Arrivals::start(self.format.encoding).doing("read", Path::new(NAME))?,
        };
        input.control.get_or_init(|| watch.control.clone());
        self.state = State::Beginning(input);
        Ok(())
    }

    fn poll(&mut self) -> Result<Poll> {
        self.look().doing("read", Path::new(NAME))
    }

    fn next_chunk(&mut self) -> Result<Option<Taken>> {
        while let State::Reading(layout, splitter) = &mut self.state {
            let ended = splitter.input.ended;
            match splitter.cut(ended).doing("read", Path::new(NAME))? {
                Cut::Block(block) => {
                    return Ok(Some(Taken {
                        chunk: Box::new(TextChunk::new(layout.clone(), block)),
                        splits: vec![(Split::of(NAME), 0)],
                    }));
                }
                Cut::Stuck(cause) => self.state = self.refuse(&cause),
                _ if ended => self.state = State::Ended,
                // It has ended just now, which ends its last line too.
                _ if splitter.input.ended => {}
                _ => break,
            }
        }
        Ok(None)
    }

    /// It has one split, and one split cannot be behind another.
    fn behind(&self) -> Vec<Split> {
        Vec::new()
    }

    fn backlog(&self) -> Option<Backlog> {
        None
    }

    fn progress(&mut self) -> Result<Progress> {
        Ok(Progress { refusals: take(&mut self.refusals), ..Progress::default() })
    }

    fn decode_again(&self, records: &[Original]) -> Result<Decoded> {
        self.format.decode_again(records, &self.schema, |_| Ok(self.origin()))
    }
}
