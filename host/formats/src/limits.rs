//! The options that bound the size and the depth of a record.

use bytesize::ByteSize;
use wasmhost_core::declaration::{OptionReader, count};

pub const USUAL_DEPTH: usize = 128;

/// How many arrays and objects a value may be within, its record among them.
pub fn max_depth(options: &mut OptionReader) -> usize {
    options.get("maxNestingDepth", count).unwrap_or(USUAL_DEPTH)
}

pub fn max_record_bytes(options: &mut OptionReader) -> usize {
    let max = options.get("maxRecordBytes", |size| {
        let size =
            size.parse().ok().filter(|size| (ByteSize(1)..=ByteSize::mib(256)).contains(size));
        size.ok_or("expected a size of at most `256MiB`".into())
    });
    max.unwrap_or(ByteSize::mib(16)).as_u64() as usize
}

pub fn too_long(max_record_bytes: usize) -> String {
    format!("it is longer than maxRecordBytes, which is {}", ByteSize(max_record_bytes as u64))
}
