//! `wasmhost check`: all that a start would refuse, and otherwise the plan.

use std::path::Path;

use wasmhost_core::Result;
use wasmhost_runtime::run::{Fit, fit};
use wasmhost_sql::Outline;
use wasmhost_sql::plan::Plan;
use wasmhost_state::is_in_use;

use crate::arguments::{Listening, Run};
use crate::assembly::Draft;
use crate::job_text::JobText;
use crate::master;
use crate::report::{Exit, print};

pub fn check(arguments: &Run, listening: &Listening, text: &mut JobText) -> Result<Exit> {
    if arguments.master.is_some() {
        show(&master::prepare(arguments, listening, text)?.0)?;
        print("nothing in it is refused for Spark; its checkpoint is checked when it starts")?;
        return Ok(Exit::Done);
    }
    let (plan, connections, settings) = Draft::parse(arguments, text)?.assemble(text)?;
    show(&plan)?;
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

fn show(plan: &Plan) -> Result<()> {
    let mut lines = (1..).zip(plan.outline()).flat_map(|(number, query)| lines(number, &query));
    // A query may spell a control character, which must not reach the terminal as one.
    lines.try_for_each(|line| print(&line.replace(char::is_control, " ")))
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
