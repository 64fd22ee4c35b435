//! How rows move: along the `stages` of an edge, with a `context`, and through each `operator`.
//!
//! Every row carries the number of its record. A stage notes the rows that fail, and all rows of those
//! records are dropped before the next. `steps` are the stages without state. Of those, a `lookup_join`
//! searches a `lookup`, which has an `index`, perhaps of `ranges`, or a `stored_index`. `shared` keeps what queries have in common.
//! Where rows can change, a `ledger` ends the edge, and knows them by their `serials`.
//! `edits` are the changes of a database.

pub mod context;
pub mod counted;
pub mod edits;
pub mod index;
pub mod ledger;
pub mod lookup;
mod lookup_join;
pub mod operator;
mod ranges;
pub mod serials;
pub mod shared;
pub mod stages;
mod steps;
pub mod stored_index;
pub mod watermark;

/// How many stored rows or groups go through the rest of a query at a time.
pub const PAGE: usize = 4096;
