//! Local copies of the objects that are about to be read.
//!
//! A reader goes over a file more than once: for its header, to verify a compressed one, and in any
//! order for Parquet. Copies have no names, so a kill leaves none behind.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;

use wasmhost_core::{IoContext, Result};
use wasmhost_objects::{Location, Object, Transfer};

/// How far ahead objects are downloaded, besides the one that is being read and the next.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Downloads(Vec<Download>);

struct Download {
    object: Object,
    copy: Local,
    /// One that is not makes room for the next such.
    is_prefetched: bool,
}

enum Local {
    Coming(Transfer<Result<Option<File>>>),
    Whole(File),
}

impl Downloads {
    pub const MAX_OBJECTS: usize = 32;

    /// `next` are within `prefix`, in the order in which they will be read.
    pub fn prefetch<'a>(
        &mut self,
        prefix: &Location,
        next: impl Iterator<Item = &'a Object>,
    ) -> Result<()> {
        let (mut wanted, mut bytes) = (Vec::new(), 0);
        for object in next.take(Self::MAX_OBJECTS) {
            bytes += object.size;
            if wanted.len() >= 2 && bytes > MAX_BYTES {
                break;
            }
            let copy = self.take_or_begin(prefix, object)?.copy;
            wanted.push(Download { object: object.clone(), copy, is_prefetched: true });
        }
        self.0 = wanted;
        Ok(())
    }

    pub fn has(&self, object: &Object) -> bool {
        self.0.iter().any(|download| download.object == *object)
    }

    /// The inner error is of this object alone.
    pub fn open(&mut self, prefix: &Location, object: &Object) -> Result<io::Result<File>> {
        let download = self.take_or_begin(prefix, object)?;
        self.0.retain(|other| other.is_prefetched);
        let copy = match download.copy {
            Local::Whole(copy) => copy,
            Local::Coming(transfer) => match transfer.wait()? {
                Ok(Some(copy)) => copy,
                Ok(None) => return Ok(Err(ErrorKind::NotFound.into())),
                Err(refusal) => return Ok(Err(io::Error::other(refusal))),
            },
        };
        // A clone would share its offset with the other readers.
        let link = format!("/proc/self/fd/{}", copy.as_raw_fd());
        let opened = File::open(&link).doing("open", link.as_ref())?;
        self.0.push(Download { copy: Local::Whole(copy), ..download });
        Ok(Ok(opened))
    }

    fn take_or_begin(&mut self, prefix: &Location, object: &Object) -> Result<Download> {
        if let Some(at) = self.0.iter().position(|download| download.object == *object) {
            return Ok(self.0.remove(at));
        }
        let file = tempfile::tempfile().doing("write to", &std::env::temp_dir())?;
        let copy = Local::Coming(prefix.join(&object.name)?.download(object, file));
        Ok(Download { object: object.clone(), copy, is_prefetched: false })
    }
}
