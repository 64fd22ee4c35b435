//! A table as a sink.
//!
//! A batch waits in an `outbox` until it has committed. One transaction then has the `loader` put it in
//! the table, by binary `copy`, and sets the sink's mark among the `marks`. The `layout` fits the query's
//! columns to the table's, each time anew, since a table can be altered while the job runs.
//! A `replacement` deletes rows in the same transaction.

mod copy;
mod layout;
mod loader;
mod marks;
mod outbox;
mod replacement;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use postgres::Transaction;
use serde::{Deserialize, Serialize};
use wasmhost_core::connector::{
    CommitId, Condition, Context, Encoder, Opening, Payload, Refused, Replacement, Sink,
    SinkStatus, Staged,
};
use wasmhost_core::declaration::{OptionReader, OutputMode};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Failures, Result, counted, from_json};

use self::layout::Layout;
use self::loader::Loader;
use self::marks::CommitTable;
use self::outbox::Outbox;
use self::replacement::{PostgresReplacement, Replaced};
use super::address::Address;
use super::catalog::Relation;
use super::database::{Database, Fault};
use super::names::{self, TableName};
use crate::upserts;

pub struct PostgresSink {
    database: Database,
    table: TableName,
    schema: SchemaRef,
    mode: Mode,
    /// It takes a complete table only because its query has no other way to give its rows.
    replaces_unasked: bool,
    marks: CommitTable,
    outbox: Outbox,
}

/// What a batch does to the table.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Append,
    Replace,
    /// By the columns at these places. With none, the table has one row.
    Upsert(Vec<usize>),
}

/// What is staged. It is stored as JSON.
#[derive(Serialize, Deserialize)]
struct Publication {
    mode: Mode,
    /// That of the outbox.
    checksum: u32,
    /// The numbers of the rows that the server has refused.
    refused: BTreeSet<i64>,
    /// The rows that go first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replaced: Option<Replaced>,
}

impl Publication {
    /// Seals the rows that `outbox` has for a batch, if it has any.
    fn stage(
        outbox: &mut Outbox,
        batch: &CommitId,
        mode: &Mode,
        replaced: Option<Replaced>,
    ) -> Result<Option<Staged>> {
        let Some(checksum) = outbox.seal(batch)? else { return Ok(None) };
        let publication = Self { mode: mode.clone(), checksum, refused: BTreeSet::new(), replaced };
        Ok(Some(Staged(serde_json::to_string(&publication)?)))
    }
}

impl PostgresSink {
    pub fn new(output: &Output, options: &mut OptionReader, context: &Context) -> Option<Self> {
        let (sink, table) = (&output.declaration, options.require("table", TableName::parse));
        let marks = table
            .as_ref()
            .map(|table| CommitTable::new(table, format!("{}/{}", context.job, sink.name.key())));
        let address =
            Address::new(&context.base, marks.as_ref().map_or("", |it| &it.client_name), options);
        let mode = match (output.mode, &output.key) {
            (OutputMode::Complete, _) => Mode::Replace,
            (OutputMode::Append, _) if sink.primary_key.is_empty() => Mode::Append,
            (_, None) if !context.has_placeholders => {
                let problem =
                    format!("{sink} takes updates, and needs the columns that tell its rows apart");
                options.refuse(Diagnostic::new(problem).help("give it a `PRIMARY KEY (…)`"));
                return None;
            }
            (_, key) => Mode::Upsert(key.clone().unwrap_or_default()),
        };
        for name in output.schema.fields().iter().map(|field| field.name()) {
            let help = "rename the column with AS";
            options.check(
                names::check(name)
                    .map_err(|why| Diagnostic::new(format!("`{name}`: {why}")).help(help)),
            );
        }
        Some(Self {
            database: Database::new(address?),
            table: table?,
            schema: output.schema.clone(),
            replaces_unasked: mode == Mode::Replace && sink.mode.is_none(),
            mode,
            marks: marks?,
            outbox: Outbox::default(),
        })
    }

    /// Creates the table if it is missing, and fences any other copy of the job. That waits for the start
    /// to be accepted, since one that is refused must leave the job alone that is rightly running.
    fn claim(&mut self) -> Result<()> {
        let Self { database, table, schema, mode, marks, .. } = self;
        if marks.is_claimed {
            return Ok(());
        }
        database.transact(&format!("prepare {table}"), |mut transaction| {
            marks.end_other_sessions(&mut transaction)?;
            marks.create(&mut transaction)?;
            if Relation::find(&mut transaction, table)?.is_none() {
                transaction.batch_execute(&layout::creation(table, schema, mode))?;
                marks.forget_all(&mut transaction)?;
            }
            marks.claim(&mut transaction)?;
            Ok(transaction.commit()?)
        })?;
        marks.is_claimed = true;
        Ok(())
    }
}

impl Sink<Rows> for PostgresSink {
    fn encoder(&self) -> Arc<dyn Encoder<Rows>> {
        Arc::new(KeyCheck(if let Mode::Upsert(key) = &self.mode {
            key.clone()
        } else {
            Vec::new()
        }))
    }

    /// Its mark is with the server.
    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        let Self { database, table, schema, mode, marks, replaces_unasked, .. } = self;
        (database.watch, self.outbox.folder) =
            (Some(opening.watch.clone()), opening.folder.clone());
        let mark = database.transact(&format!("read {table}"), |mut transaction| {
            marks.locate(&mut transaction)?;
            let Some(relation) = Relation::find(&mut transaction, table)? else { return Ok(None) };
            let layout = Layout::new(table, &relation, schema, mode)?;
            layout.check_key(&mut transaction)?;
            let mark = marks.read(&mut transaction)?;
            if *replaces_unasked && mark.is_none() && has_rows(&mut transaction, table)? {
                let diagnostic = Diagnostic::new(format!("the rows of {table} would be replaced, and this job has not written them"));
                let help = "give the sink a `PRIMARY KEY (…)` to upsert, or set outputMode = 'complete' to replace them";
                return Err(diagnostic.help(help).into());
            }
            let rehearsed = Loader::new(&layout).rehearse(&mut transaction);
            rehearsed.map(|()| mark).map_err(|it| it.at_start(&format!("cannot write to {table}")))
        })?;
        marks.expected = [mark.clone(), opening.last.cloned().or(mark.clone())];
        Ok(SinkStatus::Marked(mark))
    }

    fn discard(&mut self) -> Result<()> {
        self.claim().and_then(|()| self.outbox.clear())
    }

    fn write(&mut self, _: &CommitId, Rows(rows): Rows) -> Result<()> {
        if rows.num_rows() == 0 && self.mode != Mode::Replace {
            return Ok(());
        }
        self.outbox.write(&rows, &self.schema)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        Publication::stage(&mut self.outbox, batch, &self.mode, None)
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        self.claim()?;
        let mut publication: Publication = from_json(&staged.0)?;
        let Self { database, table, marks, outbox, .. } = self;
        let refused = database.transact(&format!("write to {table}"), |mut transaction| {
            if !marks.advance(&mut transaction, batch)? {
                return Ok(Vec::new());
            }
            loader::lock(&mut transaction, table)?;
            let gone = || Diagnostic::new(format!("{table} is gone"));
            let relation = Relation::find(&mut transaction, table)?.ok_or_else(gone)?;
            let rows = outbox.read(batch, publication.checksum)?;
            let layout = Layout::new(table, &relation, &rows.schema(), &publication.mode)?;
            publication.replaced.iter().try_for_each(|it| it.delete(&mut transaction, table))?;
            let refused =
                Loader::new(&layout).load(&mut transaction, rows, &publication.refused)?;
            // The rejections must be durable first, so the other rows go in at the next call.
            if refused.is_empty() {
                FailurePoint::Sent.pass();
                transaction.commit()?;
            }
            Ok(refused)
        })?;
        if refused.is_empty() {
            marks.expected = [(); 2].map(|()| Some(batch.clone()));
            outbox.remove(batch);
            return Ok(None);
        }
        publication.refused.extend(refused.iter().map(|(number, _)| number));
        let rows = refused.into_iter().map(|(_, row)| row).collect();
        Ok(Some(Refused { rows, rest: Staged(serde_json::to_string(&publication)?) }))
    }

    fn to_replace(&mut self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        let Self { database, table, marks, .. } = self;
        let rows = database.transact(&format!("read {table}"), |mut transaction| {
            marks.locate(&mut transaction)?;
            if Relation::find(&mut transaction, table)?.is_none() {
                return Ok(0);
            } else if let Some(other) = marks.other_writer(&mut transaction)? {
                let problem = format!("`{other}` writes to {table} too, and would lose its rows");
                let help = "if that sink is no more, delete its row from wasmhost_commits";
                return Err(Diagnostic::new(problem).help(help).into());
            }
            Replaced::find(&mut transaction, table, condition)?.count(&mut transaction, table)
        })?;
        Ok((rows > 0).then(|| counted(rows, "row")))
    }

    fn replacement(
        &mut self,
        condition: Option<Arc<dyn Condition>>,
    ) -> Result<Box<dyn Replacement<Rows>>> {
        Ok(Box::new(PostgresReplacement {
            database: self.database.twin(),
            table: self.table.clone(),
            schema: self.schema.clone(),
            mode: self.mode.clone(),
            outbox: Outbox::new(self.outbox.folder.clone()),
            condition,
        }))
    }
}

fn has_rows(transaction: &mut Transaction, table: &TableName) -> Result<bool, Fault> {
    Ok(!transaction.query_typed(&format!("SELECT FROM {table} LIMIT 1"), &[])?.is_empty())
}

pub struct Rows(RecordBatch);

impl Payload for Rows {
    fn size(&self) -> usize {
        crate::rolling::size_of(&self.0)
    }
}

/// Rejects a row with NULL in its key, which a unique index would take any number of times.
struct KeyCheck(Vec<usize>);

impl Encoder<Rows> for KeyCheck {
    fn encode(&self, rows: &RecordBatch, failures: &mut Failures) -> Result<Vec<Rows>> {
        let fields = rows.schema_ref().fields();
        let deletes = upserts::deletes(rows);
        for (at, nulls) in
            self.0.iter().filter_map(|at| Some((*at, rows.column(*at).logical_nulls()?)))
        {
            for row in (0..rows.num_rows())
                .filter(|row| nulls.is_null(*row) && deletes.is_none_or(|it| it.is_null(*row)))
            {
                failures.push(
                    row,
                    format!("its `{}` is NULL, and is part of the sink's key", fields[at].name()),
                );
            }
        }
        Ok(vec![Rows(rows.clone())])
    }
}
