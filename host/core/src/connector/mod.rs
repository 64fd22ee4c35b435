//! What the engine asks of connectors.
//!
//! A [`Connector`] is what `USING` names. It makes a [`Source`], which gives each [`Chunk`] of
//! records; a [`Table`], which joins look up; or a [`Sink`], whose [`Encoder`] turns rows into
//! parts. A rebuild writes a [`Replay`] of sources to a [`Replacement`] of a sink's rows.
//! Under `--master` it fills in a [`Handover`] for Spark instead.

mod chunk;
mod columns;
mod erased;
mod factory;
mod order;
mod rebuild;
mod sink;
mod source;
mod table;

pub use self::chunk::{Chunk, Decoded, Original};
pub use self::columns::{
    HIDDEN_KEY, METADATA, changelog_schema, changes_schema, edits_schema, header_fields,
    message_fields, message_metadata_field, metadata_field, raw_message_schema,
};
pub use self::erased::erase;
pub use self::factory::{Connector, Context, Handover};
pub use self::order::{LogPosition, Order};
pub use self::rebuild::{Condition, Replacement, Replay};
pub use self::sink::{
    CommitId, Encoder, Held, Opening, Part, Payload, Refused, Sink, SinkStatus, Staged,
};
pub use self::source::{Demand, Peek, Poll, Progress, Source, Split, Taken, Watch};
pub use self::table::{LiveTable, Log, Refresh, Table, WholeTable};
pub use crate::backlog::Backlog;
