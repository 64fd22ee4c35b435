//! What a sink has staged for one commit to its table.

use std::path::Path;

use serde::{Deserialize, Serialize};
use wasmhost_core::connector::Staged;
use wasmhost_core::{Result, checksum};

use super::encoder::DeltaEncoder;
use super::replacement::Replaced;
use super::statistics::NewFile;
use crate::rolling::Made;
use crate::store::Store;

/// It is stored as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Publication {
    Append(Vec<NewFile>),
    Overwrite(Vec<NewFile>),
    /// The physical names of the key's columns, and the files in the outbox that hold the changes.
    Upsert {
        key: Vec<String>,
        changes: Vec<String>,
        /// One for each of those files. Formats before 7 have none.
        #[serde(default)]
        crcs: Vec<u32>,
    },
    /// One of the others, in place of some files.
    Replace(Replaced, Box<Self>),
}

impl Publication {
    /// That of the files which a roller has made of an `encoder`'s parts.
    pub fn of(made: Vec<Made>, encoder: &DeltaEncoder) -> Result<Self> {
        if made.is_empty() {
            return Ok(Self::Append(Vec::new()));
        }
        Ok(match encoder.physical_key()? {
            Some(key) => {
                let (changes, crcs) = made.into_iter().map(|it| (it.name, it.crc)).unzip();
                Self::Upsert { key, changes, crcs }
            }
            None => Self::Append(made.into_iter().map(NewFile::from).collect()),
        })
    }

    pub fn staged(&self) -> Result<Option<Staged>> {
        Ok(Some(Staged(serde_json::to_string(self)?)))
    }

    /// Refuses one of an earlier run, if a local file of it is damaged.
    pub fn verify(&self, table: &Store, outbox: &Path) -> Result<()> {
        let files: Vec<_> = match (self, table) {
            (Self::Replace(_, by), _) => return by.verify(table, outbox),
            (Self::Upsert { changes, crcs, .. }, _) => {
                changes.iter().zip(crcs).map(|(name, crc)| (outbox.join(name), *crc)).collect()
            }
            (Self::Append(files) | Self::Overwrite(files), Store::Folder(folder)) => {
                let files = files.iter().filter_map(|it| Some((folder.join(&it.name), it.crc?)));
                // One that is gone is more likely the work of a VACUUM, which the commit will say.
                files.filter(|(path, _)| path.exists()).collect()
            }
            (_, Store::Prefix(_)) => Vec::new(),
        };
        files.iter().try_for_each(|(path, crc)| checksum::verify(path, *crc))
    }
}
