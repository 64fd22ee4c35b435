//! Runs one job with two sets of plugins on the same records, and finds where they differ.
//!
//! Nothing is written: each side has a checkpoint of its own that is thrown away, and no sink.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use wasmhost_core::connector::{Original, Poll, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::{Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_state::Checkpoint;

use super::Connections;
use super::buffers::Buffers;
use super::feed::{Feed, Fresh, Rows, Work};
use super::outputs::Outputs;
use super::states::BatchStates;
use super::tables::Tables;
use super::totals::describe;
use super::turnstile::Turnstile;
use super::worker::Worker;
use crate::operators::pipeline::{Finished, Operation};
use crate::plan::Plan;
use crate::plugins::Plugins;

/// What a query made of one record, or of one group.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// These rows.
    Rows(RecordBatch),
    /// Nothing, for this reason.
    Rejected(String),
}

/// A record or a group that the two sides do not agree on.
#[derive(Debug)]
pub struct Difference<'a> {
    /// The record, or the group's keys.
    pub original: &'a Original,
    /// The query in which they differ.
    pub query: &'a str,
    /// The old side's and the new side's. `None` is no rows.
    pub outcomes: [Option<&'a Outcome>; 2],
}

/// How much was compared.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The records read.
    pub records: u64,
    /// Those of them that differ in some query.
    pub differing_records: u64,
    /// The groups that differ at the end.
    pub differing_groups: u64,
    /// For the old side and the new, the time spent in plugins.
    pub times: [Duration; 2],
}

/// Told of each difference. It can end the comparison with an error.
pub type Report<'a> = &'a mut dyn FnMut(Difference) -> Result<()>;

struct Side<'a> {
    plan: &'a Plan,
    names: Vec<String>,
    checkpoint: Checkpoint,
    buffers: Buffers,
    tables: Tables<'a>,
    worker: Worker,
}

type Outcomes<K> = BTreeMap<K, Outcome>;

/// Compares two plans of one job on what the old one's sources have now, up to `most` records.
pub fn diff(
    [(old_plan, old), (new_plan, new)]: [(&Plan, Connections); 2],
    most: u64,
    control: &Control,
    report: Report,
) -> Result<Comparison> {
    let watch = Watch { once: true, control: control.clone() };
    super::reporting::introduce(old_plan, &old.plugins, control.monitor());
    let mut fresh = Fresh::open(old_plan, old.sources, None, control, |source, _| {
        source.open(BTreeMap::new(), &watch)
    })?;
    let mut sides = [
        Side::new(old_plan, &old.plugins, old.tables, &watch)?,
        Side::new(new_plan, &new.plugins, new.tables, &watch)?,
    ];
    // The two sides must agree on what time it is.
    sides[1].worker.moment = sides[0].worker.moment;
    let mut comparison = Comparison::default();
    while comparison.records < most && !control.is_stopping() {
        if let Some(work) = fresh.next()? {
            compare_records(&mut sides, &work, most, &mut comparison, report)?;
            continue;
        }
        let polls = fresh.poll()?;
        if polls.iter().all(|poll| *poll == Poll::Ended) {
            break;
        }
        control.sleep(Poll::shortest_wait(&polls));
    }
    fresh.warn_of_files()?;

    for index in 0..old_plan.queries.len() {
        let [old, new] = sides.each_mut().map(|side| side.groups(index));
        for ((_, keys), outcomes) in differences(&old?, &new?) {
            let original = &Original::stand_in("a group".into(), keys);
            report(Difference { original, query: &sides[0].names[index], outcomes })?;
            comparison.differing_groups += 1;
        }
    }
    Ok(Comparison {
        times: sides.map(|side| side.worker.plugins.usage.iter().map(|it| it.time).sum()),
        ..comparison
    })
}

fn compare_records(
    sides: &mut [Side; 2],
    work: &Work,
    most: u64,
    comparison: &mut Comparison,
    report: Report,
) -> Result<()> {
    let (plan, frame) = (sides[0].plan, Frame::parsed(&work.chunk.decode()?)?);
    let frame = frame.slice(0, (frame.rows() as u64).min(most - comparison.records) as usize)?;
    let mut differing = BTreeSet::new();
    for query in work.queries(plan) {
        let [old, new] = sides.each_mut().map(|side| side.records(query, work.rows(&frame)));
        let (old, new) = (old?, new?);
        let (numbers, outcomes): (Vec<usize>, Vec<_>) = differences(&old, &new).unzip();
        for (original, outcomes) in work.chunk.originals(&numbers).iter().zip(outcomes) {
            report(Difference { original, query: &sides[0].names[query], outcomes })?;
        }
        differing.extend(numbers);
    }
    comparison.records += frame.rows() as u64;
    comparison.differing_records += differing.len() as u64;
    Ok(())
}

fn differences<'a, K: Ord + Clone>(
    old: &'a Outcomes<K>,
    new: &'a Outcomes<K>,
) -> impl Iterator<Item = (K, [Option<&'a Outcome>; 2])> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let pairs = keys.into_iter().map(|key| (key.clone(), [old.get(key), new.get(key)]));
    pairs.filter(|(_, [old, new])| old != new)
}

impl<'a> Side<'a> {
    fn new(plan: &'a Plan, plugins: &Plugins, tables: Vec<Table>, watch: &Watch) -> Result<Self> {
        let (mut checkpoint, mut worker) =
            (Checkpoint::temporary()?, Worker::new(plan, &plugins.slots()));
        let mut tables = Tables::open(plan, tables, watch, &checkpoint)?;
        let mut outputs = Outputs::new(plan, Vec::new(), None, &watch.control);
        tables.refresh(&mut worker.plugins, &mut checkpoint, &mut outputs, &watch.control)?;
        Ok(Self {
            plan,
            names: super::name_queries(plan, &mut checkpoint)?,
            checkpoint,
            buffers: Buffers::new(),
            tables,
            worker,
        })
    }

    /// What one query makes of each record. One that only adds to a group has no outcome.
    fn records(&mut self, query: usize, records: Rows) -> Result<Outcomes<usize>> {
        let (mut outcomes, mut states) =
            (Outcomes::new(), BatchStates::new(&mut self.checkpoint, &mut self.buffers));
        let (failures, _) = self.worker.run_query(
            self.plan,
            query,
            records,
            &self.tables.lookups,
            &Turnstile::new(&mut states).ticket(0),
            &mut |finished, _| note_rows(finished, &mut outcomes),
        )?;
        let changed = states.changed;
        let commit = self.checkpoint.begin()?;
        commit.save_states(changed)?;
        commit.finish()?;
        Ok(with_failures(outcomes, failures))
    }

    /// What one query makes of each group, by the place of its aggregate and by its keys.
    fn groups(&mut self, query: usize) -> Result<Outcomes<(usize, String)>> {
        let (mut all, commit) = (Outcomes::new(), self.checkpoint.begin()?);
        self.worker.preview_groups(
            self.plan,
            query,
            &commit,
            &self.tables.lookups,
            &mut |place, rows, context| {
                let grouping = &self.plan.queries[query].groupings[place];
                // A sort would part the rows from their groups.
                let (mut unsorted, mut outcomes) = (grouping.pipeline.clone(), Outcomes::new());
                unsorted.steps.retain(|step| !matches!(step.operation, Operation::Sort(_)));
                let failures =
                    unsorted.run(&Frame::new(rows), context, &mut |finished, _, _| {
                        note_rows(finished, &mut outcomes)
                    })?;
                for (row, outcome) in with_failures(outcomes, failures) {
                    all.insert((place, describe(grouping, rows, row)), outcome);
                }
                Ok(())
            },
        )?;
        Ok(all)
    }
}

fn note_rows(Finished { rows, records }: Finished, outcomes: &mut Outcomes<usize>) -> Result<()> {
    let mut start = 0;
    for run in records.chunk_by(|a, b| a == b) {
        let (record, mut made) = (run[0] as usize, rows.slice(start, run.len()));
        if let Some(Outcome::Rows(earlier)) = outcomes.get(&record) {
            made = concat_batches(&made.schema(), [earlier, &made])?;
        }
        outcomes.insert(record, Outcome::Rows(made));
        start += run.len();
    }
    Ok(())
}

fn with_failures(mut outcomes: Outcomes<usize>, failures: Failures) -> Outcomes<usize> {
    let failures = failures.into_sorted().into_iter();
    outcomes.extend(failures.map(|(record, reason)| (record, Outcome::Rejected(reason))));
    outcomes
}
