//! Keeps the lookups of a job's joins up to date with its tables.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use tracing::{debug, info, warn};

use super::Control;
use crate::checkpoint::Checkpoint;
use crate::connector::{Refresh, Table, Watch};
use crate::job::Name;
use crate::operators::join::Lookup;
use crate::operators::pipeline::Context;
use crate::plan::Plan;
use crate::plugins::Instances;
use crate::{Error, Mistake, Result, staging};

pub struct Tables<'a> {
    plan: &'a Plan,
    tables: Vec<Tracked<'a>>,
    pub lookups: Vec<Lookup>,
    /// How many copies could not be used.
    pub refused: u64,
}

struct Tracked<'a> {
    index: usize,
    name: &'a Name,
    table: Box<dyn Table>,
    /// Where the checkpoint keeps its last good copy, so that a restart changes nothing.
    kept_at: Option<PathBuf>,
    in_use: bool,
    /// The copy in use, if plugins work on it, so that another version of them can too.
    rows: Option<RecordBatch>,
}

impl<'a> Tables<'a> {
    /// Starts watching those of `tables` that some join uses.
    pub fn open(
        plan: &'a Plan,
        tables: Vec<Box<dyn Table>>,
        watch: &Watch,
        checkpoint: &Checkpoint,
    ) -> Result<Self> {
        let mut tracked = Vec::new();
        for (index, (mut table, name)) in tables.into_iter().zip(&plan.tables).enumerate() {
            if plan.lookups.iter().any(|side| side.table == index) {
                table.open(watch)?;
                let kept_at = checkpoint.place("tables", &name.key());
                tracked.push(Tracked { index, name, table, kept_at, in_use: false, rows: None });
            }
        }
        let lookups = plan.lookups.iter().map(|_| Lookup::default()).collect();
        Ok(Self { plan, tables: tracked, lookups, refused: 0 })
    }

    /// Reloads what has changed, and waits for tables that are being written.
    pub fn refresh(&mut self, plugins: &mut Instances, control: &Control) -> Result<()> {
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

    /// Makes the lookups that call one of the `plugins` anew, or if one cannot be made, none.
    pub fn rebuild(
        &mut self,
        plugin: usize,
        plugins: &mut Instances,
    ) -> Result<Result<(), String>> {
        let (mut context, mut built) = (Context::new(plugins, &[], &mut []), Vec::new());
        for (place, side) in self.plan.lookups.iter().enumerate() {
            let table = self.tables.iter().find(|table| table.index == side.table);
            if let Some(Tracked { rows: Some(rows), name, .. }) =
                table.filter(|_| side.pipeline.calls(plugin))
            {
                match Lookup::build(side, rows, &mut context)? {
                    Ok(lookup) => built.push((place, lookup)),
                    Err(cause) => return Ok(Err(format!("it fails on table `{name}`, {cause}"))),
                }
            }
        }
        built.into_iter().for_each(|(place, lookup)| self.lookups[place] = lookup);
        Ok(Ok(()))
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
                    info!("loaded table `{name}`; rows: {}", rows.num_rows());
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
                    return Err(Mistake::new(format!("table `{name}` does not load: {problem}"))
                        .at(name.span)
                        .into());
                }
            }
        }
        warn!(
            "table `{name}` keeps its last good copy, since the new one does not load: {problem}"
        );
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
        let mut context = Context::new(plugins, &[], &mut []);
        let (table, mut built) = (&mut self.tables[at], Vec::new());
        for (place, side) in
            self.plan.lookups.iter().enumerate().filter(|(_, side)| side.table == table.index)
        {
            match Lookup::build(side, rows, &mut context)? {
                Ok(lookup) => built.push((place, lookup)),
                Err(cause) => return Ok(Err(cause)),
            }
        }
        let calls = |place: usize| {
            self.plan.uses.iter().any(|it| self.plan.lookups[place].pipeline.calls(it.plugin))
        };
        table.rows = built.iter().any(|(place, _)| calls(*place)).then(|| rows.clone());
        built.into_iter().for_each(|(place, lookup)| self.lookups[place] = lookup);
        table.in_use = true;
        Ok(Ok(()))
    }
}

impl Tracked<'_> {
    fn keep(&self, rows: &RecordBatch) -> Result<()> {
        let Some(path) = &self.kept_at else { return Ok(()) };
        staging::create_folder(staging::parent_of(path))?;
        staging::replace(path, |file| {
            let mut writer = StreamWriter::try_new(BufWriter::new(file), &rows.schema())
                .map_err(io::Error::other)?;
            writer.write(rows).and_then(|()| writer.finish()).map_err(io::Error::other)
        })
    }

    /// The last good copy of an earlier run, if it has the columns that are declared now.
    fn kept(&self) -> Option<RecordBatch> {
        let mut reader =
            StreamReader::try_new_buffered(File::open(self.kept_at.as_ref()?).ok()?, None).ok()?;
        reader.next()?.ok().filter(|rows| rows.schema() == self.table.schema())
    }
}
