//! What a job allows a plugin beyond its arguments and its settings.

use std::fmt;

use crate::{Folder, Hosts};

/// A plugin's `GRANT`. By default it grants nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Grants {
    /// The folder that guests may read, at `/data`.
    pub files: Option<Folder>,
    /// The hosts that guests may call.
    pub hosts: Option<Hosts>,
    /// How many calls may be in flight.
    pub concurrency: Option<usize>,
    /// Whether a version that is only being tried may call the hosts too.
    pub has_trial_calls: bool,
}

impl Grants {
    /// Each call in flight takes a thread and an instance.
    pub const MAX_CONCURRENCY: usize = 256;
    const DEFAULT_CONCURRENCY: usize = 8;

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(Self::DEFAULT_CONCURRENCY).clamp(1, Self::MAX_CONCURRENCY)
    }

    /// Whether nothing is granted.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Grants {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            self.files.as_ref().map(|folder| format!("files = '{}'", folder.path().display())),
            self.hosts.as_ref().map(|hosts| format!("hosts = '{hosts}'")),
            self.concurrency.map(|calls| format!("concurrency = {calls}")),
            self.has_trial_calls.then(|| "trialCalls = true".into()),
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
