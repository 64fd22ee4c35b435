//! The bytes of a file, as the library reads them.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use ::bytes::Bytes;
use ::parquet::errors::{ParquetError, Result};
use ::parquet::file::reader::{ChunkReader, Length};

use crate::random_access::RandomAccess;

/// Reads on from an offset.
#[derive(Clone)]
pub struct Input {
    bytes: Arc<dyn RandomAccess>,
    offset: u64,
}

impl Input {
    pub fn new(bytes: impl RandomAccess + 'static) -> Self {
        Self { bytes: Arc::new(bytes), offset: 0 }
    }

    pub fn at(&self, offset: u64) -> Self {
        Self { bytes: self.bytes.clone(), offset }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read_at(buffer, self.offset).inspect(|length| self.offset += *length as u64)
    }
}

impl Length for Input {
    fn len(&self) -> u64 {
        self.bytes.size().unwrap_or(0)
    }
}

impl ChunkReader for Input {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(length);
        match self.at(start).take(length as u64).read_to_end(&mut bytes)? {
            read if read == length => Ok(bytes.into()),
            read => {
                Err(ParquetError::EOF(format!("Expected to read {length} bytes, read only {read}")))
            }
        }
    }
}
