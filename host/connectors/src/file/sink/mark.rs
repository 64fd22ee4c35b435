//! The mark of an output in an object store, which also serves as its lock.
//!
//! Each write of it is conditional on the version that this run last saw. So of two runs that have
//! seen the same, only one can go on.

use serde::{Deserialize, Serialize};
use wasmhost_core::connector::CommitId;
use wasmhost_core::{Error, Result};
use wasmhost_objects::{Location, Version};

/// As it is stored, and as it was last seen.
#[derive(Default, Serialize, Deserialize)]
pub struct Mark {
    #[serde(flatten)]
    pub commit: Option<CommitId>,
    /// The run that wrote it.
    #[serde(default)]
    writer: String,
    #[serde(skip)]
    version: Option<Version>,
}

impl Mark {
    pub fn read(at: &Location) -> Result<Self> {
        let Some((json, version)) = at.get().wait()? else { return Ok(Self::default()) };
        let mark = serde_json::from_slice(&json)
            .map_err(|cause| Error::caused(format_args!("cannot read {at}"), cause))?;
        Ok(Self { version: Some(version), ..mark })
    }

    /// Has the output bear `commit` in the name of `writer`, unless another run has taken it over.
    pub fn replace(
        &mut self,
        at: &Location,
        commit: Option<CommitId>,
        writer: &str,
    ) -> Result<bool> {
        let mut new = Self { commit, writer: writer.into(), version: None };
        new.version = at.put_if(serde_json::to_vec(&new)?, self.version.as_ref()).wait()?;
        if new.version.is_none() {
            // The run that we took the checkpoint from may still have marked its last batch.
            let found = Self::read(at)?;
            if found.commit != new.commit
                || found.writer != self.writer
                || new.commit == self.commit
            {
                return Ok(false);
            }
            new = found;
        }
        *self = new;
        Ok(true)
    }
}
