//! The input of a rebuild: what the job has read of some sources, once more.

use std::collections::BTreeMap;

use tracing::warn;
use typed_index_collections::TiSlice;
use wasmhost_core::connector::{Peek, Replay, Split, Taken, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_sql::plan::{Plan, QueryId, SourceId};
use wasmhost_state::{Commit, Contents};

use crate::batch::feed::{Input, Outlook, Sources, Takers, Work};
use crate::batch::turns::Turns;
use crate::dataflow::watermark::ObservedTime;

/// So many of the things that are gone are named.
const MAX_NAMED: usize = 10;

pub struct Replays<'a> {
    plan: &'a Plan,
    queries: Vec<QueryId>,
    sources: BTreeMap<SourceId, Replayed>,
    turns: Turns<'a>,
    allows_missing: bool,
}

struct Replayed {
    replay: Box<dyn Replay>,
    /// Where it stops, and how many records the job had read by then.
    positions: BTreeMap<String, String>,
    expected: u64,
    records: u64,
}

/// What a source is taken to have read, from the commit of a rebuild on.
pub struct Correction {
    pub source: SourceId,
    pub positions: BTreeMap<String, String>,
    records: u64,
}

impl Correction {
    pub fn store(&self, plan: &Plan, commit: &Commit) -> Result<()> {
        let name = plan.sources[self.source].key();
        self.positions
            .iter()
            .try_for_each(|(key, at)| commit.set_position(&name, key, Some(at)))?;
        commit.set_records(&name, self.records)
    }
}

impl<'a> Replays<'a> {
    pub fn new(
        plan: &'a Plan,
        queries: &[QueryId],
        sources: &Sources,
        allows_missing: bool,
    ) -> Result<Self> {
        let is_read = |id: &SourceId| queries.iter().any(|query| plan.queries[*query].reads(*id));
        let replayed = sources.keys().filter(is_read).map(|id| {
            let once =
                || Diagnostic::new(format!("source `{}` can be read only once", plan.sources[id]));
            let replay = sources[id].replay().ok_or_else(once)?;
            Ok((id, Replayed { replay, positions: BTreeMap::new(), expected: 0, records: 0 }))
        });
        let (sources, turns) = (replayed.collect::<Result<_>>()?, Turns::new(plan, Vec::new()));
        Ok(Self { plan, queries: queries.into(), sources, turns, allows_missing })
    }

    /// Has them go on to where the `checkpoint` stands. Says whether that is further than before.
    pub fn extend(&mut self, checkpoint: &Contents, control: &Control) -> Result<bool> {
        let (watch, mut ready) = (Watch { once: true, control: control.clone() }, Vec::new());
        let mut missing = Vec::new();
        for (id, source) in &mut self.sources {
            let name = &self.plan.sources[*id];
            let (positions, expected) =
                (checkpoint.positions(&name.key())?, checkpoint.records(&name.key())?);
            // A source that forgets what it has cleaned up may be left with the same positions.
            if (&positions, expected) != (&source.positions, source.expected) {
                let gone = source.replay.extend(positions.clone(), &watch)?;
                missing.extend(gone.iter().map(|gone| format!("source `{name}`: {gone}")));
                (source.positions, source.expected) = (positions, expected);
                ready.push(*id);
            }
        }
        self.turns = Turns::new(self.plan, ready);
        self.admit(missing).map(|()| !self.has_ended())
    }

    pub fn has_ended(&self) -> bool {
        self.turns.ready.is_empty()
    }

    /// Notes how many `records` each source has given in a batch.
    pub fn count(&mut self, records: &TiSlice<SourceId, u64>) {
        self.sources.iter_mut().for_each(|(id, source)| source.records += records[*id]);
    }

    /// How many records they have given, and how many they are to give.
    pub fn progress(&self) -> (u64, u64) {
        let all = self.sources.values();
        (all.clone().map(|it| it.records).sum(), all.map(|it| it.expected).sum())
    }

    /// A source cannot name all that it has lost, as to compaction, but too few records show that.
    pub fn check_whole(&self) -> Result<()> {
        let short = self.sources.iter().filter(|(_, it)| it.records < it.expected);
        let missing = short.map(|(id, Replayed { expected, records, .. })| {
            let (name, lost) = (&self.plan.sources[*id], expected - records);
            format!("source `{name}`: {lost} of the {expected} records that the job has read")
        });
        self.admit(missing.collect())
    }

    /// Those of the sources that no other query reads, so that the whole job has the corrected records.
    pub fn corrections(&self) -> Vec<Correction> {
        let others = self.plan.queries.keys().filter(|query| !self.queries.contains(query));
        let is_shared = |id| others.clone().any(|query| self.plan.queries[query].reads(id));
        let all = self.sources.iter().map(|(&source, Replayed { replay, records, .. })| {
            Correction { source, positions: replay.corrections(), records: *records }
        });
        all.filter(|it| !it.positions.is_empty() && !is_shared(it.source)).collect()
    }

    fn admit(&self, mut missing: Vec<String>) -> Result<()> {
        if let more @ 1.. = missing.len().saturating_sub(MAX_NAMED) {
            missing.splice(MAX_NAMED.., [format!("and {more} more")]);
        }
        if self.allows_missing || missing.is_empty() {
            missing.iter().for_each(|gone| warn!("the rebuild goes on without {gone}"));
            return Ok(());
        }
        let problem = format!("cannot rebuild, since input is gone:\n  {}", missing.join("\n  "));
        let help = "put it back, or pass --allow-missing to do without it, which loses its rows";
        Err(Diagnostic::new(problem).help(help).into())
    }
}

impl Input for Replays<'_> {
    fn next(&mut self) -> Result<Option<Work>> {
        while let Some(source) = self.turns.take() {
            let taken = self.sources.get_mut(&source).map(|it| it.replay.next_chunk());
            if let Some(Taken { chunk, splits }) = taken.transpose()?.flatten() {
                self.turns.ready.push(source);
                return Ok(Some(Work {
                    source,
                    takers: Takers::These(self.queries.clone()),
                    chunk,
                    splits,
                }));
            }
        }
        Ok(None)
    }

    fn note_times(&mut self, source: SourceId, times: &[ObservedTime]) {
        if let Some(Replayed { replay, .. }) = self.sources.get_mut(&source) {
            times.iter().for_each(|it| replay.note_time(it.split, it.newest));
        }
        self.turns.note_times(source, times);
    }

    fn outlook(&self, source: SourceId) -> Option<Outlook> {
        let behind = self.sources.get(&source)?.replay.behind();
        Some(Outlook { behind, partitions: Vec::new(), idle_for: None })
    }

    fn peek(&self, source: SourceId, wanted: &dyn Fn(Split) -> bool, visit: Peek) -> Result<()> {
        self.sources.get(&source).map_or(Ok(()), |it| it.replay.peek(wanted, visit))
    }
}
