//! `wasmhost status`: what a checkpoint says of its job, running or not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;
use wasmhost_connectors::ReadPosition;
use wasmhost_core::Result;
use wasmhost_core::monitor::{RefusedVersion, Version};
use wasmhost_runtime::retry::{each_stored, pattern};
use wasmhost_state::{Counter, Snapshot, is_in_use};

use crate::arguments::StatusArguments;
use crate::assembly::default_checkpoint;
use crate::figures::counted;
use crate::report::{Exit, print};

/// Of a longer list, only this many lines are shown. The JSON has all.
const MAX_LINES: usize = 10;

/// Reasons that quote their records in ways of their own could all differ.
const MAX_REASONS: usize = 1000;
const OTHER_REASONS: &str = "other reasons";

#[derive(Serialize)]
struct Status {
    running: bool,
    batches: i64,
    sources: BTreeMap<String, Source>,
    /// For each table, the rows that found no match in it.
    unmatched: BTreeMap<String, i64>,
    /// By their columns. One has no time until every split that is behind has shown one.
    watermarks: BTreeMap<String, Option<String>>,
    plugins: BTreeMap<String, Plugin>,
    /// What is in `rejected/` now, the most frequent first.
    rejected: Vec<Reason>,
}

#[derive(Default, Serialize)]
struct Source {
    records: i64,
    rejected: i64,
    recovered: i64,
    discarded: i64,
    positions: Vec<ReadPosition>,
    /// The files that are refused, stuck, or gone before they were read.
    problems: Vec<ReadPosition>,
}

#[derive(Serialize)]
struct Plugin {
    versions: Vec<Version>,
    refused: Vec<RefusedVersion>,
}

#[derive(Serialize)]
struct Reason {
    reason: String,
    count: u64,
    /// How many of those `retry` can take.
    retriable: u64,
    /// The first one's reason as it stands.
    example: String,
}

pub fn status(StatusArguments { checkpoint, json }: &StatusArguments) -> Result<Exit> {
    let of_job = checkpoint.is_file().then(|| default_checkpoint(checkpoint));
    let status = Status::read(of_job.as_ref().unwrap_or(checkpoint))?;
    if *json {
        print(&serde_json::to_string_pretty(&status)?)?;
    } else {
        // Names and reasons come from the input, and must not reach the terminal as commands.
        status.lines().iter().try_for_each(|line| print(&line.replace(char::is_control, " ")))?;
    }
    Ok(Exit::Done)
}

impl Status {
    fn read(checkpoint: &Path) -> Result<Self> {
        let snapshot = Snapshot::open(checkpoint)?;
        let (mut sources, mut unmatched) = (BTreeMap::<_, Source>::new(), BTreeMap::new());
        for (name, counters) in snapshot.counters()? {
            for (counter, count) in counters {
                *match counter {
                    Counter::Records => &mut sources.entry(name.clone()).or_default().records,
                    Counter::Rejected => &mut sources.entry(name.clone()).or_default().rejected,
                    Counter::Recovered => &mut sources.entry(name.clone()).or_default().recovered,
                    Counter::Discarded => &mut sources.entry(name.clone()).or_default().discarded,
                    Counter::Unmatched => unmatched.entry(name.clone()).or_default(),
                } = count;
            }
        }
        for (name, positions) in snapshot.positions_by_source()? {
            let source = sources.entry(name).or_default();
            [source.positions, source.problems] = ReadPosition::all(&positions);
        }
        let mut refused = snapshot.refused_versions()?;
        let plugins = snapshot.versions()?.into_iter().map(|(name, versions)| {
            let refused = refused.remove(&name).unwrap_or_default();
            (name, Plugin { versions, refused })
        });
        let (plugins, batches) = (plugins.collect(), snapshot.next_batch()?);
        let watermarks = snapshot.watermarks()?;
        // While it is open, the job cannot fold its log back into the database.
        drop(snapshot);
        let (running, rejected) = (is_in_use(checkpoint), reasons(checkpoint)?);
        Ok(Self { running, batches, sources, unmatched, watermarks, plugins, rejected })
    }

    fn lines(&self) -> Vec<String> {
        let state = if self.running { "running" } else { "stopped" };
        let mut lines = vec![format!("{state}; the next batch is {}", self.batches)];
        for (name, source) in &self.sources {
            let Source { records, rejected, recovered, discarded, positions, problems } = source;
            let counts =
                [(rejected, "rejected"), (recovered, "recovered"), (discarded, "discarded")];
            let counts = counts.iter().filter(|(count, _)| **count > 0);
            let counts: String = counts.map(|(count, how)| format!(", {count} {how}")).collect();
            lines.push(format!("source {name}: {records} read{counts}"));
            lines.extend(latest(positions.iter().map(ReadPosition::to_string).collect()));
            if !problems.is_empty() {
                let files = counted(problems.len() as u64, "file");
                lines.push(format!("source {name} has not read all of {files}:"));
                lines.extend(latest(problems.iter().map(ReadPosition::to_string).collect()));
            }
        }
        for (name, rows) in &self.unmatched {
            lines.push(format!("table {name}: {} found no match", counted(*rows as u64, "row")));
        }
        for (name, time) in &self.watermarks {
            lines.push(format!("watermark for {name}: {}", time.as_deref().unwrap_or("none yet")));
        }
        for (name, Plugin { versions, refused }) in &self.plugins {
            lines.push(format!("plugin {name}:"));
            let ran =
                versions.iter().map(|it| format!("{} from batch {}", it.sha256, it.first_batch));
            lines.extend(latest(ran.collect()));
            let refused = refused.iter().map(|it| format!("{} refused: {}", it.sha256, it.reason));
            lines.extend(latest(refused.collect()));
        }
        lines.push(format!(
            "rejected now: {}",
            self.rejected.iter().map(|it| it.count).sum::<u64>()
        ));
        for Reason { reason, count, retriable, example } in self.rejected.iter().take(MAX_LINES) {
            let stuck =
                (count > retriable).then(|| format!(" ({} cannot be retried)", count - retriable));
            let reason = if *count == 1 { example } else { reason };
            lines.push(format!("  {count} × {reason}{}", stuck.unwrap_or_default()));
        }
        if let more @ 1.. = self.rejected.len().saturating_sub(MAX_LINES) {
            lines.push(format!("  and {}", counted(more as u64, "rarer reason")));
        }
        lines
    }
}

/// The last of `lines`, indented.
fn latest(lines: Vec<String>) -> impl Iterator<Item = String> {
    let hidden = lines.len().saturating_sub(MAX_LINES);
    let note = (hidden > 0).then(|| format!("{hidden} more, and then:"));
    note.into_iter().chain(lines.into_iter().skip(hidden)).map(|line| format!("  {line}"))
}

fn reasons(checkpoint: &Path) -> Result<Vec<Reason>> {
    let mut reasons = HashMap::new();
    each_stored(checkpoint, |stored| {
        let has_room =
            |reason: &String| reasons.len() < MAX_REASONS || reasons.contains_key(reason);
        let reason = Some(pattern(stored.reason)).filter(has_room).unwrap_or(OTHER_REASONS.into());
        let entry = reasons.entry(reason.clone()).or_insert_with(|| Reason {
            reason,
            count: 0,
            retriable: 0,
            example: stored.reason.into(),
        });
        entry.count += 1;
        entry.retriable += u64::from(stored.can_be_retried);
        Ok(())
    })?;
    let mut reasons: Vec<_> = reasons.into_values().collect();
    reasons.sort_by_cached_key(|it| (Reverse(it.count), it.reason.clone()));
    Ok(reasons)
}
