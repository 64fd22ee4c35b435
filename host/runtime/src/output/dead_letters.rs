//! The files of `rejected/`. As a sink's do, they gather the lines of several batches.

use std::mem::take;
use std::path::Path;
use std::time::{Duration, Instant};

use wasmhost_core::Result;
use wasmhost_core::connector::{CommitId, Staged};
use wasmhost_core::drafts::{Draft, Drafts};
use wasmhost_core::staging::{Move, Staging};
use wasmhost_state::{Commit, REJECTED};

use super::rejections::{FOLDER, file_name};

const ROLL_INTERVAL: Duration = Duration::from_secs(1);
/// The key of the draft that takes new lines. One that replaces a file has that file's name.
const NEW: &str = "";

pub struct DeadLetters {
    drafts: Drafts,
    staging: Staging,
    /// The files that this batch replaces or removes.
    replaced: Vec<String>,
    /// When the lines that are held back are to be published.
    pub due: Option<Instant>,
}

impl DeadLetters {
    pub fn new(checkpoint: &Path) -> Self {
        let hidden = checkpoint.join("staged");
        let mut drafts = Drafts::new(hidden.clone(), ROLL_INTERVAL);
        drafts.are_final = true;
        let staging = Staging::new(hidden, checkpoint.join(FOLDER));
        Self { drafts, staging, replaced: Vec::new(), due: None }
    }

    /// Checks what the last run has `staged`, and takes up what it has `held` back.
    pub fn resume(&mut self, staged: Option<Staged>, held: Option<&String>) -> Result<()> {
        staged.map_or(Ok(()), |staged| self.staging.verify(&staged))?;
        self.due = held.map(|_| Instant::now());
        held.map_or(Ok(()), |note| self.drafts.resume(note))
    }

    pub fn discard(&mut self) -> Result<()> {
        self.drafts.discard()
    }

    pub fn add(&mut self, batch: &CommitId, lines: &[u8]) -> Result<()> {
        self.drafts.append(batch, NEW, || file_name(batch), lines).map(drop)
    }

    /// Has the file of this `name` lose all lines but those that this batch [keeps](Self::keep).
    pub fn replace(&mut self, name: &str) {
        self.replaced.push(name.into());
    }

    pub fn keep(&mut self, batch: &CommitId, name: &str, line: &[u8]) -> Result<()> {
        self.drafts.append(batch, name, || name.into(), line).map(drop)
    }

    /// Has the next `stage` hold nothing back.
    pub fn roll(&mut self) {
        self.drafts.hurry();
    }

    /// Makes all durable, and notes in `commit` what is to be published and what is held back.
    pub fn stage(&mut self, commit: &Commit) -> Result<Option<Staged>> {
        let add = |draft: Draft| Move::new(draft.name.clone(), draft.target.clone(), draft.crc());
        let replace = |to: String| self.drafts.close(&to).map_or_else(|| Move::removal(to), add);
        let replacements = Vec::from_iter(take(&mut self.replaced).into_iter().map(replace));
        let moves =
            Vec::from_iter(self.drafts.close_if_due().into_iter().map(add).chain(replacements));
        self.drafts.sync()?;
        let (staged, held) = (self.staging.stage(&moves)?, self.drafts.held()?);
        staged.iter().try_for_each(|staged| commit.set_staged_rejections(staged))?;
        commit.set_held(REJECTED, held.as_ref().map(|held| held.note.as_str()))?;
        self.due = held.map(|held| held.due);
        Ok(staged)
    }

    pub fn publish(&self, staged: &Staged) -> Result<()> {
        self.staging.publish(staged)
    }
}
