//! A table that is read whole, and replaced whole. It is in memory.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tracing::{debug, info, warn};
use wasmhost_core::checksum::{Summing, is_sealed};
use wasmhost_core::connector::{Refresh, WholeTable};
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Result, disk};
use wasmhost_sql::plan::{LookupId, Plan, TableId};
use wasmhost_state::Checkpoint;

use super::index::{self, sides};
use crate::dataflow::lookup::{Lookup, Lookups};
use crate::plugins::Instances;

pub struct Whole<'a> {
    plan: &'a Plan,
    pub table: TableId,
    reader: Box<dyn WholeTable>,
    /// Where the checkpoint keeps its last good copy, so that a restart changes nothing.
    kept_at: Option<PathBuf>,
    /// The copy in use, if a side that reads it may have to be made anew while it stays.
    pub rows: Option<RecordBatch>,
    pool: Pool,
    /// How many copies could not be used.
    pub refused: u64,
    /// How many have been used.
    pub version: u64,
    /// As in [`Lookup`].
    pub stale: Option<String>,
}

impl<'a> Whole<'a> {
    pub fn new(
        plan: &'a Plan,
        table: TableId,
        reader: Box<dyn WholeTable>,
        checkpoint: &Checkpoint,
        pool: &Pool,
    ) -> Self {
        let kept_at = checkpoint.place("tables", &plan.tables[table].key());
        let pool = pool.clone();
        Self { plan, table, reader, kept_at, rows: None, pool, refused: 0, version: 0, stale: None }
    }

    /// Reloads it if it has changed. If it is being written, says how long to wait instead.
    pub fn refresh(
        &mut self,
        lookups: &mut Lookups,
        plugins: &mut Instances,
    ) -> Result<Option<Duration>> {
        match self.reader.refresh()? {
            Refresh::Unchanged => {}
            Refresh::Writing(wait) => {
                debug!("table `{}` is being written", self.plan.tables[self.table]);
                return Ok(Some(wait));
            }
            Refresh::Loaded(rows) => self.adopt(Ok(rows), lookups, plugins)?,
            Refresh::Broken(cause) => self.adopt(Err(cause), lookups, plugins)?,
        }
        Ok(None)
    }

    fn adopt(
        &mut self,
        copy: Result<RecordBatch, String>,
        lookups: &mut Lookups,
        plugins: &mut Instances,
    ) -> Result<()> {
        let name = &self.plan.tables[self.table];
        let problem = match &copy {
            Ok(rows) if rows.num_rows() == 0 => "it is empty".into(),
            Ok(rows) => match self.index(rows, lookups, plugins)? {
                Ok(()) => {
                    let count = rows.num_rows();
                    info!(table = %name, rows = count, "loaded table `{name}`; rows: {count}");
                    return self.keep(rows);
                }
                Err(cause) => cause,
            },
            Err(cause) => cause.clone(),
        };
        if self.version == 0 {
            match (self.kept(), copy) {
                (Some(rows), _) if self.index(&rows, lookups, plugins)?.is_ok() => {}
                (_, Ok(rows))
                    if rows.num_rows() == 0 && self.index(&rows, lookups, plugins)?.is_ok() =>
                {
                    warn!("table `{name}` is empty, so no row finds a match in it");
                    return Ok(());
                }
                _ => {
                    let diagnostic =
                        Diagnostic::new(format!("table `{name}` does not load: {problem}"));
                    return Err(diagnostic.at(name.span).into());
                }
            }
        }
        self.mark_stale(&problem, lookups);
        Ok(())
    }

    /// Has the last good copy stand in for one that has a `problem`.
    fn mark_stale(&mut self, problem: &str, lookups: &mut Lookups) {
        let name = &self.plan.tables[self.table];
        warn!(
            table = %name,
            "table `{name}` keeps its last good copy, since the new one does not load: {problem}; \
             until it is mended, rows with no match are rejected"
        );
        let reason = format!(
            "it has no match in the last good copy of table `{name}`, whose newest copy does not \
             load; mend the table, then retry"
        );
        for (id, _) in sides(self.plan, self.table) {
            lookups[id].stale = Some(reason.clone());
        }
        self.stale = Some(reason);
        self.refused += 1;
    }

    /// Gives every join that uses a table these rows, or if one cannot use them, none.
    fn index(
        &mut self,
        rows: &RecordBatch,
        lookups: &mut Lookups,
        plugins: &mut Instances,
    ) -> Result<Result<(), String>> {
        let mut built = Vec::new();
        for (id, side) in sides(self.plan, self.table) {
            match index::of_table(side, self.table, rows, plugins, &self.pool)? {
                (index, None) => built.push((id, Lookup::from(index))),
                (_, Some(cause)) => return Ok(Err(cause.to_string())),
            }
        }
        let calls = |id: LookupId| {
            self.plan.uses.iter().any(|it| index::calls(&self.plan.lookups[id], it.plugin))
        };
        let mut all = self.plan.lookups.iter();
        let is_shared = all.any(|it| it.only_table().is_none() && it.tables.contains(&self.table));
        self.rows = (is_shared || built.iter().any(|(id, _)| calls(*id))).then(|| rows.clone());
        (self.version, self.stale) = (self.version + 1, None);
        built.into_iter().for_each(|(id, lookup)| lookups[id] = lookup);
        Ok(Ok(()))
    }

    fn keep(&self, rows: &RecordBatch) -> Result<()> {
        let Some(path) = &self.kept_at else { return Ok(()) };
        disk::create_folder(disk::parent_of(path))?;
        disk::replace(path, |file| {
            let mut summing = Summing::new(file);
            let mut writer = StreamWriter::try_new(BufWriter::new(&mut summing), &rows.schema())
                .map_err(io::Error::other)?;
            writer.write(rows).and_then(|()| writer.finish()).map_err(io::Error::other)?;
            drop(writer);
            summing.seal()
        })
    }

    /// The last good copy of an earlier run, if it is whole and has the columns that are declared
    /// now.
    fn kept(&self) -> Option<RecordBatch> {
        let path = self.kept_at.as_ref().filter(|path| is_sealed(path))?;
        let mut reader = StreamReader::try_new_buffered(File::open(path).ok()?, None).ok()?;
        reader.next()?.ok().filter(|rows| rows.schema() == self.reader.schema())
    }
}
