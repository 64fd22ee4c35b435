//! A file's header, and where its blocks are.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use wasmhost_functions::avro::{self, bytes, each_item, long};

use super::codec::{Codec, MAX_BLOCK_BYTES};
use super::{CODEC, MAGIC, SCHEMA, SYNC_BYTES};
use crate::random_access::RandomAccess;
use crate::trouble::Trouble;

/// How much is read in search of the header's end: at first, and at most.
const HEADER_BYTES: [usize; 2] = [16 << 10, 16 << 20];
/// The most that a block's count and size take.
const COUNTS_BYTES: usize = 20;

/// A file whose blocks have been found to be whole.
pub struct Container {
    pub(super) schema: Arc<avro::Schema>,
    pub(super) blocks: Vec<Block>,
    codec: Codec,
    file: Box<dyn RandomAccess>,
}

#[derive(Clone, Copy)]
pub(super) struct Block {
    offset: u64,
    size: usize,
    /// How many records it has, and how many the file has up to its end.
    pub records: u64,
    pub end: u64,
}

impl Container {
    /// Reads the header, and follows the blocks to the end of the file.
    pub fn read(file: impl RandomAccess + 'static) -> Result<Self, Trouble> {
        let (size, mut header) = (file.size()?, Err(cut_short()));
        for length in HEADER_BYTES {
            header = header.or_else(|_| Header::parse(&read(&file, 0, length)?));
        }
        let Header { schema, codec, sync, length } = header?;
        let (mut blocks, mut offset, mut end) = (Vec::new(), length as u64, 0_u64);
        while offset < size {
            let counts = read(&file, offset, COUNTS_BYTES)?;
            let mut rest = &counts[..];
            let mut next = || u64::try_from(long(&mut rest).ok()?).ok();
            let (records, size) = next().zip(next()).ok_or_else(cut_short)?;
            if size > MAX_BLOCK_BYTES as u64 {
                return Err(damaged(format!("a block has over {} MiB", MAX_BLOCK_BYTES >> 20)));
            }
            (offset, end) =
                (offset + (counts.len() - rest.len()) as u64, end.saturating_add(records));
            blocks.push(Block { offset, size: size as usize, records, end });
            if read(&file, offset + size, SYNC_BYTES)? != sync {
                return Err(cut_short());
            }
            offset += size + SYNC_BYTES as u64;
        }
        Ok(Self { schema: schema.into(), blocks, codec, file: Box::new(file) })
    }

    /// Its columns, unless SQL has no type for them.
    pub fn columns(&self) -> Result<SchemaRef, Trouble> {
        let columns =
            self.schema.columns().map_err(|cause| Trouble::Refused(format!("its schema: {cause}")));
        Ok(Schema::new(columns?).into())
    }

    /// The records of one block, end to end.
    pub(super) fn unpack(&self, block: Block) -> Result<Vec<u8>, Trouble> {
        let packed = read(&*self.file, block.offset, block.size)?;
        self.codec.unpack(packed).map_err(|cause| damaged(format!("a block: {cause}")))
    }
}

struct Header {
    schema: avro::Schema,
    codec: Codec,
    sync: Vec<u8>,
    length: usize,
}

impl Header {
    fn parse(start: &[u8]) -> Result<Self, Trouble> {
        let other = || Trouble::Refused("it is not an Avro container file".into());
        let (mut rest, mut notes) = (start.strip_prefix(MAGIC).ok_or_else(other)?, HashMap::new());
        let read = each_item(&mut rest, |input| {
            notes.insert(bytes(input)?, bytes(input)?);
            Ok(())
        });
        read.map_err(|_| cut_short())?;
        let sync = rest.split_off(..SYNC_BYTES).ok_or_else(cut_short)?.into();
        let note = |key: &str| notes.get(key.as_bytes()).map(|it| String::from_utf8_lossy(it));
        let schema = avro::Schema::parse(&note(SCHEMA).unwrap_or_default(), &[]);
        let schema = schema.map_err(|cause| damaged(format!("its schema: {cause}")))?;
        let name = note(CODEC).unwrap_or(Codec::Null.name().into());
        let (_, codec) =
            Codec::NAMES.into_iter().find(|(own, _)| *own == name).ok_or_else(|| {
                let known = "snappy, deflate and zstandard are supported";
                Trouble::Refused(format!("it is compressed with `{name:.20}`; {known}"))
            })?;
        Ok(Self { schema, codec, sync, length: start.len() - rest.len() })
    }
}

/// So many bytes, or as many as there are.
fn read(file: &dyn RandomAccess, offset: u64, length: usize) -> Result<Vec<u8>, Trouble> {
    let (mut buffer, mut filled) = (vec![0; length], 0);
    while filled < length
        && let more @ 1.. = file.read_at(&mut buffer[filled..], offset + filled as u64)?
    {
        filled += more;
    }
    buffer.truncate(filled);
    Ok(buffer)
}

fn cut_short() -> Trouble {
    Trouble::Refused("the Avro file is cut short or damaged".into())
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Trouble {
    Trouble::Refused(format!("it is damaged: {cause}"))
}
