//! Keeps the lookups of a job's joins up to date with its tables.
//!
//! A table is read `whole`, or is `live`: its `changelog` makes `edits` to rows in the checkpoint. Either
//! kind goes through its sides of joins into an `index`. A side may also be `combined` of several.

mod changelog;
mod combined;
mod edits;
mod index;
mod live;
mod whole;

use std::collections::HashMap;

use typed_index_collections::TiVec;
use wasmhost_core::connector::{Poll, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Error, Result};
use wasmhost_sql::plan::{LookupId, Plan, TableId};
use wasmhost_state::Checkpoint;

use self::live::Live;
use self::whole::Whole;
use crate::dataflow::lookup::Lookup;
use crate::output::Outputs;
use crate::plugins::Instances;

/// A live table has no more memory than this for a lookup, since Arrow's offsets have 32 bits.
const MAX_LOOKUP_BYTES: usize = u32::MAX as usize;

pub struct Tables<'a> {
    plan: &'a Plan,
    whole: Vec<Whole<'a>>,
    live: Vec<Live<'a>>,
    pub lookups: TiVec<LookupId, Lookup>,
    /// The part of the memory for state that is set aside for live tables.
    pub reserved_bytes: usize,
    /// For each combined side, the sum of the versions of the tables that it was made of.
    versions: HashMap<LookupId, u64>,
    /// How often one of those has had to leave rows out.
    refused_rows: u64,
    pool: Pool,
}

impl<'a> Tables<'a> {
    /// Starts watching those of `tables` that some join uses. The lookups of live tables share half
    /// of `max_state_bytes` equally.
    pub fn open(
        plan: &'a Plan,
        tables: TiVec<TableId, Table>,
        watch: &Watch,
        checkpoint: &Checkpoint,
        max_state_bytes: usize,
        pool: &Pool,
    ) -> Result<Self> {
        let read = plan.lookups.iter().filter_map(|side| side.only_table());
        let sharers = read.filter(|table| matches!(tables[*table], Table::Live(_))).count();
        let share = MAX_LOOKUP_BYTES.min(max_state_bytes / 2 / sharers.max(1));
        let (mut whole, mut live) = (Vec::new(), Vec::new());
        for (id, table) in tables.into_iter_enumerated() {
            match table {
                _ if !plan.lookups.iter().any(|side| side.tables.contains(&id)) => {}
                Table::Whole(mut table) => {
                    table.open(watch)?;
                    whole.push(Whole::new(plan, id, table, checkpoint, pool));
                }
                Table::Live(table) => live.push(Live::new(plan, id, table, watch, share, pool)),
            }
        }
        let lookups = plan.lookups.iter().map(|_| Lookup::default()).collect();
        Ok(Self {
            plan,
            whole,
            live,
            lookups,
            reserved_bytes: share * sharers,
            versions: HashMap::new(),
            refused_rows: 0,
            pool: pool.clone(),
        })
    }

    /// How many files, copies and rows could not be used.
    pub fn refused(&self) -> u64 {
        let live = self.live.iter().map(|it| it.refused_rows + it.log.refused_files);
        self.whole.iter().map(|it| it.refused).chain(live).sum::<u64>() + self.refused_rows
    }

    /// Each live table, and how many of its changes were rejected.
    pub fn rejected(&self) -> impl Iterator<Item = (TableId, u64)> {
        self.live.iter().map(|it| (it.table, it.log.rejected))
    }

    /// Brings all lookups up to date, and waits for the tables for as long as that takes.
    pub fn refresh(
        &mut self,
        plugins: &mut Instances,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
        control: &Control,
    ) -> Result<()> {
        for live in &mut self.live {
            live.refresh(&mut self.lookups, plugins, checkpoint, outputs)?;
        }
        let mut at = 0;
        while let Some(whole) = self.whole.get_mut(at) {
            at += 1;
            if let Some(wait) = whole.refresh(&mut self.lookups, plugins)? {
                control.sleep(wait);
                if control.is_stopping() {
                    return Err(Error::Stopped);
                }
                // The tables before it may have changed meanwhile.
                at = 0;
            }
        }
        self.refresh_combined(plugins, checkpoint)
    }

    /// Stores some of the changes that have arrived. The lookups hear of them at the next refresh.
    pub fn follow(
        &mut self,
        checkpoint: &mut Checkpoint,
        outputs: &mut Outputs,
        control: &Control,
    ) -> Result<()> {
        for live in &mut self.live {
            if live.follow(checkpoint, outputs)? == Poll::Ready {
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
        let all = self.plan.lookups.iter_enumerated();
        for (id, side) in all.filter(|(_, side)| index::calls(side, plugin)) {
            let live = self.live.iter_mut().find(|it| Some(it.table) == side.only_table());
            let whole = self.whole.iter().find(|it| Some(it.table) == side.only_table());
            let (lookup, left_out) =
                match (live, whole.and_then(|it| Some((it.table, it.rows.as_ref()?)))) {
                    (Some(live), _) => live.rebuild(side, plugins, checkpoint)?,
                    (_, Some((table, rows))) => {
                        let (index, left_out) =
                            index::of_table(side, table, rows, plugins, &self.pool)?;
                        (index.into(), left_out)
                    }
                    _ if side.only_table().is_none() => self.combine(side, plugins, checkpoint)?,
                    _ => continue,
                };
            if let Some(cause) = left_out {
                let names = side.tables.iter().map(|table| &*self.plan.tables[*table].text);
                let name = Vec::from_iter(names).join("` or `");
                return Ok(Err(format!("it fails on table `{name}`, {cause}")));
            }
            built.push((id, lookup));
        }
        for (id, mut lookup) in built {
            lookup.stale = self.lookups[id].stale.take();
            self.lookups[id] = lookup;
        }
        Ok(Ok(()))
    }
}
