//! The files that have not been read whole. Each is reported once, and kept for `status`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wasmhost_core::Result;

use super::digest::hash;
use super::ledger::Key;
use super::listing::Found;
use super::stamp::Stamp;

/// How the keys begin that they are stored under, among the positions.
const PRESENT: &str = "problem ";
const GONE: &str = "gone ";

/// A file that has not been read whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Its path within the source's.
    pub file: String,
    /// What became of it.
    pub state: FileState,
    /// Why, and what to do.
    pub reason: String,
}

/// What became of a file that has not been read whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileState {
    /// None of it is read as it is now.
    Refused,
    /// Some of it is read, and the rest cannot be.
    Stuck,
    /// It was removed or overwritten before its end was read.
    Gone,
}

impl Problem {
    /// What a source has stored under `key`, if that is a problem.
    pub fn of(key: &str, stored: &str) -> Option<Self> {
        let is_one = key.starts_with(PRESENT) || key.starts_with(GONE);
        is_one.then(|| serde_json::from_str(stored).ok())?
    }
}

#[derive(Default)]
pub struct Problems {
    /// By the names of files that are there, each with how it stood when this run reported it.
    present: HashMap<String, Option<Option<Stamp>>>,
    gone: HashSet<Key>,
    changes: BTreeMap<String, Option<Problem>>,
    reports: Vec<String>,
}

impl Problems {
    pub fn restore(stored: &BTreeMap<String, String>) -> Self {
        let present = stored.iter().filter(|(key, _)| key.starts_with(PRESENT));
        let present = present.filter_map(|(key, it)| Some((Problem::of(key, it)?.file, None)));
        let gone = stored.keys().filter_map(|key| key.strip_prefix(GONE)?.parse().ok());
        Self { present: present.collect(), gone: gone.collect(), ..Self::default() }
    }

    /// Whether it has been reported as it now stands, so that another try is of no use.
    pub fn has(&self, file: &Found) -> bool {
        self.present.get(&*file.name()) == Some(&Some(Some(file.stamp)))
    }

    /// Of what is at `path`, which has no `stamp` if it cannot be looked into.
    pub fn note(&mut self, path: &Path, stamp: Option<Stamp>, problem: Problem) {
        if self.present.insert(problem.file.clone(), Some(stamp)) != Some(Some(stamp)) {
            self.report(path, key_of(&problem.file), problem);
        }
    }

    /// Of the file that had this position.
    pub fn note_gone(&mut self, path: &Path, key: Key, problem: Problem) {
        if self.gone.insert(key) {
            self.report(path, format!("{GONE}{key}"), problem);
        }
    }

    /// `file` is being read from this position, or has been.
    pub fn resolve(&mut self, key: Key, file: &Found) {
        if self.present.remove(&*file.name()).is_some() {
            self.changes.insert(key_of(&file.name()), None);
        }
        if self.gone.remove(&key) {
            self.changes.insert(format!("{GONE}{key}"), None);
        }
    }

    /// Forgets those of the files that are no longer there.
    pub fn retain(&mut self, is_there: impl Fn(&str) -> bool) {
        for (name, _) in self.present.extract_if(|name, _| !is_there(name)) {
            self.changes.insert(key_of(&name), None);
        }
    }

    /// What to store since the last call. `None` is for one to forget.
    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        let changes = std::mem::take(&mut self.changes).into_iter();
        changes
            .map(|(key, it)| Ok((key, it.as_ref().map(serde_json::to_string).transpose()?)))
            .collect()
    }

    /// What to log since the last call.
    pub fn take_reports(&mut self) -> Vec<String> {
        std::mem::take(&mut self.reports)
    }

    fn report(&mut self, path: &Path, key: String, problem: Problem) {
        self.reports.push(format!("{}: {}", path.display(), problem.reason));
        self.changes.insert(key, Some(problem));
    }
}

fn key_of(name: &str) -> String {
    format!("{PRESENT}{:016x}", hash(name))
}
