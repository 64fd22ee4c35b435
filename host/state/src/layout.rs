//! The parts of a job that its checkpoint depends on, and that must not change under it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wasmhost_core::Diagnostic;

use crate::lineage::QueryText;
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
    /// All queries, in the order of the job. The checkpoint has them as its lineage.
    #[serde(skip)]
    pub texts: Vec<QueryText>,
}

/// A layout with the place of each store in a checkpoint, and how its queries differ from that one's.
pub struct Placed {
    /// What the checkpoint is to adopt.
    pub layout: Layout,
    /// The sinks of new queries that have missed some input.
    pub added: BTreeSet<String>,
    /// The names of the states whose queries are gone.
    pub dropped: Vec<String>,
    /// The old and the new name of each state that has another, as when its sink gains a query.
    pub(crate) renamed: Vec<(String, String)>,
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
pub(crate) struct Differences {
    lines: Vec<String>,
    /// The sinks that they concern.
    sinks: BTreeSet<String>,
    has_shared_sink: bool,
    has_renamed_source: bool,
}

impl Differences {
    pub fn add(&mut self, query: &str, old: &BTreeSet<String>, new: &BTreeSet<String>) {
        self.lines.extend(old.difference(new).map(|line| format!("- {query}: {line}")));
        self.lines.extend(new.difference(old).map(|line| format!("+ {query}: {line}")));
        self.sinks.extend((old != new).then(|| sink_of(query).into()));
        self.has_shared_sink |= old != new && sink_of(query) != query;
    }

    pub fn finish(self) -> Result<(), Diagnostic> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut lines = self.lines.join("\n  ");
        if self.has_shared_sink {
            lines += "\n  queries that share a sink are known by their text and their parameters";
        }
        let help = match self.has_renamed_source {
            true => {
                "give the source its old name; or if the new one is another, drop the old one in \
                     one restart and add the new one in the next"
                    .into()
            }
            false => format!("undo the change, or {}", advise_rebuild(&self.sinks)),
        };
        Err(Diagnostic::new(format!("the job no longer fits its checkpoint:\n  {lines}"))
            .help(help))
    }
}

/// Says how to compute these sinks again.
pub fn advise_rebuild(sinks: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let flag = |sink: &str| match sink.chars().all(|c| c.is_alphanumeric() || c == '_') {
        true => format!(" --sink {sink}"),
        false => format!(" --sink '{}'", sink.replace('\'', r"'\''")),
    };
    let flags = String::from_iter(sinks.into_iter().map(|sink| flag(sink.as_ref())));
    format!("compute it again from the input with `wasmhost rebuild JOB{flags}`")
}

/// The sink of the state that has this name.
pub(crate) fn sink_of(state: &str) -> &str {
    let is_hash = |hash: &str| hash.trim_end_matches('\'').len() == 8;
    state.rsplit_once('#').filter(|(_, hash)| is_hash(hash)).map_or(state, |(sink, _)| sink)
}

impl Layout {
    /// With a place for each store, in a checkpoint that has none.
    pub(crate) fn numbered(mut self) -> Self {
        let stores = self.queries.values_mut().flat_map(|query| &mut query.stores);
        stores.zip(1..).for_each(|(store, id)| store.id = id);
        self
    }

    /// The same, but with the queries of these `sinks` as they are `stored`, until a rebuild has ended.
    pub(crate) fn keeping(mut self, sinks: &[String], stored: &Self) -> Self {
        let is_kept = |name: &str| sinks.iter().any(|sink| sink == name);
        self.queries.retain(|name, _| !is_kept(sink_of(name)));
        let queries = stored.queries.iter().filter(|(name, _)| is_kept(sink_of(name)));
        self.queries.extend(queries.map(|(name, query)| (name.clone(), query.clone())));
        self.sinks.retain(|name, _| !is_kept(name));
        let modes = stored.sinks.iter().filter(|(name, _)| is_kept(name));
        self.sinks.extend(modes.map(|(name, mode)| (name.clone(), mode.clone())));
        self.texts.retain(|text| !is_kept(&text.sink));
        // A source that only those read may be a renamed one, since they begin again.
        let is_read = |source: &String| self.texts.iter().any(|it| it.sources.contains(source));
        self.sources.retain(|source| stored.sources.contains(source) || is_read(source));
        self
    }

    /// With the place that each store has in a checkpoint of the `stored` layout, if it fits that. The
    /// last run had queries of these sinks and hashes.
    pub(crate) fn placed_in(
        self,
        mut stored: Self,
        last_run: &[(String, String)],
    ) -> Result<Placed, Diagnostic> {
        let free = stored.ids().max().unwrap_or(0) + 1;
        let (mut placed, new_states) = self.follow_queries(&mut stored, last_run);
        let Placed { layout, .. } = &mut placed;
        let mut differences = Differences::default();
        let none = QueryLayout::default();
        let names = stored.queries.keys().chain(layout.queries.keys()).cloned();
        for name in BTreeSet::from_iter(names.filter(|name| !new_states.contains(name))) {
            let old = stored.queries.get(&name).unwrap_or(&none);
            let mut absent = none.clone();
            let new = layout.queries.get_mut(&name).unwrap_or(&mut absent);
            differences.add(&name, &old.inputs(), &new.inputs());
            let [gone, added] = place_stores(&old.stores, &mut new.stores);
            differences.add(&name, &gone, &added);
        }
        let stores = layout.queries.values_mut().flat_map(|query| &mut query.stores);
        stores.filter(|store| store.id == 0).zip(free..).for_each(|(store, id)| store.id = id);
        layout.compare_ends(&stored, &mut differences);
        differences.finish().map(|()| placed)
    }

    /// Finds the queries that were added or dropped, and gives the names of the added ones' states. A sink
    /// that has both gained and lost a text may have had a query edited, so its states must match.
    fn follow_queries(
        self,
        stored: &mut Self,
        last_run: &[(String, String)],
    ) -> (Placed, Vec<String>) {
        let (mut added, mut dropped) = (BTreeSet::new(), Vec::new());
        let (mut renamed, mut new_states) = (Vec::new(), Vec::new());
        let sinks =
            last_run.iter().map(|(sink, _)| sink).chain(self.texts.iter().map(|it| &it.sink));
        for sink in BTreeSet::from_iter(sinks) {
            let mut gone = Vec::from_iter(last_run.iter().filter(|(of, _)| of == sink));
            let texts = self.texts.iter().filter(|it| it.sink == *sink);
            let (staying, new): (Vec<_>, Vec<_>) = texts.partition(|text| {
                gone.extract_if(.., |(_, hash)| *hash == text.hash).next().is_some()
            });
            if gone.is_empty() == new.is_empty() {
                continue;
            }
            for (text, name) in staying.iter().filter_map(|it| Some((it, it.state.as_ref()?))) {
                let old = if name == sink { format!("{sink}#{}", text.hash) } else { sink.clone() };
                if !stored.queries.contains_key(name)
                    && let Some(query) = stored.queries.remove(&old)
                {
                    stored.queries.insert(name.clone(), query);
                    renamed.push((old, name.clone()));
                }
            }
            let is_dropped = |name: &String, _: &mut _| {
                !gone.is_empty() && sink_of(name) == sink && !self.queries.contains_key(name)
            };
            dropped.extend(stored.queries.extract_if(.., is_dropped).map(|it| it.0));
            let states = new.iter().filter_map(|text| text.state.clone());
            new_states.extend(states.filter(|name| !stored.queries.contains_key(name)));
            if new.iter().any(|text| !text.sources.is_disjoint(&stored.sources)) {
                added.insert(sink.clone());
            }
        }
        (Placed { layout: self, added, dropped, renamed }, new_states)
    }

    /// The places of its stores.
    pub(crate) fn ids(&self) -> impl Iterator<Item = i64> {
        self.queries.values().flat_map(|query| &query.stores).map(|store| store.id)
    }

    /// Notes the sources and sinks that have changed since `stored`.
    pub(crate) fn compare_ends(&self, stored: &Self, differences: &mut Differences) {
        let Differences { lines, sinks, has_renamed_source, .. } = differences;
        for (sink, new) in &self.sinks {
            if let Some(old) = stored.sinks.get(sink).filter(|old| *old != new) {
                lines.extend([format!("- {sink}: {old}"), format!("+ {sink}: {new}")]);
                sinks.insert(sink.clone());
            }
        }
        // A source under a new name would be read again from its beginning.
        let gone = stored.sources.difference(&self.sources);
        for (gone, new) in gone.zip(self.sources.difference(&stored.sources)) {
            lines.extend([format!("- source {gone}"), format!("+ source {new}")]);
            *has_renamed_source = true;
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
