//! `wasmhost check`: all that a start would refuse, and otherwise the plan.

use std::path::Path;

use wasmhost_engine::connector::OutputMode;
use wasmhost_engine::status::is_in_use;
use wasmhost_engine::{Engine, Fit, Job, Outline, Result};

use crate::arguments::Listening;
use crate::master;
use crate::report::{Exit, print, print_plain};

pub fn check(engine: &Engine, job: &Job) -> Result<Exit> {
    let mut prepared = engine.prepare(job)?;
    show(&prepared.outline()?)?;
    for (plugin, grants) in prepared.grants() {
        print_plain(&format!("plugin {plugin} is granted {grants}"))?;
    }
    print(&match prepared.check()?.zip(prepared.checkpoint()) {
        None => "no checkpoint: each run reads all input".into(),
        Some((fit, checkpoint)) => verdict(fit, checkpoint)?,
    })?;
    Ok(Exit::Done)
}

pub fn check_for_spark(
    engine: &Engine,
    job: &Job,
    master: &str,
    listening: &Listening,
) -> Result<Exit> {
    show(&master::translate(engine, job, master, listening)?.outline)?;
    print("nothing in it is refused for Spark; its checkpoint is checked when it starts")?;
    Ok(Exit::Done)
}

fn show(queries: &[Outline]) -> Result<()> {
    let mut lines = (1..).zip(queries).flat_map(|(number, query)| lines(number, query));
    lines.try_for_each(|line| print_plain(&line))
}

fn verdict(fit: Fit, checkpoint: &Path) -> Result<String> {
    let words = match fit {
        Fit::StartsOver => "would be started over",
        Fit::New => "would be new",
        Fit::Resumes(batch) => &format!("fits, and its next batch is {batch}"),
    };
    let in_use = if is_in_use(checkpoint)? { "; a job is running on it" } else { "" };
    Ok(format!("checkpoint {} {words}{in_use}", checkpoint.display()))
}

fn lines(number: usize, query: &Outline) -> Vec<String> {
    let Outline { sink_name, connector, mode, primary_key, ways, columns, states, .. } = query;
    let how = match primary_key.join(", ") {
        key if key.is_empty() || *mode == OutputMode::Complete => format!("in {mode} mode"),
        key => format!("with upserts by {key}"),
    };
    let mut lines = vec![format!("query {number}: to {sink_name}, using {connector} {how}")];
    for way in ways {
        lines.push(format!("  read {}", way.source_name));
        lines.extend(way.steps.iter().map(|step| format!("    {step}")));
    }
    lines.push("  columns".into());
    let widest = columns.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(40);
    lines.extend(columns.iter().map(|(name, of)| format!("    {name:widest$}  {of}")));
    lines.push(if states.is_empty() { "  no state" } else { "  state" }.into());
    lines.extend(states.iter().map(|state| format!("    {state}")));
    lines.push(String::new());
    lines
}
