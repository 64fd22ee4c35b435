//! Write a wasmhost plugin as ordinary Rust functions.
//!
//! ```
//! use wasmhost_sdk::udf;
//!
//! #[udf]
//! pub fn domain(address: &str) -> Result<&str, &str> {
//!     address.split_once('@').map(|(_, domain)| domain).ok_or("no @ in the address")
//! }
//!
//! assert_eq!(domain("ada@example.org"), Ok("example.org"));
//! ```
//!
//! Built as a `cdylib` for `wasm32-unknown-unknown`, that is a plugin with the SQL function
//! `domain`. [`udf`] gives it two exports: the plain one, called for one record, and the `columns`
//! fast path, which loops over a chunk and allocates nothing for borrowed values. On any other
//! target the function is left as it is, so it can be tested like any other.
//!
//! On a module, [`udf`] exports an aggregate or a scan, whose state the host keeps:
//!
//! ```
//! #[wasmhost_sdk::udf]
//! mod is_first {
//!     pub fn scan(seen: Option<bool>) -> (Option<bool>, bool) {
//!         (Some(true), seen.is_none())
//!     }
//! }
//!
//! assert_eq!(is_first::scan(None), (Some(true), true));
//! ```
//!
//! | Rust | SQL |
//! |---|---|
//! | `bool`, `f32`, `f64` | BOOLEAN, FLOAT, DOUBLE |
//! | `i8`, `u8`, `i16`, `u16`, `i32`; `u32`, `i64`, `u64` | INT; BIGINT |
//! | `&str`, `String`, `Cow<str>`, `char`, an enum without fields | STRING |
//! | `&T` where `T:` [`Parse`], as a parameter | STRING |
//! | `&[u8]`, `Vec<u8>` | BINARY |
//! | [`Date`], [`Timestamp`] | DATE, TIMESTAMP |
//! | [`Decimal`] | DECIMAL(38, 18) |
//! | `Vec<T>` | ARRAY |
//! | `BTreeMap<K, V>`, `HashMap<K, V>` | MAP; a result is in the order of its keys |
//! | A struct with named fields, a tuple of up to six | STRUCT |
//! | `Option<T>` | Nullable |
//! | `Result<T, E>` where `E: Display`, as the return type | `Err` rejects the record |

mod chunk;
mod decimal;
pub mod http;
mod maps;
mod nested;
mod parse;
mod scalars;
mod value;

pub use bindings::wasmhost::plugin::types::{Date, Timestamp};
pub use decimal::{Decimal, ParseDecimalError};
pub use parse::Parse;
pub use wasmhost_sdk_macros::udf;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        additional_derives: [PartialEq, Eq, PartialOrd, Ord, Hash],
        generate_unused_types: true,
        pub_export_macro: true,
        export_macro_name: "export_columns",
    });
}

/// What the code that [`udf`] generates relies on.
#[doc(hidden)]
pub mod glue {
    pub use wit_bindgen;

    pub use crate::bindings::exports::wasmhost::plugin::columns::{
        Answers, Argument, Column, Guest as Columns,
    };
    pub use crate::chunk::{Builder, Call, answer_chunk, answer_record, reason};
    pub use crate::maps::Entry;
    pub use crate::nested::Fields;
    pub use crate::parse::Parsed;
    pub use crate::value::{FromPlain, Input, Item, Output, ToPlain, Value};
}

/// The value of a setting from `CREATE PLUGIN … OPTIONS`; outside WebAssembly, always `None`.
pub fn setting(name: &str) -> Option<String> {
    cfg!(target_family = "wasm").then(|| bindings::wasmhost::plugin::config::get(name)).flatten()
}

/// The bytes of a file in the granted folder, such as `/data/cities.csv`; outside WebAssembly, of
/// the machine's file. `std::fs` reads it too, but only on `wasm32-wasip2`.
pub fn read_file(path: &str) -> Result<Vec<u8>, String> {
    if cfg!(target_family = "wasm") {
        bindings::wasmhost::plugin::files::read(path)
    } else {
        std::fs::read(path).map_err(|cause| format!("{cause}: {path}"))
    }
}

/// Writes a line to the host's log; outside WebAssembly, to standard error.
pub fn log(message: &str) {
    if cfg!(target_family = "wasm") {
        bindings::wasmhost::plugin::log::write(message);
    } else {
        eprintln!("{message}");
    }
}
