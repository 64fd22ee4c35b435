//! The parts of a job that give its checkpoint a fingerprint, and so must not change under it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wasmhost_core::Diagnostic;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    pub sources: BTreeSet<String>,
    /// The connector and the output mode of each declared sink.
    pub sinks: BTreeMap<String, String>,
    /// For each query that keeps anything, one line for each source, key, total and state.
    pub states: BTreeMap<String, BTreeSet<String>>,
}

impl Shape {
    /// Refuses a job of this shape on a checkpoint that was `stored` by another.
    pub fn check_against(&self, stored: &Self) -> Result<(), Diagnostic> {
        let (mut lines, none) = (Vec::new(), BTreeSet::new());
        let queries: BTreeSet<_> = stored.states.keys().chain(self.states.keys()).collect();
        for query in queries {
            let [old, new] = [stored, self].map(|shape| shape.states.get(query).unwrap_or(&none));
            lines.extend(old.difference(new).map(|line| format!("- {query}: {line}")));
            lines.extend(new.difference(old).map(|line| format!("+ {query}: {line}")));
        }
        for (sink, new) in &self.sinks {
            if let Some(old) = stored.sinks.get(sink).filter(|old| *old != new) {
                lines.extend([format!("- {sink}: {old}"), format!("+ {sink}: {new}")]);
            }
        }
        // A source under a new name would be read again from its beginning.
        let (gone, new) =
            (stored.sources.difference(&self.sources), self.sources.difference(&stored.sources));
        for (gone, new) in gone.zip(new) {
            lines.extend([format!("- source {gone}"), format!("+ source {new}")]);
        }
        if lines.is_empty() {
            return Ok(());
        }
        Err(Diagnostic::new(format!(
            "the job no longer fits its checkpoint:\n  {}",
            lines.join("\n  ")
        ))
        .help(
            "undo the change, or pass --start-over to forget the checkpoint and \
                 read all input again",
        ))
    }
}
