//! The one object that says what a checkpoint is made of. Any change needs a new format.

use serde::{Deserialize, Serialize};
use wasmhost_core::connector::CommitId;
use wasmhost_core::{Diagnostic, Error, Result};
use wasmhost_objects::{Location, Version};

use super::segment::Segment;

pub const NAME: &str = "head";

/// Of this object, of segments, and of the tables in `files.sql`. The database has one of its own.
const FORMAT: u32 = 1;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Head {
    format: u32,
    /// How many runs have taken the checkpoint over.
    pub epoch: i64,
    /// Random, so that no two writes have the same content.
    nonce: String,
    /// The length of the database.
    pub pages: u32,
    /// The oldest first. A page is as the last one that has it says.
    pub segments: Vec<Segment>,
}

impl Head {
    /// That of the checkpoint at `location`, or an empty one with no version.
    pub fn read(location: &Location) -> Result<(Self, Option<Version>)> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let Some((json, version)) = location.join(NAME)?.get().wait()? else {
            return Ok(Default::default());
        };
        let damaged = |cause| Error::Damaged(format!("{location}/{NAME}: {cause}"));
        if serde_json::from_slice::<Versioned>(&json).map_err(damaged)?.format > FORMAT {
            let message = format!("only a newer wasmhost can open the checkpoint at {location}");
            return Err(Diagnostic::new(message).help("upgrade wasmhost").into());
        }
        Ok((serde_json::from_slice(&json).map_err(damaged)?, Some(version)))
    }

    /// Stores it, and gives its version, unless the stored one is no longer the `expected`.
    pub fn write(
        &mut self,
        location: &Location,
        expected: Option<&Version>,
    ) -> Result<Option<Version>> {
        (self.format, self.nonce) = (FORMAT, CommitId::new(self.epoch).id);
        location.join(NAME)?.put_if(serde_json::to_vec(self)?, expected).wait()
    }
}
