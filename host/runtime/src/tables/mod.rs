//! Keeps the lookups of a job's joins up to date with its tables.

mod edits;
mod index;
mod live;

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use tracing::{debug, info, warn};
use wasmhost_core::checksum::{Summing, is_sealed};
use wasmhost_core::connector::{Poll, Refresh, Table, Watch, WholeTable};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::Name;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Error, Result, disk};
use wasmhost_sql::plan::{Plan, TableSide};
use wasmhost_state::Checkpoint;

use self::live::{Live, Update};
use crate::dataflow::lookup::Lookup;
use crate::output::Outputs;
use crate::plugins::Instances;

pub struct Tables<'a> {
    plan: &'a Plan,
    tables: Vec<Tracked<'a>>,
    followed: Vec<Followed>,
    pub lookups: Vec<Lookup>,
    /// How many copies could not be used, and how often a row of a live table could not.
    refused: u64,
    pool: Pool,
}

/// A table that is read whole.
struct Tracked<'a> {
    index: usize,
    name: &'a Name,
    table: Box<dyn WholeTable>,
    /// Where the checkpoint keeps its last good copy, so that a restart changes nothing.
    kept_at: Option<PathBuf>,
    in_use: bool,
    /// The copy in use, if plugins work on it, so that another version of them can too.
    rows: Option<RecordBatch>,
}

struct Followed {
    index: usize,
    live: Live,
    /// Why a join last had to leave out one of its rows.
    failure: Option<String>,
}

impl<'a> Tables<'a> {
    /// Starts watching those of `tables` that some join uses.
    pub fn open(
        plan: &'a Plan,
        tables: Vec<Table>,
        watch: &Watch,
        checkpoint: &Checkpoint,
        pool: &Pool,
    ) -> Result<Self> {
        let (mut tracked, mut followed) = (Vec::new(), Vec::new());
        for (index, (table, name)) in tables.into_iter().zip(&plan.tables).enumerate() {
            match table {
                _ if sides(plan, index).next().is_none() => {}
                Table::Whole(mut table) => {
                    table.open(watch)?;
                    let kept_at = checkpoint.place("tables", &name.key());
                    tracked.push(Tracked {
                        index,
                        name,
                        table,
                        kept_at,
                        in_use: false,
                        rows: None,
                    });
                }
                Table::Live(table) => {
                    let live = Live::new(table, name, watch);
                    followed.push(Followed { index, live, failure: None });
                }
            }
        }
        let lookups = plan.lookups.iter().map(|_| Lookup::default()).collect();
        Ok(Self { plan, tables: tracked, followed, lookups, refused: 0, pool: pool.clone() })
    }

    /// How many files, copies and rows could not be used.
    pub fn refused(&self) -> u64 {
        self.refused + self.followed.iter().map(|it| it.live.refused_files).sum::<u64>()
    }

    /// The place of each live table, and how many of its changes were rejected.
    pub fn rejected(&self) -> impl Iterator<Item = (usize, u64)> {
        self.followed.iter().map(|it| (it.index, it.live.rejected))
    }

    /// Brings all lookups up to date, and waits for the tables for as long as that takes.
    pub fn refresh(
        &mut self,
        plugins: &mut Instances,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
        control: &Control,
    ) -> Result<()> {
        for at in 0..self.followed.len() {
            self.followed[at].live.catch_up(checkpoint, outputs)?;
            self.update(at, plugins, checkpoint)?;
        }
        self.reload(plugins, control)
    }

    /// Stores some of the changes that have arrived. The lookups hear of them at the next refresh.
    pub fn follow(
        &mut self,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
        control: &Control,
    ) -> Result<()> {
        for Followed { live, .. } in &mut self.followed {
            if live.advance(checkpoint, outputs)? == Poll::Ready {
                control.wake();
            }
        }
        Ok(())
    }

    /// Makes the lookups that call one of the `plugins` anew, or if one cannot be made, none.
    pub fn rebuild(
        &mut self,
        plugin: usize,
        plugins: &mut Instances,
        checkpoint: &Checkpoint,
    ) -> Result<Result<(), String>> {
        let mut built = Vec::new();
        let all = self.plan.lookups.iter().enumerate();
        for (place, side) in all.filter(|(_, side)| index::calls(side, plugin)) {
            let (rows, has_failed) =
                match self.followed.iter_mut().find(|it| it.index == side.table) {
                    Some(it) => (Some(it.live.rows(checkpoint)?), it.failure.is_some()),
                    None => {
                        let table = self.tables.iter().find(|table| table.index == side.table);
                        (table.and_then(|table| table.rows.clone()), false)
                    }
                };
            let Some(rows) = rows else { continue };
            match index::build(side, &rows, plugins, &self.pool)? {
                (_, Some(cause)) if !has_failed => {
                    let name = &self.plan.tables[side.table];
                    return Ok(Err(format!("it fails on table `{name}`, {cause}")));
                }
                (index, _) => built.push((place, index)),
            }
        }
        for (place, index) in built {
            let stale = self.lookups[place].stale.take();
            self.lookups[place] = index.into();
            self.lookups[place].stale = stale;
        }
        Ok(Ok(()))
    }

    /// Tells the joins what has become of a live table. A row that fails is all that they lose.
    fn update(
        &mut self,
        at: usize,
        plugins: &mut Instances,
        checkpoint: &Checkpoint,
    ) -> Result<()> {
        let Followed { index, live, failure: last_failure } = &mut self.followed[at];
        // Without operators, what a side makes of a row depends on that row alone.
        let take_patches =
            sides(self.plan, *index).all(|(_, side)| side.graph.operators.is_empty());
        let Some(Update { rows, gone }) = live.update(checkpoint, take_patches)? else {
            return Ok(());
        };
        let mut failure = None;
        for (place, side) in sides(self.plan, *index) {
            let (built, cause) = index::build(side, &rows, plugins, &self.pool)?;
            failure = failure.or(cause.map(|it| it.reason));
            match &gone {
                Some(gone) => self.lookups[place].patch(gone, built),
                None => self.lookups[place] = built.into(),
            }
        }
        if let Some(cause) = failure.as_ref().filter(|_| failure != *last_failure) {
            warn!("a join leaves out rows of table `{}`: {cause}", self.plan.tables[*index]);
            self.refused += 1;
        }
        if failure.is_some() || gone.is_none() {
            *last_failure = failure;
        }
        Ok(())
    }

    /// Reloads what has changed, and waits for tables that are being written.
    fn reload(&mut self, plugins: &mut Instances, control: &Control) -> Result<()> {
        let mut at = 0;
        while let Some(tracked) = self.tables.get_mut(at) {
            match tracked.table.refresh()? {
                Refresh::Unchanged => {}
                Refresh::Writing(wait) => {
                    debug!("table `{}` is being written", tracked.name);
                    control.sleep(wait);
                    if control.is_stopping() {
                        return Err(Error::Stopped);
                    }
                    at = 0;
                    continue;
                }
                Refresh::Loaded(rows) => self.adopt(at, Ok(rows), plugins)?,
                Refresh::Broken(cause) => self.adopt(at, Err(cause), plugins)?,
            }
            at += 1;
        }
        Ok(())
    }

    fn adopt(
        &mut self,
        at: usize,
        copy: Result<RecordBatch, String>,
        plugins: &mut Instances,
    ) -> Result<()> {
        let name = self.tables[at].name;
        let problem = match &copy {
            Ok(rows) if rows.num_rows() == 0 => "it is empty".into(),
            Ok(rows) => match self.index(at, rows, plugins)? {
                Ok(()) => {
                    let count = rows.num_rows();
                    info!(table = %name, rows = count, "loaded table `{name}`; rows: {count}");
                    return self.tables[at].keep(rows);
                }
                Err(cause) => cause,
            },
            Err(cause) => cause.clone(),
        };
        if !self.tables[at].in_use {
            match (self.tables[at].kept(), copy) {
                (Some(rows), _) if self.index(at, &rows, plugins)?.is_ok() => {}
                (_, Ok(rows))
                    if rows.num_rows() == 0 && self.index(at, &rows, plugins)?.is_ok() =>
                {
                    warn!("table `{name}` is empty, so no row finds a match in it");
                    return Ok(());
                }
                _ => {
                    return Err(Diagnostic::new(format!(
                        "table `{name}` does not load: {problem}"
                    ))
                    .at(name.span)
                    .into());
                }
            }
        }
        warn!(
            table = %name,
            "table `{name}` keeps its last good copy, since the new one does not load: {problem}; \
             until it is mended, rows with no match are rejected"
        );
        let reason = format!(
            "it has no match in the last good copy of table `{name}`, whose newest copy does not \
             load; mend the table, then retry"
        );
        for (place, _) in sides(self.plan, self.tables[at].index) {
            self.lookups[place].stale = Some(reason.clone());
        }
        self.refused += 1;
        Ok(())
    }

    /// Gives every join that uses a table these rows, or if one cannot use them, none.
    fn index(
        &mut self,
        at: usize,
        rows: &RecordBatch,
        plugins: &mut Instances,
    ) -> Result<Result<(), String>> {
        let (table, mut built) = (&mut self.tables[at], Vec::new());
        for (place, side) in sides(self.plan, table.index) {
            match index::build(side, rows, plugins, &self.pool)? {
                (index, None) => built.push((place, Lookup::from(index))),
                (_, Some(cause)) => return Ok(Err(cause.to_string())),
            }
        }
        let calls = |place: usize| {
            self.plan.uses.iter().any(|it| index::calls(&self.plan.lookups[place], it.plugin))
        };
        table.rows = built.iter().any(|(place, _)| calls(*place)).then(|| rows.clone());
        built.into_iter().for_each(|(place, lookup)| self.lookups[place] = lookup);
        table.in_use = true;
        Ok(Ok(()))
    }
}

/// The sides of joins that are made of one table, each with the place of its lookup.
fn sides(plan: &Plan, table: usize) -> impl Iterator<Item = (usize, &TableSide)> {
    plan.lookups.iter().enumerate().filter(move |(_, side)| side.table == table)
}

impl Tracked<'_> {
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
        reader.next()?.ok().filter(|rows| rows.schema() == self.table.schema())
    }
}
