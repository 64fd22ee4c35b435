//! `wasmhost check`: all that a start would refuse, and otherwise the plan.

use std::path::Path;

use wasmhost_engine::Result;
use wasmhost_engine::checkpoint::is_in_use;
use wasmhost_engine::plan::Outline;
use wasmhost_engine::run::{Fit, fit};

use crate::arguments::Run;
use crate::assembly::Draft;
use crate::job_text::JobText;
use crate::report::{Exit, print};

pub fn check(arguments: &Run, text: &mut JobText) -> Result<Exit> {
    let (plan, connections, settings) = Draft::parse(arguments, text)?.assemble(text)?;
    for (number, query) in (1..).zip(plan.outline()) {
        // A query may spell a control character, which must not reach the terminal as one.
        lines(number, &query)
            .iter()
            .try_for_each(|it| print(&it.replace(char::is_control, " ")))?;
    }
    print(&match settings.checkpoint.as_deref() {
        None => "no checkpoint: each run reads all input".into(),
        Some(folder) => match fit(&plan, &connections.sinks, folder, settings.start_over)? {
            Fit::StartsOver => verdict(folder, "would be started over"),
            Fit::New => verdict(folder, "would be new"),
            Fit::Resumes(batch) => verdict(folder, &format!("fits, and its next batch is {batch}")),
        },
    })?;
    Ok(Exit::Done)
}

fn verdict(checkpoint: &Path, words: &str) -> String {
    let in_use = if is_in_use(checkpoint) { "; a job is running on it" } else { "" };
    format!("checkpoint {} {words}{in_use}", checkpoint.display())
}

fn lines(number: usize, query: &Outline) -> Vec<String> {
    let Outline { sink: (sink, connector), mode, ways, columns, states, .. } = query;
    let mut lines = vec![format!("query {number}: to {sink}, using {connector} in {mode} mode")];
    for way in ways {
        lines.push(format!("  read {}", way.source.1));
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
