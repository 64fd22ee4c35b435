//! Keeps the consumer's assignment in step with the cluster.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use tracing::{info, warn};
use wasmhost_core::{Error, Result};

use super::{Reader, failed};
use crate::kafka::client::hear_reports;
use crate::kafka::source::mirror;
use crate::kafka::source::positions::Partition;
use crate::kafka::source::settling::{Settled, Settling};
use crate::kafka::source::splits::{Assigned, Assignment, describe};
use crate::kafka::source::survey::{self, Found};

/// How often to look for new topics and partitions, and to see that the cluster is still there.
pub const SURVEY_INTERVAL: Duration = Duration::from_secs(5);

/// A topic cannot be deleted, created, filled and fetched from in less.
const ID_INTERVAL: Duration = Duration::from_millis(200);

impl Reader {
    /// Has the consumer drop what it holds, and go on from the positions once they are settled.
    /// With `--once`, only the partitions are read that were there when it `is_first` called.
    pub(super) fn assign(&mut self, found: &Found, is_first: bool) -> Result<()> {
        // A pause would outlast the assignment.
        let paused = std::mem::take(&mut self.pacing).into_paused();
        self.steer(&paused, BaseConsumer::resume)?;
        let Self { cluster, consumer, settings, positions, .. } = self;
        let suspects_damage = self.is_lost;
        consumer.unassign().map_err(failed)?;
        let Settled { ends, limits, stand_ins } =
            Settling { cluster, consumer, settings, positions, suspects_damage }
                .settle(found, is_first)?;
        // An error about an old place would outlive the assignment, and pass for a new one.
        hear_reports(&self.consumer);
        let once = self.cluster.watch.once;
        let splits = Assignment::new(ends.iter().map(|(partition, end)| {
            let new_end = if is_first { *limits.get(partition).unwrap_or(&i64::MAX) } else { 0 };
            let wanted = self.splits.get(partition).map_or(new_end, |split| split.end);
            (partition.clone(), if once { wanted.min(end.offset) } else { i64::MAX })
        }));
        if !once && (splits.all.is_empty() || !splits.partitions().eq(self.splits.partitions())) {
            info!("{}", describe(&splits));
        }
        let past_stand_ins: BTreeMap<_, _> = stand_ins.ends().collect();
        let starts = splits.all.iter().filter_map(|Assigned { partition, end, .. }| {
            let next = past_stand_ins.get(partition).copied().or(self.positions.get(partition))?;
            (next.offset < *end).then_some((partition, next))
        });
        survey::list_with_epochs(starts)
            .and_then(|it| self.consumer.assign(&it))
            .map_err(failed)?;
        (self.splits, self.held, self.is_lost) = (splits, stand_ins, false);
        (self.known_ends, self.latest_ends) = (ends.clone(), ends);
        self.drained.clear();
        Ok(())
    }

    /// The consumer would read on in a topic that was created again, from the old one's offset.
    pub(super) fn has_the_same_topics(&mut self) -> bool {
        if self.ids_checked.elapsed() < ID_INTERVAL {
            return true;
        }
        self.ids_checked = Instant::now();

        // A cluster that does not answer has not sent anything new either.
        let described = self.cluster.describe(&self.splits.topics()).unwrap_or_default();
        self.splits.partitions().all(|partition| {
            described
                .get(&*partition.topic)
                .is_none_or(|now| self.positions.is_same_topic(partition, &now.id))
        })
    }

    /// Looks for changes in the cluster, and for partitions that cannot be read.
    fn survey(&mut self) -> Result<()> {
        let (found, pause) = survey::with_leaders(&self.cluster, &self.settings.subscription)?;
        self.next_survey = Instant::now() + pause.unwrap_or(SURVEY_INTERVAL);
        let Some(found) = found else { return Ok(()) };
        match (
            found.missing.first(),
            std::mem::replace(&mut self.is_missing_reported, !found.missing.is_empty()),
        ) {
            (Some(missing), _) if self.cluster.watch.once => {
                return Err(Error::Failed(format!("{missing} has been deleted")));
            }
            (Some(missing), false) => warn!("{missing} has been deleted; waiting for it"),
            _ => {}
        }
        let is_known =
            |(partition, id): (&Partition, &String)| self.positions.is_same_topic(partition, id);
        let has_changed = self.is_lost
            || !found.partitions.keys().eq(self.splits.partitions())
            || !found.partitions.iter().all(is_known);
        if has_changed && found.leaderless.is_empty() {
            return self.assign(&found, false);
        }
        // This also shows up a leader that the cluster can reach, and we cannot.
        let led = found.partitions.keys().filter(|of| !found.leaderless.contains(of));
        let began = Instant::now();
        match survey::ends(&self.cluster, led) {
            Ok(ends) => self.latest_ends.extend(ends),
            Err(_) if !found.leaderless.is_empty() => {}
            Err(error) => {
                return self.cluster.tolerate_error("reach a leader", began, &error).map(drop);
            }
        }
        if found.leaderless.is_empty() {
            self.cluster.answered();
        }
        Ok(())
    }

    /// Does what is due, and gives the time until more is.
    pub(super) fn attend(&mut self) -> Result<Duration> {
        self.mirror.tick(&self.consumer, &self.settings.group);
        if Instant::now() >= self.next_survey {
            self.survey()?;
        }
        Ok(self.next_survey.saturating_duration_since(Instant::now()).min(mirror::INTERVAL))
    }

    pub(super) fn lose_place(&mut self) {
        (self.is_lost, self.next_survey) = (true, Instant::now());
    }
}
