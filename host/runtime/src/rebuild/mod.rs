//! Computes some sinks again, from all input that their job has read.
//!
//! The `scope` of a request is some queries, and perhaps a `condition` on their rows. Their `input` goes
//! through batches aside from the job's, and their rows to a replacement that each sink gathers. The job may
//! go on meanwhile, so the input is extended until it has caught up. One commit then holds the new state,
//! the staged replacements, and what has become of the `rejections`. A crash before that changes nothing.

mod condition;
mod input;
mod rejections;
mod scope;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracing::info;
use typed_index_collections::TiSlice;
use wasmhost_core::connector::{CommitId, Condition, Part, Replacement, Sink};
use wasmhost_core::control::Control;
use wasmhost_core::{Diagnostic, Error, Result, counted};
use wasmhost_sql::plan::{Plan, SinkId};
use wasmhost_state::Contents;

use self::condition::Filtered;
use self::input::{Correction, Replays};
use self::rejections::{Reviser, Revision, Spool};
use self::scope::Scope;
use crate::batch::Batches;
use crate::batch::aside::Aside;
use crate::batch::feed::Sources;
use crate::dataflow::lookup::is_stale;
use crate::mailbox;
use crate::output::{BatchOutput, PendingSink};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Which sinks to compute again, and how much of them to replace.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    /// Their names.
    pub sinks: Vec<String>,
    /// Replace only the rows for which this SQL holds. All state is replaced in any case.
    pub condition: Option<String>,
    /// Replace no rows at all.
    pub keeps_output: bool,
    /// Do without input that is gone.
    pub allows_missing: bool,
    /// Replace rows even where the old ones must go before the new ones come.
    pub allows_gap: bool,
}

/// What a rebuild has done, or would do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// The records that were read again.
    pub records: u64,
    /// The records and rows that were rejected.
    pub rejected: u64,
    /// What each sink had that is replaced, in words.
    pub replaced: Vec<String>,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} again, to replace the state", counted(self.records, "record"))?;
        self.replaced.iter().try_for_each(|old| write!(f, " and {old}"))
    }
}

impl Request {
    /// The names of its sinks, as a checkpoint has them.
    pub fn sink_names(&self) -> Vec<String> {
        self.sinks.iter().map(|name| name.to_lowercase()).collect()
    }
}

/// A request, for a running job that must have this fingerprint.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asking {
    pub rebuild: Request,
    pub fingerprint: String,
}

/// What a running job answers. A refusal has its advice, if any.
#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Done(Outcome),
    Refused(Vec<(String, Option<String>)>),
    Failed(String),
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        match error {
            Error::Unusable(all) => {
                Self::Refused(all.into_iter().map(|it| (it.message, it.help)).collect())
            }
            other => Self::Failed(other.to_string()),
        }
    }
}

/// Has the job that is running on `checkpoint` carry out `request`, if it has this `fingerprint`. `None` if
/// there is none, or if it ends before it has answered.
pub fn hand_over(
    checkpoint: &Path,
    request: &Request,
    fingerprint: &str,
) -> Result<Option<Outcome>> {
    let asking = Asking { rebuild: request.clone(), fingerprint: fingerprint.into() };
    let refusal = |(message, help): (String, Option<String>)| {
        help.into_iter().fold(Diagnostic::new(message), Diagnostic::help)
    };
    match mailbox::hand_over(checkpoint, &asking)? {
        None => Ok(None),
        Some(Answer::Done(outcome)) => Ok(Some(outcome)),
        Some(Answer::Refused(all)) => Err(Error::Unusable(all.into_iter().map(refusal).collect())),
        Some(Answer::Failed(message)) => Err(Error::Failed(message)),
    }
}

/// Says what `request` would do with this `checkpoint`, or why it would be refused. It changes nothing.
pub(crate) fn survey(
    plan: &Plan,
    (sources, sinks): (&Sources, &mut TiSlice<SinkId, Box<dyn Sink>>),
    checkpoint: &Contents,
    request: &Request,
    control: &Control,
) -> Result<Outcome> {
    let scope = Scope::new(plan, request)?;
    let replaced = scope.survey(plan, sinks.iter_mut_enumerated())?;
    let mut input = Replays::new(plan, &scope.queries, sources, request.allows_missing)?;
    input.extend(checkpoint, control)?;
    Ok(Outcome { records: input.progress().1, rejected: 0, replaced })
}

/// Refuses a `request` that its sinks cannot serve, before the job is started for it.
pub(crate) fn check(
    plan: &Plan,
    sinks: &mut TiSlice<SinkId, Box<dyn Sink>>,
    request: &Request,
) -> Result<Vec<String>> {
    Scope::new(plan, request)?.survey(plan, sinks.iter_mut_enumerated())
}

/// One request, from its first batch to its last.
pub(crate) struct Rebuild<'a> {
    scope: Scope,
    aside: Aside<'a>,
    input: Replays<'a>,
    gathered: Gathered,
    /// As [`Outcome::replaced`].
    replaced: Vec<String>,
    last_report: Instant,
}

struct Gathered {
    replacements: BTreeMap<SinkId, Box<dyn Replacement>>,
    rejections: Spool,
}

impl BatchOutput for Gathered {
    fn write(&mut self, batch: &CommitId, sink: SinkId, part: Part) -> Result<()> {
        self.replacements.get_mut(&sink).map_or(Ok(()), |it| it.write(batch, part))
    }

    fn reject(&mut self, _: &CommitId, lines: &[u8]) -> Result<()> {
        self.rejections.add(lines)
    }
}

/// A rebuild that only needs its commit.
pub(crate) struct Ready<'a> {
    aside: Aside<'a>,
    mark: CommitId,
    staged: Vec<PendingSink>,
    revision: Revision,
    corrections: Vec<Correction>,
    outcome: Outcome,
}

impl<'a> Rebuild<'a> {
    /// `replaced` is what a [`check`] has said, if one was made.
    pub fn begin(
        batches: &mut Batches<'a>,
        sources: &Sources,
        request: &Request,
        replaced: Option<Vec<String>>,
    ) -> Result<Self> {
        let (plan, scope) = (batches.plan, Scope::new(batches.plan, request)?);
        let replaced = replaced.map_or_else(|| scope.survey(plan, batches.outputs.sinks()), Ok)?;
        let mut input = Replays::new(plan, &scope.queries, sources, request.allows_missing)?;
        input.extend(&batches.checkpoint, batches.control)?;
        let (mut aside, mut replacements) =
            (batches.aside(scope.queries.clone())?, BTreeMap::new());
        for (id, sink) in batches.outputs.sinks() {
            let Some(condition) = scope.replaced.get(&id) else { continue };
            replacements.insert(
                id,
                sink.replacement(condition.clone().map(|it| it as Arc<dyn Condition>))?,
            );
            if let Some(condition) = condition {
                aside.encoders[id] = Arc::new(Filtered(sink.encoder(), condition.clone()));
            }
        }
        let gathered = Gathered { replacements, rejections: Spool::new()? };
        Ok(Self { scope, aside, input, gathered, replaced, last_report: Instant::now() })
    }

    /// Whether it has to begin again, since its rows would be of two versions of a plugin.
    pub fn is_outdated(&self, batches: &Batches) -> bool {
        batches.has_outdated(&self.aside)
    }

    /// Runs a batch, unless it has caught up with the job. Says whether it has. The job's tables must be
    /// fresh.
    pub fn advance(&mut self, batches: &mut Batches<'a>) -> Result<bool> {
        let mut steps =
            self.scope.queries.iter().flat_map(|it| batches.plan.queries[*it].graph.steps());
        if steps.any(|step| is_stale(step, &batches.tables.lookups)) {
            return Err(
                Diagnostic::new("cannot rebuild while a table that it joins is broken").into()
            );
        }
        if self.input.has_ended() && !self.input.extend(&batches.checkpoint, batches.control)? {
            return Ok(true);
        }
        let taken = batches.first_chunks(&mut self.input)?;
        if self.is_outdated(batches) {
            return Ok(false);
        }
        let passed =
            batches.run_aside(&mut self.aside, taken, &mut self.input, &mut self.gathered)?;
        self.input.count(&passed.tally.records);
        let (records, expected) = self.input.progress();
        if self.last_report.elapsed() >= PROGRESS_INTERVAL {
            let percent = (100 * records / expected.max(1)).min(100);
            info!(records, expected, "rebuild: {percent}%, {records} of {expected} records");
            self.last_report = Instant::now();
        }
        Ok(self.input.has_ended() && !self.input.extend(&batches.checkpoint, batches.control)?)
    }

    /// Stages all of one that has caught up. The job's outputs must hold nothing back.
    pub fn stage(self, batches: &mut Batches<'a>, sources: &Sources) -> Result<Ready<'a>> {
        let Self { scope, mut aside, mut input, mut gathered, replaced, .. } = self;
        input.check_whole()?;
        // A table that is not replaced stays owed, and the job's next batch writes it.
        batches.end_aside(&mut aside, &mut input, &mut gathered, !scope.replaced.is_empty())?;
        let revision =
            Reviser { batches, sources, scope: &scope }.revise(&mut gathered.rejections)?;
        let (mark, mut staged) = (batches.mark_for(&aside)?, Vec::new());
        for (sink, replacement) in &mut gathered.replacements {
            let own = replacement.stage(&mark)?;
            staged.extend(own.map(|staged| PendingSink {
                sink: *sink,
                mark: mark.clone(),
                staged,
            }));
        }
        let outcome =
            Outcome { records: input.progress().0, rejected: revision.rejected, replaced };
        Ok(Ready { aside, mark, staged, revision, corrections: input.corrections(), outcome })
    }
}

impl Ready<'_> {
    /// Commits and publishes it. Unlike any earlier error, one of this must end the job.
    pub fn commit(self, batches: &mut Batches, sources: &mut Sources) -> Result<Outcome> {
        let Self { aside, mark, staged, mut revision, corrections, mut outcome } = self;
        let plan = batches.plan;
        outcome.rejected += batches.adopt(aside, &mark, staged, |outputs, commit| {
            corrections.iter().try_for_each(|correction| correction.store(plan, commit))?;
            revision.apply(outputs, &mark)
        })?;
        corrections.into_iter().try_for_each(|it| sources[it.source].correct(it.positions))?;
        Ok(outcome)
    }
}
