//! CRC-32, so that input is known again, and damage to a checkpoint is never taken for data.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, IoContext, Result};

/// The checksum of any bytes that end with the checksum of the others.
const SEALED: u32 = 0x2144_DF1C;

/// The length and CRC-32 of some bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    /// How many bytes there are.
    pub length: u64,
    /// Their CRC-32.
    pub crc: u32,
}

impl Checksum {
    /// That of all that `reader` gives.
    pub(crate) fn of(mut reader: impl Read) -> io::Result<Self> {
        let mut sum = Summing::new(io::sink());
        let length = io::copy(&mut reader, &mut sum)?;
        Ok(Self { length, crc: sum.finish().1 })
    }

    /// The checksum of the same bytes with `more` after them.
    pub fn and(self, more: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(more);
        Self { length: self.length + more.len() as u64, crc: hasher.finalize() }
    }
}

/// A writer that keeps the checksum of all that goes through it.
#[derive(Debug)]
pub struct Summing<W> {
    inner: W,
    hasher: crc32fast::Hasher,
}

impl<W: Write> Summing<W> {
    /// Writes to `inner`.
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: crc32fast::Hasher::new() }
    }

    /// Ends the bytes with their checksum, for [`is_sealed`].
    pub fn seal(mut self) -> io::Result<()> {
        self.inner.write_all(&self.hasher.finalize().to_le_bytes())
    }

    /// The writer, and the checksum.
    pub fn finish(self) -> (W, u32) {
        (self.inner, self.hasher.finalize())
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// The checksum of a file.
pub fn of(path: &Path) -> io::Result<u32> {
    Ok(Checksum::of(File::open(path)?)?.crc)
}

/// Refuses a file that is gone, or lacks the checksum that it was written with.
pub fn verify(path: &Path, crc: u32) -> Result<()> {
    match of(path) {
        Ok(found) if found == crc => Ok(()),
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause).doing("read", path),
        _ => Err(Error::Damaged(format!("{} is gone, or fails its checksum", path.display()))),
    }
}

/// Whether a file is as it was when it was [sealed](Summing::seal).
pub fn is_sealed(path: &Path) -> bool {
    of(path).is_ok_and(|sum| sum == SEALED)
}
