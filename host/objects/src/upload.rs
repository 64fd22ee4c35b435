//! An object that is sent in parts, while the rest of it is still being made.

use std::io::{self, Write};
use std::mem::take;

use bytes::Bytes;
use object_store::MultipartId;
use object_store::multipart::PartId;
use wasmhost_core::{Error, Result};

use crate::location::Location;
use crate::transfer::Transfer;

/// Takes the content of an object, which appears whole once it is [finished](Self::finish). A write
/// blocks while much is in flight, and its failure shows only at the end.
pub struct Upload {
    target: Location,
    unsent: Vec<u8>,
    size: u64,
    /// A small object needs none.
    id: Option<MultipartId>,
    parts: Vec<Transfer<PartId>>,
    failure: Option<Error>,
}

impl Upload {
    /// The size of each part but the last.
    pub const PART_BYTES: usize = 8 << 20;

    /// Makes no request yet.
    pub fn new(target: Location) -> Self {
        Self { target, unsent: Vec::new(), size: 0, id: None, parts: Vec::new(), failure: None }
    }

    /// The bytes that it has taken.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Sends the rest.
    pub fn finish(mut self) -> Result<Transfer<()>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let Some(id) = self.id.clone() else {
            let room = self.wait_for_room()?;
            return Ok(self
                .target
                .start(async move |at| at.write(self.unsent.into()).await.map(|()| drop(room))));
        };
        if !self.unsent.is_empty() {
            self.send_part()?;
        }
        let parts = self.parts.into_iter().map(Transfer::wait).collect::<Result<Vec<_>>>()?;
        Ok(self.target.start(async move |at| {
            let complete = || at.bucket.client.complete_multipart(&at.key, &id, parts.clone());
            // An earlier try may have taken effect, after which the upload is unknown.
            if at.insist("write", complete).await?.is_none()
                && at.find().await?.is_none_or(|object| object.size != self.size)
            {
                return Err(Error::Failed(format!("cannot write {at}: the upload was aborted")));
            }
            Ok(())
        }))
    }

    fn wait_for_room(&self) -> Result<impl Send + use<>> {
        let bytes = self.unsent.len() as u64;
        self.target.start(async move |at| at.bucket.admit(bytes).await).wait()
    }

    fn send_part(&mut self) -> Result<()> {
        let id = match &self.id {
            Some(id) => id.clone(),
            None => self.id.insert(begin(&self.target).wait()?).clone(),
        };
        let room = self.wait_for_room()?;
        let (number, content) = (self.parts.len(), Bytes::from(take(&mut self.unsent)));
        self.parts.push(self.target.start(async move |at| {
            let put = || at.bucket.client.put_part(&at.key, &id, number, content.clone().into());
            at.require("write", put).await.inspect(|_| drop(room))
        }));
        Ok(())
    }
}

fn begin(target: &Location) -> Transfer<MultipartId> {
    target
        .start(async |at| at.require("write", || at.bucket.client.create_multipart(&at.key)).await)
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_some() {
            return Ok(bytes.len());
        }
        let taken = bytes.len().min(Self::PART_BYTES - self.unsent.len());
        self.unsent.extend_from_slice(&bytes[..taken]);
        self.size += taken as u64;
        if self.unsent.len() == Self::PART_BYTES {
            self.failure = self.send_part().err();
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
