//! The sinks that print: Spark's console, and plain standard output.
//!
//! They print before the commit, so a crash can repeat a batch and never loses one.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use wasmhost_core::connector::{
    CommitId, Connector, Context, Encoder, Opening, Payload, Refused, Sink, SinkStatus, Staged,
    erase,
};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::{Abilities, OptionReader, count, flag};
use wasmhost_core::output::{Output, STANDARD_OUTPUT};
use wasmhost_core::{Error, Failures, IoContext, Result, Writer};
use wasmhost_functions::json;

use crate::grid;

/// A terminal gets a new table after this many rows, so that they need not all be held.
const TABLE_ROWS: usize = 1000;

struct Printer {
    writer: Writer,
    form: Form,
    names: Vec<String>,
    /// The rows of this batch that are still to be drawn. `None` until it has been given any.
    held: Option<Vec<Vec<String>>>,
    limit: Option<Limit>,
}

/// The rows to print, counted from the next one.
struct Limit {
    rows: Range<usize>,
    control: Control,
}

impl Limit {
    /// Keeps what is wanted of `part`, and stops the job once no more is.
    fn cut(&mut self, part: Printed) -> Printed {
        let (skipped, wanted) = (self.rows.start, self.rows.len());
        let (count, part) = match part {
            Printed::Lines(bytes) => {
                let lines = bytes.split_inclusive(|byte| *byte == b'\n');
                let kept = lines.clone().skip(skipped).take(wanted).flatten();
                (lines.count(), Printed::Lines(kept.copied().collect()))
            }
            Printed::Cells(rows) => {
                (rows.len(), Printed::Cells(rows.into_iter().skip(skipped).take(wanted).collect()))
            }
        };
        self.rows = skipped.saturating_sub(count)..self.rows.end.saturating_sub(count);
        self.stop_if_reached();
        part
    }

    fn stop_if_reached(&self) {
        if self.rows.is_empty() {
            self.control.stop();
        }
    }
}

#[derive(Clone, Copy)]
enum Form {
    JsonLines,
    /// Every row, in full.
    Table,
    /// The first rows of each batch, under its number.
    Console {
        rows: usize,
        widest: Option<usize>,
    },
}

/// Rows that are ready to print.
enum Printed {
    Lines(Vec<u8>),
    /// The cells of each row, whose widths are known only once the table is whole.
    Cells(Vec<Vec<String>>),
}

impl Payload for Printed {
    fn size(&self) -> usize {
        match self {
            Self::Lines(bytes) => bytes.len(),
            Self::Cells(rows) => rows.iter().flatten().map(|it| size_of_val(it) + it.len()).sum(),
        }
    }
}

pub struct Console;

impl Connector for Console {
    fn name(&self) -> &'static str {
        "console"
    }

    fn abilities(&self) -> Abilities {
        StandardOutput.abilities()
    }

    fn sink(
        &self,
        output: &Output,
        options: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        let rows = options.get("numRows", count).unwrap_or(20);
        let widest = options.get("truncate", flag).unwrap_or(true).then_some(20);
        Some(erase(Printer::new(Form::Console { rows, widest }, output, context)))
    }
}

pub struct StandardOutput;

impl Connector for StandardOutput {
    fn name(&self) -> &'static str {
        STANDARD_OUTPUT
    }

    fn abilities(&self) -> Abilities {
        Abilities { sink: true, prints: true, runs_on_spark: true, ..Abilities::default() }
    }

    fn sink(
        &self,
        output: &Output,
        _: &mut OptionReader,
        context: &mut Context,
    ) -> Option<Box<dyn Sink>> {
        let form = if context.output.is_terminal() { Form::Table } else { Form::JsonLines };
        Some(erase(Printer::new(form, output, context)))
    }
}

impl Printer {
    fn new(form: Form, output: &Output, context: &Context) -> Self {
        Self {
            writer: context.output.clone(),
            form,
            names: output.schema.fields().iter().map(|field| field.name().clone()).collect(),
            held: None,
            limit: output.limit.clone().map(|rows| Limit { rows, control: Control::default() }),
        }
    }

    fn print(&self, bytes: &[u8]) -> Result<()> {
        match self.writer.write(bytes) {
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Err(Error::OutputClosed),
            written => written.doing("write to", Path::new("standard output")),
        }
    }

    fn draw(&mut self, batch: &CommitId) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        let Form::Console { rows, widest } = self.form else {
            return self.print(grid::draw(&self.names, &held, None).as_bytes());
        };
        let (rule, table) =
            ("-".repeat(43), grid::draw(&self.names, &held[..held.len().min(rows)], widest));
        let plural = if rows == 1 { "" } else { "s" };
        let more = if held.len() > rows {
            format!("only showing top {rows} row{plural}\n")
        } else {
            String::new()
        };
        self.print(format!("{rule}\nBatch: {}\n{rule}\n{table}{more}\n", batch.batch).as_bytes())
    }
}

impl Encoder<Printed> for Form {
    fn encode(&self, table: &RecordBatch, _: &mut Failures) -> Result<Vec<Printed>> {
        Ok(vec![match self {
            Self::JsonLines => Printed::Lines(json::lines(table, &Default::default())?),
            Self::Table => Printed::Cells(grid::cells(table, usize::MAX)?),
            // One more than is shown, to know whether there are more.
            Self::Console { rows, .. } => {
                Printed::Cells(grid::cells(table, rows.saturating_add(1))?)
            }
        }])
    }
}

impl Sink<Printed> for Printer {
    fn encoder(&self) -> Arc<dyn Encoder<Printed>> {
        // A limit counts the rows that a console does not show.
        let is_counted = self.limit.is_some() && matches!(self.form, Form::Console { .. });
        Arc::new(if is_counted { Form::Table } else { self.form })
    }

    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        if let Some(limit) = &mut self.limit {
            limit.control = opening.watch.control.clone();
            limit.stop_if_reached();
        }
        Ok(SinkStatus::Unmarked)
    }

    fn discard(&mut self) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, batch: &CommitId, part: Printed) -> Result<()> {
        let part = if let Some(limit) = &mut self.limit { limit.cut(part) } else { part };
        let cells = match part {
            Printed::Lines(bytes) => return self.print(&bytes),
            Printed::Cells(cells) => cells,
        };
        let held = self.held.get_or_insert_default();
        held.extend(cells);
        match self.form {
            Form::Console { rows, .. } => held.truncate(rows.saturating_add(1)),
            _ if held.len() >= TABLE_ROWS => self.draw(batch)?,
            _ => {}
        }
        Ok(())
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        self.draw(batch).map(|()| None)
    }

    fn publish(&mut self, _: &CommitId, _: &Staged) -> Result<Option<Refused>> {
        Ok(None)
    }
}
