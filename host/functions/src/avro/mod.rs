//! Avro's binary encoding, to and from columns.
//!
//! A [`Schema`] is parsed from JSON, and its `types` correspond to those of SQL as they do in Spark. A
//! `datum` is checked whole, and then `read` by its writer's schema. `write` goes the other way, by a
//! schema that `generate` may have made for the columns, and `json` relates a datum to JSON.
//!
//! `arrow-avro` is not used, since one bad record fails all of its batch there, a few bytes can ask it for
//! two billion items, and it takes no recursive schema.

mod datum;
mod generate;
mod json;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod types;
mod write;

pub use datum::{bytes, each_item, long, put_bytes, put_long};
pub use generate::{Style, USUAL_NAME};
pub use read::Reading;
pub use schema::{Kind, Logical, Schema, Type};
