//! The parts of a job that its checkpoint depends on, and that must not change under it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wasmhost_core::Diagnostic;

use crate::{Descriptor, StateKind};

/// What a job reads, writes and keeps.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Layout {
    /// The sources that any query reads.
    pub sources: BTreeSet<String>,
    /// The connector and the output mode of each declared sink.
    pub sinks: BTreeMap<String, String>,
    /// Each query that keeps state, by the name of that.
    pub queries: BTreeMap<String, QueryLayout>,
}

/// What one query keeps.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct QueryLayout {
    /// The sources that it reads.
    pub sources: BTreeSet<String>,
    /// Each column whose watermark it uses, with each source that feeds that.
    pub watermarks: BTreeSet<(String, String)>,
    /// In the order of its operators.
    pub stores: Vec<StoreLayout>,
}

/// One store of a query.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoreLayout {
    /// What it holds.
    pub descriptor: Descriptor,
    /// A hash of the SELECT that keeps it. It counts only among stores with equal descriptors, as
    /// those of a UNION can be, so that any other SELECT may be edited.
    branch: String,
    pub(crate) id: i64,
}

impl StoreLayout {
    /// One that has no place in a checkpoint yet.
    pub fn new(descriptor: Descriptor, branch: String) -> Self {
        Self { descriptor, branch, id: 0 }
    }
}

/// What a checkpoint has and a job lacks, and the other way round, in words.
#[derive(Default)]
pub(crate) struct Differences(Vec<String>);

impl Differences {
    pub fn add(&mut self, query: &str, old: &BTreeSet<String>, new: &BTreeSet<String>) {
        self.0.extend(old.difference(new).map(|line| format!("- {query}: {line}")));
        self.0.extend(new.difference(old).map(|line| format!("+ {query}: {line}")));
    }

    pub fn finish(self) -> Result<(), Diagnostic> {
        if self.0.is_empty() {
            return Ok(());
        }
        let message = format!("the job no longer fits its checkpoint:\n  {}", self.0.join("\n  "));
        Err(Diagnostic::new(message).help(
            "undo the change, or pass --start-over to forget the checkpoint and read all input again",
        ))
    }
}

impl Layout {
    /// With a place for each store, in a checkpoint that has none.
    pub(crate) fn numbered(mut self) -> Self {
        let stores = self.queries.values_mut().flat_map(|query| &mut query.stores);
        stores.zip(1..).for_each(|(store, id)| store.id = id);
        self
    }

    /// With the place that each store has in a checkpoint of the `stored` layout, if it fits that.
    pub(crate) fn placed_in(mut self, stored: &Self) -> Result<Self, Diagnostic> {
        let mut differences = Differences::default();
        let none = QueryLayout::default();
        let names = stored.queries.keys().chain(self.queries.keys()).cloned();
        for name in BTreeSet::from_iter(names) {
            let old = stored.queries.get(&name).unwrap_or(&none);
            let mut absent = none.clone();
            let new = self.queries.get_mut(&name).unwrap_or(&mut absent);
            differences.add(&name, &old.inputs(), &new.inputs());
            let [gone, added] = place_stores(&old.stores, &mut new.stores);
            differences.add(&name, &gone, &added);
        }
        let free = stored.ids().max().unwrap_or(0) + 1;
        let stores = self.queries.values_mut().flat_map(|query| &mut query.stores);
        stores.filter(|store| store.id == 0).zip(free..).for_each(|(store, id)| store.id = id);
        self.compare_ends(stored, &mut differences);
        differences.finish().map(|()| self)
    }

    /// The places of its stores.
    pub(crate) fn ids(&self) -> impl Iterator<Item = i64> {
        self.queries.values().flat_map(|query| &query.stores).map(|store| store.id)
    }

    /// Notes the sources and sinks that have changed since `stored`.
    pub(crate) fn compare_ends(&self, stored: &Self, Differences(lines): &mut Differences) {
        for (sink, new) in &self.sinks {
            if let Some(old) = stored.sinks.get(sink).filter(|old| *old != new) {
                lines.extend([format!("- {sink}: {old}"), format!("+ {sink}: {new}")]);
            }
        }
        // A source under a new name would be read again from its beginning.
        let gone = stored.sources.difference(&self.sources);
        for (gone, new) in gone.zip(self.sources.difference(&stored.sources)) {
            lines.extend([format!("- source {gone}"), format!("+ source {new}")]);
        }
    }
}

impl QueryLayout {
    fn inputs(&self) -> BTreeSet<String> {
        let sources = self.sources.iter().map(|source| format!("from {source}"));
        let watermark = |(column, source): &(_, _)| format!("watermark for {column} from {source}");
        sources.chain(self.watermarks.iter().map(watermark)).collect()
    }
}

/// Gives each of `new` the place of its counterpart among `old`. Says in words which of the old ones
/// are left, and which of the new.
fn place_stores(old: &[StoreLayout], new: &mut [StoreLayout]) -> [BTreeSet<String>; 2] {
    let (mut old, mut new) = (Vec::from_iter(old), Vec::from_iter(new));
    new.retain_mut(|new| {
        let is_same =
            |it: &&StoreLayout| it.descriptor == new.descriptor && it.branch == new.branch;
        let same = old.iter().position(is_same).map(|at| new.id = old.remove(at).id);
        same.is_none()
    });
    // One whose SELECT was edited is known by elimination.
    let descriptors = Vec::from_iter(new.iter().map(|it| it.descriptor.clone()));
    new.retain_mut(|new| {
        let twins =
            Vec::from_iter((0..old.len()).filter(|at| old[*at].descriptor == new.descriptor));
        let is_alone = descriptors.iter().filter(|it| **it == new.descriptor).count() == 1;
        if twins.len() != 1 || !is_alone {
            return true;
        }
        new.id = old.remove(twins[0]).id;
        false
    });

    let mut new = Vec::from_iter(new.into_iter().map(|it| &*it));
    // HAVING may be added or removed, but the keys that a sink has been given cannot become others.
    let is_written = |it: &&StoreLayout| it.descriptor.kind == StateKind::WrittenKeys;
    if !(old.iter().any(is_written) && new.iter().any(is_written)) {
        old.retain(|it| !is_written(it));
        new.retain(|it| !is_written(it));
    }
    let lines = |stores: &[&StoreLayout]| {
        BTreeSet::from_iter(stores.iter().flat_map(|it| it.descriptor.lines()))
    };
    if lines(&old) != lines(&new) {
        return [lines(&old), lines(&new)];
    }
    [(old, "as it was"), (new, "as it is")].map(|(stores, when)| {
        let line = |it: &&StoreLayout| {
            format!("{}, in SELECT {} {when}", it.descriptor.lines().join(", "), it.branch)
        };
        stores.iter().map(line).collect()
    })
}
