//! Avro's container files.
//!
//! A [`Container`] has a schema and blocks of records, each packed by its `codec`. A [`Reader`] unpacks them
//! in order, and any worker then makes columns of a `chunk`. A `Writer` makes a block of each chunk of rows.

mod chunk;
mod codec;
mod container;
mod read;
mod write;

pub(crate) use chunk::decode_again;
pub use container::Container;
pub use read::Reader;
pub(crate) use write::Writer;

const MAGIC: &[u8] = b"Obj\x01";
/// The keys of a header.
const SCHEMA: &str = "avro.schema";
const CODEC: &str = "avro.codec";
/// The length of the marker that follows the header and each block.
const SYNC_BYTES: usize = 16;
