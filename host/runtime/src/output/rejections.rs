//! Rejected records: the form in which they are kept, and the limit on how many there may be.

use std::borrow::Cow;
use std::fmt;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use typed_index_collections::TiSlice;
use wasmhost_core::checksum::Checksum;
use wasmhost_core::connector::{CommitId, Original};
use wasmhost_core::monitor::RecentRejection;
use wasmhost_core::{Error, Result};
use wasmhost_sql::plan::{Plan, QueryId, SourceId};

use crate::recent_share::{RecentShare, Share};

/// Where they are within a checkpoint.
pub const FOLDER: &str = "rejected";

/// The version of the lines in `rejected/`. Those of version 1 have no checksum.
const FORMAT: u32 = 2;

/// What a line's last field begins with. That has the length and the CRC-32 of all bytes before it.
const CHECKSUM: &str = r#","checksum":"#;

/// How much of a record or a reason the monitor keeps.
const SHOWN_BYTES: usize = 500;

/// The name of the file that begins with those which a batch rejects.
pub fn file_name(batch: &CommitId) -> String {
    format!("part-{batch}.jsonl")
}

/// The number of the batch, if this is a [`file_name`].
pub fn batch_of(name: &str) -> Option<i64> {
    name.strip_prefix("part-")?.strip_suffix(".jsonl")?.split_once('-')?.0.parse().ok()
}

/// A record that did not go through, and why.
pub struct Rejection<'a> {
    pub source: &'a str,
    /// `None` if it could not be parsed, and so reached no query.
    pub query: Option<&'a str>,
    pub original: &'a Original,
    pub reason: &'a str,
}

/// A rejected record as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Line<'a> {
    pub source: Cow<'a, str>,
    pub position: Cow<'a, str>,
    record: Cow<'a, str>,
    pub reason: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Cow<'a, str>>,
    /// Present when `record` is not the exact bytes, since they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_base64: Option<String>,
    #[serde(flatten)]
    context: Cow<'a, serde_json::Map<String, serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<bool>,
    version: u32,
    #[serde(default, skip_serializing)]
    checksum: Option<Cow<'a, str>>,
}

impl Line<'_> {
    /// What stands for the reason of a line that `read` does not understand.
    pub const UNREADABLE: &'static str =
        "the line is damaged, or of a newer wasmhost; if you have edited it, delete its `checksum`";

    pub fn read(json: &[u8]) -> Option<Self> {
        let line: Self = serde_json::from_slice(json).ok()?;
        (line.version <= FORMAT && line.is_intact(json) != Some(false)).then_some(line)
    }

    /// `None` if it has no checksum, or another length than it had. An edit may change that, but a
    /// damaged disk cannot.
    fn is_intact(&self, json: &[u8]) -> Option<bool> {
        let (length, _) = self.checksum.as_ref()?.split_once(':')?;
        let (covered, rest) = json.split_at_checked(length.parse().ok()?)?;
        rest.starts_with(CHECKSUM.as_bytes())
            .then(|| self.checksum == Some(checksum(covered).into()))
    }

    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        serde_json::to_writer(&mut *out, self)?;
        out.pop();
        out.extend(format!("{CHECKSUM}\"{}\"}}\n", checksum(&out[start..])).bytes());
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.retry != Some(false)
    }

    /// Its source, if the job still has it, and the queries that a retry would give its record to.
    /// `names` are what rejected records call the queries.
    pub fn takers(
        &self,
        plan: &Plan,
        names: &TiSlice<QueryId, String>,
    ) -> Option<(SourceId, Vec<QueryId>)> {
        let source = plan.sources.position(|name| name.key() == self.source.to_lowercase())?;
        let takes = |id: &QueryId| {
            plan.queries[*id].reads(source)
                && self.query.as_ref().is_none_or(|it| *it == names[*id])
        };
        Some((source, plan.queries.keys().filter(takes).collect()))
    }

    pub fn into_recent(self) -> RecentRejection {
        let start = |text: &str| match text.split_at(text.floor_char_boundary(SHOWN_BYTES)) {
            (all, "") => all.to_owned(),
            (start, _) => format!("{start}…"),
        };
        RecentRejection {
            time: SystemTime::now(),
            source: self.source.into(),
            position: start(&self.position),
            query: self.query.map(String::from),
            reason: start(&self.reason),
            record: start(&self.record),
        }
    }

    pub fn into_original(self) -> Option<Original> {
        let is_whole = self.is_whole();
        let exact =
            self.record_base64.map(|encoded| BASE64_STANDARD.decode(encoded)).transpose().ok()?;
        // Unless someone has mended the text.
        let exact = exact.filter(|bytes| String::from_utf8_lossy(bytes) == self.record);
        let bytes = exact.unwrap_or_else(|| self.record.into_owned().into());
        let context = self.context.into_owned().into();
        Some(Original { position: self.position.into(), bytes, context, is_whole })
    }
}

fn checksum(bytes: &[u8]) -> String {
    let Checksum { length, crc } = Checksum::default().and(bytes);
    format!("{length}:{crc:08x}")
}

impl Rejection<'_> {
    /// Appends it as one line of JSON.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let Original { position, bytes, context, is_whole } = self.original;
        let line = Line {
            source: self.source.into(),
            position: position.into(),
            record: String::from_utf8_lossy(bytes),
            reason: self.reason.into(),
            query: self.query.map(Cow::from),
            record_base64: str::from_utf8(bytes).is_err().then(|| BASE64_STANDARD.encode(bytes)),
            context: Cow::Borrowed(context),
            retry: (!is_whole).then_some(false),
            version: FORMAT,
            checksum: None,
        };
        line.write(out)
    }
}

/// For a log, which gets no more of the record than the reason quotes.
impl fmt::Display for Rejection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}: {}", self.original.position, self.reason);
        f.write_str(&text.replace(char::is_control, " "))
    }
}

/// Stops a job that rejects more than a share of its recent records.
pub struct RejectionLimit {
    limit: Option<f64>,
    recent: RecentShare,
}

impl RejectionLimit {
    pub fn new(limit: Option<f64>) -> Self {
        Self { limit, recent: RecentShare::default() }
    }

    /// Whether a batch with this share of rejected records must not be committed.
    pub fn is_passed_by(&self, batch: Share) -> bool {
        batch.bad > 0 && self.limit.is_some_and(|limit| self.recent.with(batch).is_over(limit))
    }

    /// Counts a batch in, and fails if it must not be committed.
    pub fn admit(&mut self, batch: Share, example: Option<&str>) -> Result<()> {
        if let Some(example) = example.filter(|_| self.is_passed_by(batch)) {
            let Share { all, bad } = self.recent.with(batch);
            return Err(Error::Failed(format!(
                "{bad} of the last {all} records were rejected, which is over --max-rejected; \
                 the batch was not committed. One of them is {example}"
            )));
        }
        if self.limit.is_some() && batch.all + batch.bad > 0 {
            self.recent.add(batch);
        }
        Ok(())
    }
}
