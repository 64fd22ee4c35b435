//! How formats 1 and 2 knew a query's state: by lines of English, which are never to change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use wasmhost_core::Diagnostic;

use crate::descriptor::{Column, Descriptor, Expiry, StateKind};
use crate::layout::{Differences, Layout, QueryLayout};

/// The second store of one name was `name #2`. Some numbers went to scans that no column needed.
const MAX_NAMESAKES: usize = 1000;

/// What was stored in place of a [`Layout`].
#[derive(Deserialize)]
pub struct Shape {
    sources: BTreeSet<String>,
    sinks: BTreeMap<String, String>,
    states: BTreeMap<String, BTreeSet<String>>,
}

/// Where the entries of one store were.
pub enum OldPlace {
    /// In `groups`, under this place among the query's aggregates.
    Groups(usize),
    /// In `states`, under this name.
    States(String),
    /// It begins empty.
    Nowhere,
}

impl Shape {
    /// For each query of `layout`, where each of its stores was. It fails unless the job fits.
    pub fn locate(mut self, layout: &Layout) -> Result<Vec<Vec<OldPlace>>, Diagnostic> {
        let mut differences = Differences::default();
        let mut places = Vec::new();
        for (name, query) in &layout.queries {
            let old = self.states.remove(name).unwrap_or_default();
            let (new, own) = describe(query, &old);
            differences.add(name, &old, &new);
            places.push(own);
        }
        self.states.iter().for_each(|(name, old)| differences.add(name, old, &BTreeSet::new()));
        let stored = Layout { sources: self.sources, sinks: self.sinks, ..Layout::default() };
        layout.compare_ends(&stored, &mut differences);
        differences.finish().map(|()| places)
    }
}

/// The lines that `query` would have had, as near to the `old` ones as can be, and its stores.
fn describe(query: &QueryLayout, old: &BTreeSet<String>) -> (BTreeSet<String>, Vec<OldPlace>) {
    let mut lines = BTreeSet::from_iter(query.sources.iter().map(|it| format!("from {it}")));
    lines.extend(query.watermarks.iter().map(|(column, _)| format!("watermark for {column}")));
    let mut places = Vec::new();
    let mut aggregates = 0;
    let mut taken = BTreeSet::new();
    for descriptor in query.stores.iter().map(|it| &it.descriptor) {
        let Descriptor { kind, keys, values, .. } = descriptor;
        aggregates += usize::from(matches!(kind, StateKind::Groups(_)));
        // What an aggregate keeps beside its groups is listed right after those.
        let which = match kind {
            StateKind::Groups(_) | StateKind::DistinctValues | StateKind::PluginAggregate
                if aggregates > 1 =>
            {
                format!(" in aggregate {aggregates}")
            }
            _ => String::new(),
        };
        let key_types = listed(keys, |it| it.data_type.clone());
        let call = values.first();
        let (call, call_type) = call.map_or(("", ""), |it| (&it.fingerprint, &it.data_type));
        let name = match *kind {
            StateKind::Groups(expiry) => {
                let keys = keys.iter().map(|key| format!("key {}", typed(key)));
                let totals = values.iter().map(|total| format!("total {}", typed(total)));
                let closing =
                    expiry.map(|it| format!("closed {} µs after key {}", it.after, it.column + 1));
                lines.extend(keys.chain(totals).chain(closing).map(|line| line + &which));
                places.push(OldPlace::Groups(aggregates - 1));
                continue;
            }
            StateKind::DistinctValues => format!("{call} as ({call_type})"),
            StateKind::PluginAggregate => call.into(),
            StateKind::PluginScan => format!("{call} by ({key_types})"),
            StateKind::DistinctRows { expires } => format!(
                "distinct {} as ({key_types}) {}",
                listed(keys, |it| it.fingerprint.clone()),
                if expires { "within the watermark" } else { "for good" }
            ),
            StateKind::JoinRows { expiry: Expiry { column, after }, is_outer } => format!(
                "rows of ({}) by ({}), held {after} µs past column {}, {}",
                listed(values, typed),
                listed(keys, typed),
                column + 1,
                if is_outer { "Left" } else { "Inner" }
            ),
            StateKind::WrittenKeys => {
                places.push(OldPlace::Nowhere);
                continue;
            }
            // Those formats had none such, so the job does not fit.
            _ => descriptor.lines().concat(),
        };
        let line = |name: &str| match kind {
            StateKind::PluginAggregate | StateKind::PluginScan => {
                format!("state of {name} as {call_type}{which}")
            }
            _ => format!("{name}{which}"),
        };
        let numbered = (2..MAX_NAMESAKES).map(|number| format!("{name} #{number}"));
        let mut free = [name.clone()].into_iter().chain(numbered).filter(|it| !taken.contains(it));
        let known = free.clone().find(|it| old.contains(&line(it)));
        let name = known.or_else(|| free.next()).unwrap_or_default();
        lines.insert(line(&name));
        taken.insert(name.clone());
        places.push(OldPlace::States(name));
    }
    (lines, places)
}

fn typed(column: &Column) -> String {
    format!("{} as {}", column.fingerprint, column.data_type)
}

fn listed(columns: &[Column], text: impl Fn(&Column) -> String) -> String {
    Vec::from_iter(columns.iter().map(text)).join(", ")
}
