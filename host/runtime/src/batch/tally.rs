//! What has happened in a batch.

use typed_index_collections::{TiSlice, TiVec, ti_vec};
use wasmhost_core::Result;
use wasmhost_sql::plan::{LookupId, Plan, QueryId, SinkId, SourceId};

use crate::output::rejections::Rejection;
use crate::recent_share::Share;

pub struct Tally {
    pub records: TiVec<SourceId, u64>,
    /// The records rejected, and the rows that no one record is to blame for.
    pub rejected: TiVec<SourceId, u64>,
    pub rejected_rows: TiVec<SourceId, u64>,
    /// The rejections of a version of a plugin that is rolled back for them.
    pub excused: u64,
    /// The chunks that each query has taken.
    pub chunks: TiVec<QueryId, u64>,
    /// The rows that found no match.
    pub unmatched: TiVec<LookupId, u64>,
    pub rows_written: TiVec<SinkId, u64>,
    /// One rejection, to tell the user of.
    pub example: Option<String>,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        Self {
            records: ti_vec![0; plan.sources.len()],
            rejected: ti_vec![0; plan.sources.len()],
            rejected_rows: ti_vec![0; plan.sources.len()],
            excused: 0,
            chunks: ti_vec![0; plan.queries.len()],
            unmatched: ti_vec![0; plan.lookups.len()],
            rows_written: ti_vec![0; plan.outputs.len()],
            example: None,
        }
    }

    pub fn all_records(&self) -> u64 {
        self.records.iter().sum()
    }

    pub fn all_rejected(&self) -> u64 {
        self.rejected.iter().chain(&self.rejected_rows).sum()
    }

    /// What counts towards `--max-rejected`.
    pub fn share_rejected(&self) -> Share {
        Share { all: self.all_records(), bad: self.all_rejected().saturating_sub(self.excused) }
    }

    pub fn absorb(&mut self, other: Self) {
        add(&mut self.records, &other.records);
        add(&mut self.rejected, &other.rejected);
        add(&mut self.rejected_rows, &other.rejected_rows);
        add(&mut self.chunks, &other.chunks);
        add(&mut self.rows_written, &other.rows_written);
        self.add_unmatched(&other.unmatched);
        self.example = self.example.take().or(other.example);
    }

    pub fn add_unmatched(&mut self, rows: &TiSlice<LookupId, u64>) {
        add(&mut self.unmatched, rows);
    }

    /// Adds a rejected record to `lines`.
    pub fn reject(&mut self, rejection: &Rejection, lines: &mut Vec<u8>) -> Result<()> {
        self.example.get_or_insert_with(|| rejection.to_string());
        rejection.write(lines)
    }
}

fn add<Id>(ours: &mut TiSlice<Id, u64>, theirs: &TiSlice<Id, u64>) {
    ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours += theirs);
}
