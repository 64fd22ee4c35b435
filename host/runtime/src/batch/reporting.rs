//! Tells the log and the monitor what the batches have done.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use tracing::{debug, warn};
use typed_index_collections::TiSlice;
use wasmhost_core::Result;
use wasmhost_core::connector::CommitId;
use wasmhost_core::declaration::Name;
use wasmhost_core::monitor::{Monitor, PluginReadings, SourceReadings, TableReadings};
use wasmhost_sql::plan::{Plan, QueryId, SinkId};
use wasmhost_state::Store;

use super::Batches;
use super::releases::Account;
use super::tally::Tally;
use crate::dataflow::watermark::NO_WATERMARK;
use crate::graph::Graph;
use crate::plugins::Plugins;

/// A stream of bad records gets one line in the log this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Counting the entries of the state takes one part in this many of the time.
const COUNTING_SPACING: u32 = 100;

/// What one run has committed.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Summary {
    /// Records read.
    pub records: u64,
    /// Rows given to sinks.
    pub rows_written: u64,
    /// Rows that found no match in a table.
    pub unmatched: u64,
    /// Records and groups rejected.
    pub rejected: u64,
    /// Files, copies of tables and rows of live tables that could not be used.
    pub refused_files: u64,
    /// The windows and rows that wait for a watermark at the end, by the source that holds them.
    pub held: BTreeMap<String, u64>,
}

pub struct Reporter<'a> {
    plan: &'a Plan,
    monitor: &'a Monitor,
    pub summary: Summary,
    last_warning: Option<Instant>,
    /// When the entries of the state may next be counted, and the batch that they last were before.
    counting_due: Instant,
    counted_before: Option<i64>,
}

impl<'a> Reporter<'a> {
    /// Gives `monitor` the names of all that it is to hear of.
    pub fn new(plan: &'a Plan, plugins: &Plugins, monitor: &'a Monitor) -> Self {
        let source = |name: &Name| SourceReadings { name: name.text.clone(), ..Default::default() };
        let table = |name: &Name| TableReadings { name: name.text.clone(), ..Default::default() };
        let plugin = |name: &String| PluginReadings { name: name.clone(), ..Default::default() };
        monitor.update(|readings| {
            readings.sources = plan.sources.iter().map(source).collect();
            let operators = plan.queries.iter().map(|query| query.graph.operators.len());
            readings.operators = operators.map(|count| vec![Default::default(); count]).collect();
            readings.tables = plan.tables.iter().map(table).collect();
            readings.sinks =
                plan.outputs.iter().map(|it| (it.declaration.name.text.clone(), 0)).collect();
            readings.plugins = plugins.0.iter().map(|it| plugin(&it.slot.key)).collect();
        });
        Self {
            plan,
            monitor,
            summary: Summary::default(),
            last_warning: None,
            counting_due: Instant::now(),
            counted_before: None,
        }
    }

    /// Of a batch that has ended.
    pub fn note_operators(&self, graphs: &TiSlice<QueryId, Graph>) {
        self.monitor.update(|readings| {
            for (all, graph) in readings.operators.iter_mut().zip(graphs) {
                for (operator, (rows, watermark)) in all.iter_mut().zip(graph.counts()) {
                    operator.rows += rows;
                    operator.watermark = Some(watermark).filter(|it| *it != NO_WATERMARK);
                }
            }
        });
    }

    /// Of a batch that is committed.
    pub fn committed(
        &mut self,
        id: &CommitId,
        tally: &Tally,
        buffered_bytes: usize,
        has_checkpoint: bool,
    ) {
        let batch = id.batch;
        let records = tally.all_records();
        let rejected = tally.all_rejected();
        let rows: u64 = tally.rows_written.iter().sum();
        debug!(
            batch,
            records,
            rows,
            rejected,
            "batch {batch}: {records} records in, {rows} rows out, {rejected} rejected"
        );
        self.summary.records += records;
        self.summary.rejected += rejected;
        self.summary.unmatched += tally.unmatched.iter().sum::<u64>();
        self.monitor.update(|readings| {
            // A batch that only moves the watermark would hide the one before it.
            if records > 0 {
                readings.held_bytes = buffered_bytes as u64;
            }
            for (id, source) in self.plan.sources.keys().zip(&mut readings.sources) {
                source.records += tally.records[id];
                source.rejected += tally.rejected[id] + tally.rejected_rows[id];
            }
            for (side, rows) in self.plan.lookups.iter().zip(&tally.unmatched) {
                side.only_table()
                    .iter()
                    .for_each(|it| readings.tables[it.index()].unmatched += rows);
            }
        });

        // Without a checkpoint each rejected record is on standard error already.
        let is_due = self.last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if is_due
            && has_checkpoint
            && let Some(example) = &tally.example
        {
            warn!(
                batch,
                rejected, "batch {batch} rejected {rejected} in all, among them {example}"
            );
            self.last_warning = Some(Instant::now());
        }
    }

    /// Of a batch that has been published, but for the rows that each sink has `refused`.
    pub fn published(&mut self, began: Instant, tally: &Tally, refused: &TiSlice<SinkId, u64>) {
        let taken = tally.rows_written.iter().zip(refused).map(|(all, lost)| all - all.min(lost));
        self.summary.rejected += refused.iter().sum::<u64>();
        self.summary.rows_written += taken.clone().sum::<u64>();
        self.monitor.update(|readings| {
            readings.sinks.iter_mut().zip(taken).for_each(|((_, rows), more)| *rows += more);
            readings.batches += 1;
            readings.batch_time += began.elapsed();
            readings.last_batch = Some((began.elapsed(), SystemTime::now()));
        });
    }
}

impl Batches<'_> {
    /// Brings up to date what does not change with batches alone. The sources have had
    /// `refused_files`.
    pub fn report_state(&mut self, refused_files: u64) -> Result<()> {
        self.count_entries()?;
        let stored_bytes = self.checkpoint.stored_bytes()?;
        let watermarks =
            self.watermarks.now().into_iter().map(|at| (at != NO_WATERMARK).then_some(at));
        self.control.monitor().update(|readings| {
            readings.watermarks = self.queries.names.iter().cloned().zip(watermarks).collect();
            readings.stored_bytes = stored_bytes;
            readings.refused_files = refused_files + self.tables.refused();
            for (table, count) in self.tables.rejected() {
                readings.tables[table.index()].rejected = count;
            }
            for worker in &mut self.workers {
                for (plugin, usage) in readings.plugins.iter_mut().zip(&mut worker.plugins.usage) {
                    plugin.usage.absorb(std::mem::take(usage));
                }
            }
        });
        Ok(())
    }

    /// It reads all of the state, so it may take only a small part of the time.
    fn count_entries(&mut self) -> Result<()> {
        let (began, mut is_wanted) = (Instant::now(), false);
        self.control.monitor().update(|readings| is_wanted = readings.counts_entries);
        if !is_wanted || began < self.reporter.counting_due {
            return Ok(());
        }
        let batch = Some(self.checkpoint.next_batch()?);
        if std::mem::replace(&mut self.reporter.counted_before, batch) == batch {
            return Ok(());
        }
        for (id, query) in self.plan.queries.iter_enumerated() {
            let stores = self.queries.layout_of(query).map(|it| self.checkpoint.stores(it));
            let mut stores = stores.iter().flatten();
            for (at, operator) in query.graph.operators.values().enumerate() {
                let own = stores.by_ref().take(operator.stores().len()).map(Store::count);
                let entries = own.collect::<Result<Vec<_>>>()?.into_iter().reduce(|a, b| a + b);
                self.control.monitor().update(|it| it.operators[id.index()][at].entries = entries);
            }
        }
        self.reporter.counting_due = began + began.elapsed() * COUNTING_SPACING;
        Ok(())
    }

    pub(super) fn report_versions(&self) -> Result<()> {
        let mut histories = self.checkpoint.histories()?;
        self.control.monitor().update(|readings| {
            for plugin in &mut readings.plugins {
                plugin.history = histories.remove(&plugin.name).unwrap_or_default();
            }
        });
        Ok(())
    }

    /// Adds one batch to what [`report_versions`](Self::report_versions) has read.
    pub(super) fn report_accounts(&self, accounts: &[Account]) {
        self.control.monitor().update(|readings| {
            let each = readings.plugins.iter_mut().zip(&self.swaps.standings).zip(accounts);
            for ((PluginReadings { history, .. }, standing), account) in each {
                history.shadow.clone_from(&standing.release.shadow);
                let Some(running) = history.versions.last_mut() else { continue };
                for (function, calls) in &account.calls {
                    running.functions.entry(function.clone()).or_default().absorb(calls.cost);
                }
            }
        });
    }
}
