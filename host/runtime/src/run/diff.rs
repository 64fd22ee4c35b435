//! Runs one job with two sets of plugins on the same records, and finds where they differ.
//!
//! Nothing is written: each side has a checkpoint of its own that is thrown away, and no sink.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use typed_index_collections::TiVec;
use wasmhost_core::connector::{Original, Poll, Table, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Failures, Result, Writer};
use wasmhost_functions::expr::{Frame, Moment};
use wasmhost_sandbox::Failure;
use wasmhost_sql::plan::{Origin, Plan, QueryId, SourceId, TableId};
use wasmhost_state::{Checkpoint, Commit};

use super::Connections;
use crate::batch::feed::{Input, Work};
use crate::batch::fresh::Fresh;
use crate::batch::queries::Queries;
use crate::batch::reporting::Reporter;
use crate::dataflow::context::Context;
use crate::dataflow::operator::BatchEnd;
use crate::graph::{Finished, Graph};
use crate::output::Outputs;
use crate::plugins::Instances;
use crate::tables::Tables;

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

/// What to compare.
#[derive(Debug, Default, Clone, Copy)]
pub struct Scope {
    /// No more than this many records.
    pub limit: Option<u64>,
    /// Whether both sides call the services that they are granted. Otherwise a record that needs
    /// one is not compared.
    pub has_calls: bool,
}

/// How much was compared.
#[derive(Debug, Default)]
pub struct Comparison {
    /// The records read.
    pub records: u64,
    /// Those of them that differ in some query.
    pub differing_records: u64,
    /// Those of them that some query could not compare without calling a service.
    pub uncompared_records: u64,
    /// The groups that differ at the end.
    pub differing_groups: u64,
    /// For the old side and the new, the time spent in plugins.
    pub times: [Duration; 2],
}

/// Told of each difference. It can end the comparison with an error.
pub type Report<'a> = &'a mut dyn FnMut(Difference) -> Result<()>;

/// For each of the two sides.
const MAX_STATE_BYTES: usize = 512 << 20;

struct Side<'a> {
    plan: &'a Plan,
    names: TiVec<QueryId, String>,
    graphs: TiVec<QueryId, Graph<'a>>,
    tables: Tables<'a>,
    plugins: Instances,
    moment: Moment,
    /// It holds the transaction of the graphs' stores, which is never finished.
    _commit: Commit<'a>,
}

type Outcomes<K> = BTreeMap<K, Outcome>;

/// Compares two plans of one job on what the old one's sources have now.
pub fn diff(
    [(old_plan, old), (new_plan, new)]: [(&Plan, Connections); 2],
    Scope { limit, has_calls }: Scope,
    control: &Control,
    report: Report,
) -> Result<Comparison> {
    let watch = Watch { once: true, control: control.clone() };
    let max_records = limit.unwrap_or(u64::MAX);
    let [old_plugins, new_plugins] = [&old.plugins, &new.plugins].map(|plugins| {
        plugins.supervise(&watch);
        let instances = Instances::new(&plugins.slots());
        if has_calls { instances } else { instances.offline() }
    });
    Reporter::new(old_plan, &old.plugins, control.monitor());
    let mut fresh = Fresh::open(old_plan, old.sources, None, control, |source, _| {
        source.open(BTreeMap::new(), &watch)
    })?;
    let pool = &Pool::inline();
    let [first, second] = &mut [Checkpoint::temporary(pool)?, Checkpoint::temporary(pool)?];
    let mut sides = [
        Side::new(old_plan, old_plugins, old.tables, old.rejected, first, &watch, pool)?,
        Side::new(new_plan, new_plugins, new.tables, new.rejected, second, &watch, pool)?,
    ];
    // The two sides must agree on what time it is.
    sides[1].moment = sides[0].moment;
    let mut comparison = Comparison::default();
    while comparison.records < max_records && !control.is_stopping() {
        if let Some(work) = fresh.next()? {
            compare_records(&mut sides, &work, max_records, &mut comparison, report)?;
            continue;
        }
        let polls = fresh.poll()?;
        if polls.iter().all(|poll| *poll == Poll::Ended) {
            break;
        }
        control.sleep(Poll::shortest_wait(&polls));
    }
    fresh.warn_of_files()?;

    compare_groups(&mut sides, &mut comparison, report)?;
    Ok(Comparison {
        times: sides.map(|side| side.plugins.usage.iter().map(|it| it.time).sum()),
        ..comparison
    })
}

fn compare_records(
    sides: &mut [Side; 2],
    work: &Work,
    max_records: u64,
    comparison: &mut Comparison,
    report: Report,
) -> Result<()> {
    let plan = sides[0].plan;
    let frame = Frame::parsed(&work.chunk.decode()?)?;
    let frame =
        frame.slice(0, (frame.rows() as u64).min(max_records - comparison.records) as usize)?;
    let mut differing = BTreeSet::new();
    let mut uncompared = BTreeSet::new();
    for query in work.queries(plan) {
        let [old, new] = sides.each_mut().map(|side| side.records(query, work.source, &frame));
        let (mut old, mut new) = (old?, new?);
        uncompared.extend(remove_offline(&mut old, &mut new));
        let (numbers, outcomes): (Vec<usize>, Vec<_>) = differences(&old, &new).unzip();
        for (original, outcomes) in work.chunk.originals(&numbers).iter().zip(outcomes) {
            report(Difference { original, query: &sides[0].names[query], outcomes })?;
        }
        differing.extend(numbers);
    }
    comparison.records += frame.rows() as u64;
    comparison.differing_records += differing.len() as u64;
    comparison.uncompared_records += uncompared.len() as u64;
    Ok(())
}

fn compare_groups(
    sides: &mut [Side; 2],
    comparison: &mut Comparison,
    report: Report,
) -> Result<()> {
    for query in sides[0].plan.queries.keys() {
        let [old, new] = sides.each_mut().map(|side| side.groups(query));
        let (mut old, mut new) = (old?, new?);
        remove_offline(&mut old, &mut new);
        for ((_, keys), outcomes) in differences(&old, &new) {
            let original = &Original::stand_in("a group".into(), keys);
            report(Difference { original, query: &sides[0].names[query], outcomes })?;
            comparison.differing_groups += 1;
        }
    }
    Ok(())
}

/// Takes out of both sides what needs a service on either, and gives its keys.
fn remove_offline<K: Ord + Clone>(old: &mut Outcomes<K>, new: &mut Outcomes<K>) -> BTreeSet<K> {
    let offline = old.iter().chain(&*new).filter_map(|(key, outcome)| match outcome {
        Outcome::Rejected(reason) if reason.ends_with(Failure::OFFLINE) => Some(key.clone()),
        _ => None,
    });
    let offline = BTreeSet::from_iter(offline);
    for outcomes in [old, new] {
        outcomes.retain(|key, _| !offline.contains(key));
    }
    offline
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
    fn new(
        plan: &'a Plan,
        mut plugins: Instances,
        tables: TiVec<TableId, Table>,
        rejected: Writer,
        checkpoint: &'a mut Checkpoint,
        watch: &Watch,
        pool: &Pool,
    ) -> Result<Self> {
        let mut tables = Tables::open(plan, tables, watch, checkpoint, MAX_STATE_BYTES, pool)?;
        let mut outputs = Outputs::new(plan, TiVec::new(), None, rejected, &watch.control);
        tables.refresh(&mut plugins, checkpoint, &mut outputs, &watch.control)?;
        let layout = checkpoint.begin()?.adopt_layout(plan.layout(), &[])?.layout;
        let queries = Queries::new(plan, layout, checkpoint, pool)?;
        let commit = checkpoint.begin()?;
        let graphs = queries.dry_graphs(&commit)?;
        let (names, moment) = (queries.names, Moment::now(0));
        Ok(Self { plan, names, graphs, tables, plugins, moment, _commit: commit })
    }

    /// What one query makes of each record. One that only adds to a group has no outcome.
    fn records(
        &mut self,
        query: QueryId,
        source: SourceId,
        records: &Frame,
    ) -> Result<Outcomes<usize>> {
        self.moment.chunk += 1;
        let context = Context::new(&mut self.plugins, &self.tables.lookups);
        let mut context = Context { moment: self.moment, ..context };
        let mut outcomes = Outcomes::new();
        let output = &mut |finished: Finished, _: &mut Failures| note_rows(finished, &mut outcomes);
        let failures =
            self.graphs[query].process(Origin::Source(source), records, &mut context, output)?;
        Ok(with_failures(outcomes, failures))
    }

    /// What one query makes of each group, by its aggregate and its keys.
    fn groups(&mut self, query: QueryId) -> Result<Outcomes<(usize, String)>> {
        let context = Context::new(&mut self.plugins, &self.tables.lookups);
        let mut context = Context { moment: self.moment, ..context };
        let mut all = Outcomes::new();
        let graph = &mut self.graphs[query];
        // A sort would part the rows from their groups.
        let last = graph.bypass_arranging();
        graph.end_batch(BatchEnd::PREVIEW, &mut context, &mut |from, page, context| {
            let mut outcomes = Outcomes::new();
            let output =
                &mut |finished: Finished, _: &mut Failures| note_rows(finished, &mut outcomes);
            let describe = page.describe;
            let failures = graph.run_from(from, page, context, output)?;
            if let Some(place) = last.iter().position(|id| *id == from) {
                for (row, outcome) in with_failures(outcomes, failures) {
                    all.insert((place, describe(row).unwrap_or_default()), outcome);
                }
            }
            Ok(())
        })?;
        Ok(all)
    }
}

fn note_rows(Finished { rows, records }: Finished, outcomes: &mut Outcomes<usize>) -> Result<()> {
    let mut start = 0;
    for run in records.chunk_by(|a, b| a == b) {
        let record = run[0] as usize;
        let mut made = rows.slice(start, run.len());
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
