//! What a job has last seen of its sources, for `status` alone. It is kept among the counters.

use rusqlite::{OptionalExtension, params};
use wasmhost_core::Result;
use wasmhost_core::connector::Backlog;
use wasmhost_core::declaration::UnreadFields;

use crate::{Commit, Contents};

const BYTES_BEHIND: &str = ":bytes behind";
const RECORDS_BEHIND: &str = ":records behind";
const LAST_BATCH: &str = ":last batch";
/// Followed by the name of a field.
const UNREAD: &str = ":unread:";

impl Contents {
    /// How much input a source had yet to give, if it has said.
    pub fn backlog(&self, source: &str) -> Result<Option<Backlog>> {
        let bytes = self.noted(BYTES_BEHIND, source)?.map(Backlog::Bytes);
        Ok(bytes.or(self.noted(RECORDS_BEHIND, source)?.map(Backlog::Records)))
    }

    /// When the last batch was committed, in seconds since 1970.
    pub fn last_batch_time(&self) -> Result<Option<u64>> {
        self.noted(LAST_BATCH, "")
    }

    /// The fields that a source's records have had, and that no column takes.
    pub fn unread_fields(&self, source: &str) -> Result<Vec<String>> {
        let database = self.database();
        let mut select = database.prepare_cached(
            "SELECT substr(counter, length(?1) + 1) FROM counters WHERE subject = ?2 AND counter GLOB ?1 || '*'",
        )?;
        Ok(select.query_map([UNREAD, source], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    fn noted(&self, counter: &str, subject: &str) -> Result<Option<u64>> {
        let select = "SELECT count FROM counters WHERE counter = ? AND subject = ?";
        let count = self.database().query_one(select, [counter, subject], |row| row.get(0));
        Ok(count.optional()?.map(i64::unsigned_abs))
    }
}

impl Commit<'_> {
    /// Notes how much input a source has yet to give.
    pub fn set_backlog(&self, source: &str, backlog: Backlog) -> Result<()> {
        match backlog {
            Backlog::Bytes(bytes) => self.note(BYTES_BEHIND, source, bytes),
            Backlog::Records(records) => self.note(RECORDS_BEHIND, source, records),
        }
    }

    /// Notes that this commit is a batch, at so many `seconds` since 1970.
    pub fn set_batch_time(&self, seconds: u64) -> Result<()> {
        self.note(LAST_BATCH, "", seconds)
    }

    /// Adds to the fields of a source that no column takes.
    pub fn add_unread_fields(&self, source: &str, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let known = self.unread_fields(source)?;
        let new = names.iter().filter(|name| !known.contains(name));
        let mut new = new.take(UnreadFields::MAX.saturating_sub(known.len()));
        new.try_for_each(|name| self.note(&format!("{UNREAD}{name}"), source, 0))
    }

    /// Forgets one that a column takes by now.
    pub fn remove_unread_field(&self, source: &str, name: &str) -> Result<()> {
        let delete = "DELETE FROM counters WHERE counter = ? || ? AND subject = ?";
        self.run(delete, params![UNREAD, name, source])
    }

    /// It changes nothing unless it must, since a commit that changes nothing costs nothing.
    fn note(&self, counter: &str, subject: &str, count: u64) -> Result<()> {
        self.run(
            "INSERT INTO counters VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = ?3 WHERE count <> ?3",
            params![counter, subject, count as i64],
        )
    }
}
