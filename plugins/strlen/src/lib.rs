//! The smallest useful plugin.

use wasmhost_sdk::udf;

/// The number of characters in `s`: Unicode code points, not bytes.
#[udf]
pub fn strlen(s: &str) -> u32 {
    s.chars().count() as u32
}
