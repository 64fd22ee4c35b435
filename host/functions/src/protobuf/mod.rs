//! Protobuf's messages, to and from columns.
//!
//! `files` compiles schemas, and `types` gives a message the type of SQL that a [`Mapping`] calls for.
//! `prost-reflect` decodes each message, and `read` makes columns of them. `write` goes the other way, by a
//! schema that `generate` may have made for the columns.

mod files;
mod generate;
mod read;
mod types;
mod write;

pub use files::{
    Files, definition, first_message, is_built_in, message_at, message_named, path_of,
};
pub use generate::generate;
pub use prost_reflect::{FileDescriptor, MessageDescriptor};
pub use read::Reading;
pub use types::Mapping;
pub use write::{check, write};

const TIMESTAMP: &str = "google.protobuf.Timestamp";
const DURATION: &str = "google.protobuf.Duration";
const DATE: &str = "google.type.Date";
const DECIMAL: &str = "confluent.type.Decimal";

/// Whether a message only gives a plain value a way to be absent, as `Int32Value` does.
fn is_wrapper(message: &MessageDescriptor) -> bool {
    message.parent_file().name() == "google/protobuf/wrappers.proto"
}

/// The field that stands for the whole message, if that is a wrapper or a decimal written as text.
fn wrapped_field(message: &MessageDescriptor) -> Option<prost_reflect::FieldDescriptor> {
    let wraps = is_wrapper(message) || message.full_name() == "google.type.Decimal";
    if wraps { message.get_field(1) } else { None }
}
