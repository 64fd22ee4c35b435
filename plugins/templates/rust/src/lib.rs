//! Each `#[udf]` function in this file is a SQL function.
//!
//! - To reject a record, return `Err(reason)`.
//! - To read a setting, call `wasmhost_sdk::setting("name")`.
//! - To write to the log, call `wasmhost_sdk::log("text")`.

use wasmhost_sdk::udf;

/// Replaces each digit with `#`.
#[udf]
pub fn my_function(text: &str) -> Result<String, String> {
    Ok(text.replace(|character: char| character.is_ascii_digit(), "#"))
}
