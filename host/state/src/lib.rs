//! What a job remembers: one SQLite database, in a folder that only its owner can read.
//!
//! - A [`Checkpoint`] is that `folder`, locked by the job that runs on it. A job without one runs the
//!   same code on a temporary database. A [`Snapshot`] looks in from outside. Both give [`Contents`].
//! - Its [`Place`] may be an object store. The folder is then a [`Replica`], whose commits go there.
//! - A [`Commit`] is the one transaction in which a batch is stored.
//! - A [`Store`] is the state interface, and all that an operator sees of this crate: keys in order,
//!   read and written in batches, with expiry. [`entries`] says how groups and rows lie in one.
//! - A [`Descriptor`] says what a store holds. The [`Layout`] of a job lists its stores, and a restart
//!   compares that with the stored one. A rebuild ends with a `transfer` of stores.
//! - A [`Release`] says which versions of a plugin are kept, as [`Components`].
//! - [`TableRows`] are those of a table that follows a database. `lineage` knows a query from run to
//!   run, and `status` keeps what only the command of that name reads.
//! - `migration` brings older formats up to date. `pages` and `witness` notice damage.

mod checkpoint;
mod commit;
mod components;
mod contents;
mod descriptor;
pub mod entries;
mod folder;
mod keyed;
mod layout;
mod lineage;
mod migration;
mod pages;
mod place;
mod releases;
mod replica;
mod snapshot;
mod status;
mod table_rows;
mod transfer;
mod varint;
mod witness;

pub use checkpoint::Checkpoint;
pub use commit::Commit;
pub use components::Components;
pub use contents::{Contents, Counter, FORMAT, REJECTED, StoredOutput};
pub use descriptor::{Column, Descriptor, Expiry, StateKind};
pub use folder::is_vacant;
pub use keyed::{Change, Cursor, Entries, Store, Values};
pub use layout::{Layout, Placed, QueryLayout, StoreLayout, advise_rebuild};
pub use lineage::QueryText;
pub use place::{Place, is_in_use};
pub use releases::{Probation, Release};
pub use replica::{Replica, running_epoch};
pub use snapshot::Snapshot;
pub use table_rows::TableRows;
