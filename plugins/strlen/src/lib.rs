//! The smallest useful plugin.

use wasmhost_sdk::udf;

/// The number of characters in `s`: Unicode code points, not bytes.
#[udf]
pub fn strlen(s: &str) -> u32 {
    bytecount::num_chars(s.as_bytes()) as u32
}
