//! `wasmhost status`.

use wasmhost_engine::monitor::{History, Version};
use wasmhost_engine::status::{ReadPosition, Reason, Source, Status};
use wasmhost_engine::{Result, default_checkpoint};

use crate::arguments::StatusArguments;
use crate::figures::{cost, counted, differences};
use crate::report::{Exit, holding, print};

/// Of a longer list, only this many lines are shown. The JSON has all.
const MAX_LINES: usize = 10;

pub fn status(StatusArguments { checkpoint, json }: &StatusArguments) -> Result<Exit> {
    let of_job = checkpoint.is_file().then(|| default_checkpoint(checkpoint));
    let status = Status::read(of_job.as_ref().unwrap_or(checkpoint))?;
    if *json {
        print(&serde_json::to_string_pretty(&status)?)?;
    } else {
        // Names and reasons come from the input, and must not reach the terminal as commands.
        lines(&status).iter().try_for_each(|line| print(&line.replace(char::is_control, " ")))?;
    }
    Ok(Exit::Done)
}

fn lines(status: &Status) -> Vec<String> {
    let state = if status.running { "running" } else { "stopped" };
    let mut lines = vec![format!("{state}; the next batch is {}", status.batches)];
    for (name, source) in &status.sources {
        let Source { records, rejected, recovered, discarded, positions, problems } = source;
        let counts = [(rejected, "rejected"), (recovered, "recovered"), (discarded, "discarded")];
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
