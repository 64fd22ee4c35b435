//! Why input cannot be read, and whether that is its last word.

use std::io;

/// How sure it is that the writer of a file or a stream has finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finality {
    /// The writer may still be at work.
    Open,
    /// Enough to report what is wrong with it, which is undone if it changes.
    Settled,
    /// Enough to take its end for the end of a record, which cannot be undone.
    Final,
}

/// Why a file or a stream cannot be read now.
#[derive(Debug)]
pub enum Trouble {
    /// It is no longer as it was listed.
    Changed,
    /// There is too little of it to go on.
    Incomplete,
    /// It is damaged or of another format, for this reason.
    Refused(String),
}

impl Trouble {
    /// What is still being written is not judged.
    pub fn if_settled(self, settled: bool) -> Self {
        if settled { self } else { Self::Incomplete }
    }
}

impl From<io::Error> for Trouble {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::Changed,
            _ => Self::Refused(format!("cannot read it: {cause}")),
        }
    }
}
