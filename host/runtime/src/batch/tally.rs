//! What has happened in a batch.

use wasmhost_core::Result;
use wasmhost_sql::plan::Plan;

use crate::output::rejections::Rejection;

pub struct Tally {
    /// For each source, the records read.
    pub records: Vec<u64>,
    /// For each source, the records rejected, and the rows that no one record is to blame for.
    pub rejected: Vec<u64>,
    pub rejected_rows: Vec<u64>,
    /// For each query, the chunks that it has taken.
    pub chunks: Vec<u64>,
    /// For each lookup, the rows that found no match.
    pub unmatched: Vec<u64>,
    /// For each sink.
    pub rows_written: Vec<u64>,
    /// One rejection, to tell the user of.
    pub example: Option<String>,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        Self {
            records: vec![0; plan.sources.len()],
            rejected: vec![0; plan.sources.len()],
            rejected_rows: vec![0; plan.sources.len()],
            chunks: vec![0; plan.queries.len()],
            unmatched: vec![0; plan.lookups.len()],
            rows_written: vec![0; plan.outputs.len()],
            example: None,
        }
    }

    pub fn all_records(&self) -> u64 {
        self.records.iter().sum()
    }

    pub fn all_rejected(&self) -> u64 {
        self.rejected.iter().chain(&self.rejected_rows).sum()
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

    pub fn add_unmatched(&mut self, rows: &[u64]) {
        add(&mut self.unmatched, rows);
    }

    /// Adds a rejected record to `lines`.
    pub fn reject(&mut self, rejection: &Rejection, lines: &mut Vec<u8>) -> Result<()> {
        self.example.get_or_insert_with(|| rejection.to_string());
        rejection.write(lines)
    }
}

fn add(ours: &mut [u64], theirs: &[u64]) {
    ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours += theirs);
}
