//! `wasmhost status`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use wasmhost_engine::connector::Backlog;
use wasmhost_engine::monitor::{History, Version};
use wasmhost_engine::status::{ReadPosition, Reason, Source, Status};
use wasmhost_engine::{Result, counted, default_checkpoint};

use crate::arguments::operating::StatusArguments;
use crate::figures::{Lag, cost, count, differences, time};
use crate::report::{Exit, failure, holding, print, print_plain};

/// Of a longer list, only this many lines are shown. The JSON has all.
const MAX_LINES: usize = 10;

pub fn status(StatusArguments { checkpoints, json }: &StatusArguments) -> Result<Exit> {
    let [checkpoint] = &checkpoints[..] else { return overview(checkpoints, *json) };
    let status = read(checkpoint)?;
    if *json {
        print(&serde_json::to_string_pretty(&status)?)?;
    } else {
        lines(&status).iter().try_for_each(|line| print_plain(line))?;
    }
    Ok(Exit::Done)
}

fn read(checkpoint: &Path) -> Result<Status> {
    let of_job = checkpoint.is_file().then(|| default_checkpoint(checkpoint));
    Status::read(of_job.as_deref().unwrap_or(checkpoint))
}

/// A line for each job. One that cannot be read does not keep the others from being shown.
fn overview(checkpoints: &[PathBuf], as_json: bool) -> Result<Exit> {
    let (mut all, mut exit) = (Vec::new(), Exit::Done);
    for checkpoint in checkpoints {
        match read(checkpoint) {
            Ok(status) => all.push((checkpoint.display().to_string(), status)),
            Err(error) => exit = failure(&error),
        }
    }
    if as_json {
        return print(&serde_json::to_string_pretty(&BTreeMap::from_iter(all))?).map(|()| exit);
    }
    let heads = ["job", "state", "records", "lag", "held", "rejected", "last batch"];
    let mut rows = vec![heads.map(String::from)];
    rows.extend(all.into_iter().map(|(name, status)| {
        let sources = status.sources.values();
        let age =
            |seconds| (UNIX_EPOCH + Duration::from_secs(seconds)).elapsed().unwrap_or_default();
        [
            name,
            state(&status).into(),
            count(sources.clone().map(|it| it.records.unsigned_abs()).sum()),
            Lag::sum(sources.flat_map(backlog)).text().unwrap_or("none".into()),
            count(status.held.values().sum()),
            count(status.rejected.iter().map(|it| it.count).sum()),
            status.last_batch_time.map_or("none".into(), |it| format!("{} ago", time(age(it)))),
        ]
    }));
    let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..heads.len()).map(widest));
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        print_plain(Vec::from_iter(cells).join("  ").trim_end())?;
    }
    Ok(exit)
}

fn state(status: &Status) -> &'static str {
    if status.running { "running" } else { "stopped" }
}

fn backlog(source: &Source) -> Option<Backlog> {
    source.lag_bytes.map(Backlog::Bytes).or(source.lag_records.map(Backlog::Records))
}

fn lines(status: &Status) -> Vec<String> {
    let mut lines = vec![format!("{}; the next batch is {}", state(status), status.batches)];
    for (name, source) in &status.sources {
        let Source { records, rejected, recovered, discarded, positions, problems, .. } = source;
        let counts = [(rejected, "rejected"), (recovered, "recovered"), (discarded, "discarded")];
        let counts = counts.iter().filter(|(count, _)| **count > 0);
        let counts: String = counts.map(|(count, how)| format!(", {count} {how}")).collect();
        let lag = Lag::sum(backlog(source)).text().map(|lag| format!("; its lag is {lag}"));
        lines.push(format!("source {name}: {records} read{counts}{}", lag.unwrap_or_default()));
        lines.extend(latest(positions.iter().map(ReadPosition::to_string).collect()));
        if !source.unread_fields.is_empty() {
            lines.push(format!("  no column takes `{}`", source.unread_fields.join("`, `")));
        }
        if !problems.is_empty() {
            let files = counted(problems.len() as u64, "file");
            lines.push(format!("source {name} has not read all of {files}:"));
            lines.extend(latest(problems.iter().map(ReadPosition::to_string).collect()));
        }
    }
    for (name, rows) in &status.unmatched {
        lines.push(format!("table {name}: {} found no match", counted(*rows as u64, "row")));
    }
    for (name, time) in &status.watermarks {
        lines.push(format!("watermark for {name}: {}", time.as_deref().unwrap_or("none yet")));
    }
    lines.extend(status.held.iter().map(|(source, rows)| holding(source, *rows)));
    for (name, history) in &status.plugins {
        lines.push(format!("plugin {name}:"));
        lines.extend(versions(history));
    }
    lines.push(format!("rejected now: {}", status.rejected.iter().map(|it| it.count).sum::<u64>()));
    for Reason { reason, count, retriable, example } in status.rejected.iter().take(MAX_LINES) {
        let stuck =
            (count > retriable).then(|| format!(" ({} cannot be retried)", count - retriable));
        let reason = if *count == 1 { example } else { reason };
        lines.push(format!("  {count} × {reason}{}", stuck.unwrap_or_default()));
    }
    if let more @ 1.. = status.rejected.len().saturating_sub(MAX_LINES) {
        lines.push(format!("  and {}", counted(more as u64, "rarer reason")));
    }
    lines
}

fn versions(History { versions, refused, shadow }: &History) -> Vec<String> {
    let ran = versions.iter().map(|version @ Version { sha256, first_batch, since, .. }| {
        let since = since.as_ref().map(|time| format!(" at {time}")).unwrap_or_default();
        format!("{sha256} from batch {first_batch}{since}: {}", cost(version.cost()))
    });
    let mut lines = Vec::from_iter(latest(ran.collect()));
    let functions = versions.last().into_iter().flat_map(|running| &running.functions);
    lines
        .extend(functions.map(|(name, of_function)| format!("    {name}: {}", cost(*of_function))));
    if let Some(shadow) = shadow {
        lines.push(format!("  {} in the shadow: {}", shadow.sha256, differences(shadow)));
        lines.extend(shadow.example.iter().map(|example| format!("    {example}")));
    }
    let refused = refused.iter().map(|it| format!("{} refused: {}", it.sha256, it.reason));
    lines.extend(latest(refused.collect()));
    lines
}

/// The last of `lines`, indented.
fn latest(lines: Vec<String>) -> impl Iterator<Item = String> {
    let hidden = lines.len().saturating_sub(MAX_LINES);
    let note = (hidden > 0).then(|| format!("{hidden} more, and then:"));
    note.into_iter().chain(lines.into_iter().skip(hidden)).map(|line| format!("  {line}"))
}
