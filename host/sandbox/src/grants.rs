//! What a job allows a plugin beyond its arguments and its settings.

use std::fmt;

use crate::Folder;

/// A plugin's `GRANT`. By default it grants nothing.
#[derive(Clone, Default, PartialEq)]
pub struct Grants {
    /// The folder that guests may read, at `/data`.
    pub files: Option<Folder>,
    /// The hosts that guests may call, as the job lists them.
    pub hosts: Option<String>,
    /// How many calls may be in flight.
    pub concurrency: Option<usize>,
}

impl Grants {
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
        ];
        f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
