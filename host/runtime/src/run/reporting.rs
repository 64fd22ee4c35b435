//! Tells the log and the monitor what the batches have done.

use std::time::{Duration, Instant, SystemTime};

use tracing::{debug, warn};
use wasmhost_core::Result;
use wasmhost_core::connector::CommitId;
use wasmhost_core::declaration::Name;
use wasmhost_core::monitor::{Monitor, PluginReadings, SourceReadings, TableReadings};

use super::batches::Batches;
use super::buffers;
use super::worker::Tally;
use crate::operators::clock::NO_WATERMARK;
use crate::plan::Plan;
use crate::plugins::Plugins;

/// A stream of bad records gets one line in the log this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Gives `monitor` the names of all that it is to hear of.
pub fn introduce(plan: &Plan, plugins: &Plugins, monitor: &Monitor) {
    let source = |name: &Name| SourceReadings { name: name.text.clone(), ..Default::default() };
    let table = |name: &Name| TableReadings { name: name.text.clone(), ..Default::default() };
    let plugin = |name: &String| PluginReadings { name: name.clone(), ..Default::default() };
    monitor.update(|readings| {
        readings.sources = plan.sources.iter().map(source).collect();
        readings.tables = plan.tables.iter().map(table).collect();
        readings.sinks =
            plan.outputs.iter().map(|it| (it.declaration.name.text.clone(), 0)).collect();
        readings.plugins = plugins.0.iter().map(|it| plugin(&it.slot.key)).collect();
    });
}

impl Batches<'_> {
    /// Of a batch that is committed.
    pub(super) fn report(&mut self, mark: &CommitId, tally: &Tally) {
        let (batch, records, rejected) = (mark.batch, tally.all_records(), tally.all_rejected());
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
        self.control.monitor().update(|readings| {
            for (at, source) in readings.sources.iter_mut().enumerate() {
                source.records += tally.records[at];
                source.rejected += tally.rejected[at] + tally.rejected_rows[at];
            }
            for (side, rows) in self.plan.lookups.iter().zip(&tally.unmatched) {
                readings.tables[side.table].unmatched += rows;
            }
        });

        // Without a checkpoint each rejected record is on standard error already.
        let is_due = self.last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if let Some(example) =
            tally.example.as_ref().filter(|_| is_due && self.checkpoint.folder().is_some())
        {
            warn!(
                batch,
                rejected, "batch {batch} rejected {rejected} in all, among them {example}"
            );
            self.last_warning = Some(Instant::now());
        }
    }

    /// Of a batch that has been published, but for the rows that each sink has `refused`.
    pub(super) fn report_published(&mut self, began: Instant, tally: &Tally, refused: &[u64]) {
        let taken = tally.rows_written.iter().zip(refused).map(|(all, lost)| all - all.min(lost));
        self.summary.rejected += refused.iter().sum::<u64>();
        self.summary.rows_written += taken.clone().sum::<u64>();
        self.control.monitor().update(|readings| {
            readings.sinks.iter_mut().zip(taken).for_each(|((_, rows), more)| *rows += more);
            readings.batches += 1;
            readings.batch_time += began.elapsed();
            readings.last_batch = Some((began.elapsed(), SystemTime::now()));
        });
    }

    /// Brings up to date what does not change with batches alone. The sources have had
    /// `refused_files`.
    pub(super) fn report_state(&mut self, refused_files: u64) -> Result<()> {
        let stored_bytes = self.checkpoint.stored_bytes()?;
        let watermarks =
            self.watermarks.now().into_iter().map(|at| (at != NO_WATERMARK).then_some(at));
        self.control.monitor().update(|readings| {
            readings.watermarks = self.names.iter().cloned().zip(watermarks).collect();
            readings.stored_bytes = stored_bytes;
            readings.held_bytes = buffers::bytes(&self.buffers) as u64;
            readings.refused_files = refused_files + self.tables.refused();
            self.tables.rejected().for_each(|(at, count)| readings.tables[at].rejected = count);
            for worker in &mut self.workers {
                for (plugin, usage) in readings.plugins.iter_mut().zip(&mut worker.plugins.usage) {
                    plugin.usage.absorb(std::mem::take(usage));
                }
            }
        });
        Ok(())
    }

    pub(super) fn report_versions(&self) -> Result<()> {
        let (mut ran, mut refused) =
            (self.checkpoint.versions()?, self.checkpoint.refused_versions()?);
        self.control.monitor().update(|readings| {
            for plugin in &mut readings.plugins {
                plugin.versions = ran.remove(&plugin.name).unwrap_or_default();
                plugin.refused = refused.remove(&plugin.name).unwrap_or_default();
            }
        });
        Ok(())
    }
}
