//! Bytes to rows, and rows to bytes. Nothing here opens a file.
//!
//! - [`BUILT_IN`] declares each format: `csv`, `json`, `debezium`, [`parquet`], [`avro`] and plain text.
//!   [`BINARY_FILE`] takes each file as it is.
//! - Reading a stream takes an [`InputFormat`], and has two halves. A [`Splitter`] cuts it into
//!   blocks of whole records by their `framing`, which is quick and must be done in order. A
//!   [`Layout`], which the stream's `head` decides, then parses each [`TextChunk`] on any worker.
//!   Parquet and Avro have the same halves.
//! - A `message` is parsed by itself, with no header.
//! - [`infer`] finds the types in a sample.
//! - A [`Writer`] goes the other way.
//! - All text shares its [`Compression`] and `encoding`, and its `typed` values and `times`.
//!
//! The Cargo feature `parquet` is on by default.

pub mod avro;
mod binary;
mod builtin;
mod columns;
mod compression;
mod csv;
mod cursor;
mod debezium;
mod encoding;
mod framing;
mod head;
pub mod infer;
mod input;
mod json;
mod layout;
mod limits;
mod message;
mod origin;
#[cfg_attr(not(feature = "parquet"), path = "parquet/absent.rs")]
pub mod parquet;
mod random_access;
mod remarks;
mod separator;
mod splitter;
mod text_chunk;
mod times;
mod trouble;
mod typed;
mod writer;

pub use binary::FILE_COLUMNS;
pub use builtin::{
    AVRO, BINARY_FILE, BUILT_IN, BuiltIn, DEBEZIUM, JSON, PARQUET, TEXT, file_writer, input_format,
};
pub use columns::{place_of, primary_key, same_name, strings};
pub use compression::{Compression, MaxRatio};
pub use cursor::{Cursor, TAIL_BYTES};
pub use debezium::AvroEvents;
pub use encoding::decode;
pub use input::{InputFormat, Syntax};
pub use json::{from_json, from_objects, to_json, to_json_texts};
pub use layout::Layout;
pub use origin::RecordOrigin;
pub use random_access::RandomAccess;
pub use remarks::{Remarks, Told, listed, missing_from};
pub use separator::Separator;
pub use splitter::{Cut, Splitter};
pub use text_chunk::TextChunk;
pub use times::Epoch;
pub use trouble::{Finality, Trouble};
pub use writer::Writer;
