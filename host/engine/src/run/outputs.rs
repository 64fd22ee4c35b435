//! The sinks of a job and its rejected records, taken through stage, commit and publish together.

use std::io::Write;
use std::path::Path;

use crate::checkpoint::{Checkpoint, Commit, StoredOutput};
use crate::connector::{Mark, Piece, Sink, Staged};
use crate::failure_point::FailurePoint;
use crate::plan::Plan;
use crate::staging::Staging;
use crate::{IoContext, Mistake, Result};

pub struct Outputs {
    /// Each sink, under the name that the checkpoint knows it by.
    sinks: Vec<(String, Box<dyn Sink>)>,
    /// `None` without a checkpoint. Rejected records then go to standard error.
    rejected: Option<Staging>,
}

/// What is staged, and is to be published once it is committed.
#[derive(Default)]
pub struct Pending {
    sinks: Vec<(usize, Mark, Staged)>,
    rejected: Option<Staged>,
}

impl Outputs {
    pub fn new(plan: &Plan, sinks: Vec<Box<dyn Sink>>, checkpoint: Option<&Path>) -> Self {
        let names = plan.outputs.iter().map(|output| output.declaration.name.key());
        let rejected =
            checkpoint.map(|folder| Staging::new(folder.join("staged"), folder.join("rejected")));
        Self { sinks: names.zip(sinks).collect(), rejected }
    }

    /// Claims the outputs, and gives the mark of each that bears one.
    pub fn open(&mut self) -> Result<Vec<(String, Mark)>> {
        let mut marks = Vec::new();
        for (name, sink) in &mut self.sinks {
            marks.extend(sink.open()?.map(|mark| (name.clone(), mark)));
        }
        Ok(marks)
    }

    /// Checks that the outputs are as the checkpoint left them, and gives what it may still owe.
    pub fn reconcile(&self, marks: &[(String, Mark)], checkpoint: &Checkpoint) -> Result<Pending> {
        let mut stored = checkpoint.outputs()?;
        let mut owed = Pending { sinks: Vec::new(), rejected: checkpoint.staged_rejections()? };
        for (index, (name, _)) in
            self.sinks.iter().enumerate().filter(|(_, (_, sink))| sink.is_durable())
        {
            let StoredOutput { published, pending } = stored.remove(name).unwrap_or_default();
            let found = marks.iter().find(|(sink, _)| sink == name).map(|(_, mark)| mark);
            if found != published.as_ref()
                && found.is_none_or(|found| pending.as_ref().is_none_or(|(mark, _)| mark != found))
            {
                return Err(foreign_output(name, found, published.as_ref()).into());
            }
            owed.sinks.extend(pending.map(|(mark, staged)| (index, mark, staged)));
        }
        match stored.iter().find(|(_, output)| output.pending.is_some()) {
            Some((name, _)) => Err(Mistake::new(format!(
                "the checkpoint holds rows for sink `{name}`, which the job no longer has"
            ))
            .help("run the job once more with that sink, so that they are written")
            .into()),
            None => Ok(owed),
        }
    }

    /// Removes what an earlier run staged and did not commit.
    pub fn discard(&mut self) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|(_, sink)| sink.discard())?;
        self.rejected.iter_mut().try_for_each(Staging::discard)
    }

    pub fn write(&mut self, batch: &Mark, output: usize, piece: Piece) -> Result<()> {
        self.sinks[output].1.write(batch, piece)?;
        FailurePoint::Written.pass();
        Ok(())
    }

    pub fn reject(&mut self, batch: &Mark, lines: &[u8]) -> Result<()> {
        match &mut self.rejected {
            _ if lines.is_empty() => Ok(()),
            Some(staging) => staging.append(batch, &format!("part-{batch}.jsonl"), lines),
            None => {
                std::io::stderr().write_all(lines).doing("write to", Path::new("standard error"))
            }
        }
    }

    /// Makes the batch's output durable, and notes in `commit` what there is to publish.
    pub fn stage(&mut self, batch: &Mark, commit: &Commit) -> Result<Pending> {
        let mut pending = Pending::default();
        for (index, (name, sink)) in self.sinks.iter_mut().enumerate() {
            if let Some(staged) = sink.stage(batch)? {
                commit.set_staged(name, batch, &staged)?;
                pending.sinks.push((index, batch.clone(), staged));
                FailurePoint::Staged.pass();
            }
        }
        pending.rejected = self.rejected.as_mut().map(Staging::stage).transpose()?.flatten();
        pending.rejected.iter().try_for_each(|staged| commit.set_staged_rejections(staged))?;
        Ok(pending)
    }

    /// Makes committed output visible, and records that it is.
    pub fn publish(&mut self, pending: &Pending, checkpoint: &mut Checkpoint) -> Result<()> {
        if pending.sinks.is_empty() && pending.rejected.is_none() {
            return Ok(());
        }
        for (index, mark, staged) in &pending.sinks {
            self.sinks[*index].1.publish(mark, staged)?;
            FailurePoint::Published.pass();
        }
        if let (Some(staging), Some(staged)) = (&self.rejected, &pending.rejected) {
            staging.publish(staged)?;
        }
        checkpoint.record_published()?;
        FailurePoint::Recorded.pass();
        Ok(())
    }
}

fn foreign_output(sink: &str, found: Option<&Mark>, expected: Option<&Mark>) -> Mistake {
    let (problem, remedy) = match (found, expected) {
        (None, _) => (
            "lacks the mark of this checkpoint's last batch, so it was moved, emptied or replaced"
                .into(),
            "put the output back",
        ),
        (Some(found), None) => (
            format!(
                "already holds batches up to {}, which this checkpoint knows nothing of; it may have been lost",
                found.batch
            ),
            "use the checkpoint that wrote them, or write elsewhere",
        ),
        (Some(found), Some(expected)) => (
            format!(
                "ends with batch {found}, but this checkpoint's last is {expected}; it was copied or restored, and rows would be written twice",
            ),
            "use the checkpoint that wrote it",
        ),
    };
    Mistake::new(format!("the output of sink `{sink}` {problem}")).help(format!(
        "{remedy}; or pass --start-over to read all input again and add to what is there"
    ))
}
