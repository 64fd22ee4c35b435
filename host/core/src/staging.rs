//! Files that are written out of sight, and appear whole or not at all.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::connector::Staged;
use crate::disk::{MAX_PATH_BYTES, create_folder, move_deep, remove, sync};
use crate::failure_point::FailurePoint;
use crate::{IoContext, Result, checksum, from_json};

/// A hidden folder whose files are renamed into a visible one on the same file system.
#[derive(Debug)]
pub struct Staging {
    hidden: PathBuf,
    visible: PathBuf,
}

/// One step of a publication.
#[derive(Debug, Serialize, Deserialize)]
pub struct Move {
    /// The hidden name. `None` removes the visible file.
    pub from: Option<String>,
    /// The path within the visible folder.
    pub to: String,
    /// That of the hidden file. Formats before 7 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    crc: Option<u32>,
}

impl Move {
    /// Publishes the hidden file `from`, which has this `crc`.
    pub fn new(from: String, to: String, crc: u32) -> Self {
        Self { from: Some(from), to, crc: Some(crc) }
    }

    /// Removes a visible file.
    pub fn removal(to: String) -> Self {
        Self { from: None, to, crc: None }
    }
}

impl Staging {
    /// Touches nothing yet.
    pub fn new(hidden: PathBuf, visible: PathBuf) -> Self {
        Self { hidden, visible }
    }

    /// Syncs the hidden files, and lists the `moves`.
    pub fn stage(&self, moves: &[Move]) -> Result<Option<Staged>> {
        if moves.is_empty() {
            return Ok(None);
        }
        moves.iter().flat_map(|it| &it.from).try_for_each(|name| sync(&self.hidden.join(name)))?;
        sync(&self.hidden)?;
        Ok(Some(Staged(serde_json::to_string(moves)?)))
    }

    /// Whether every staged file is still waiting to be published.
    pub fn holds_all(&self, staged: &Staged) -> Result<bool> {
        let moves: Vec<Move> = serde_json::from_str(&staged.0)?;
        Ok(moves.iter().flat_map(|file| &file.from).all(|from| self.hidden.join(from).exists()))
    }

    /// Refuses what an earlier run has staged, if a file that is still waiting is damaged.
    pub fn verify(&self, staged: &Staged) -> Result<()> {
        for Move { from, crc, .. } in from_json::<Vec<Move>>(&staged.0)? {
            let waiting = from.map(|from| self.hidden.join(from)).filter(|path| path.exists());
            waiting.zip(crc).map_or(Ok(()), |(path, crc)| checksum::verify(&path, crc))?;
        }
        Ok(())
    }

    /// Renames the staged files into place. One that is gone was renamed by an earlier attempt.
    pub fn publish(&self, staged: &Staged) -> Result<()> {
        let mut folders = BTreeSet::new();
        for file in serde_json::from_str::<Vec<Move>>(&staged.0)? {
            let to = self.visible.join(file.to);
            // Release 0.1 could commit such a file, and what is committed must be published.
            if let Some(from) = file.from.as_ref().filter(|_| to.as_os_str().len() > MAX_PATH_BYTES)
            {
                move_deep(&self.hidden.join(from), &to).doing("publish", &to)?;
                warn!("most programs cannot open a file with so long a path: {}", to.display());
                continue;
            }
            let folder = to.parent().unwrap_or(&self.visible);
            if folders.insert(folder.to_owned()) {
                create_folder(folder)?;
            }
            match file.from.map(|from| self.hidden.join(from)) {
                None => remove(&to)?,
                Some(from) if from.try_exists().doing("find", &from)? => {
                    fs::rename(&from, &to).doing("publish", &to)?;
                }
                Some(_) => continue,
            }
            FailurePoint::Renamed.pass();
        }
        folders.iter().try_for_each(|folder| sync(folder))
    }
}
