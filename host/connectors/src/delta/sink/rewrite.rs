//! Makes new files for a table from rows that were read, for an upsert or a compaction.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use wasmhost_core::connector::CommitId;
use wasmhost_core::pool::Pool;
use wasmhost_core::scratch::ScratchFolder;
use wasmhost_core::{Error, Failures, Result};

use super::DATA;
use super::layout::Layout;
use super::statistics::{Described, NewFile, describe};
use crate::delta::columns::Columns;
use crate::delta::log::Log;
use crate::rolling::{FilePart, Files, Placement, Roller};

/// A change to one key rewrites its whole file, so those of a keyed table are kept short.
const MAX_KEYED_ROWS: u64 = 250_000;

/// How a sink makes such files.
#[derive(Clone)]
pub struct Rewriting {
    pub log: Log,
    pub files: Files,
    pub max_rows: u64,
    pool: Pool,
}

impl Rewriting {
    pub fn new(log: Log, files: &Files, is_keyed: bool, pool: &Pool) -> Self {
        let files = Files { suffix: DATA.into(), is_complete: false, ..files.clone() };
        Self {
            log,
            files,
            max_rows: if is_keyed { MAX_KEYED_ROWS } else { u64::MAX },
            pool: pool.clone(),
        }
    }

    /// For a table with these `columns`. The files are named for `batch`.
    pub fn begin(&self, columns: &Columns, batch: &CommitId) -> Result<Rewriter<'_>> {
        let (drafts, store) = (ScratchFolder::new()?, &self.log.store);
        let placement = Placement::Final(store.clone());
        Ok(Rewriter {
            rewriting: self,
            roller: Roller::new(self.files.clone(), drafts.path().into(), placement, &self.pool),
            layout: Layout::new(columns.clone(), store),
            batch: batch.clone(),
            rows: HashMap::new(),
            _drafts: drafts,
        })
    }
}

pub struct Rewriter<'a> {
    rewriting: &'a Rewriting,
    roller: Roller,
    layout: Layout,
    batch: CommitId,
    /// Those of each partition since its file was ended.
    rows: HashMap<String, u64>,
    _drafts: ScratchFolder,
}

impl Rewriter<'_> {
    /// `rows` have the table's logical columns.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let mut failures = Failures::default();
        let rows = self.layout.conform(rows, &mut failures)?;
        let routes = self.layout.routes(&rows, &mut failures)?;
        if let Some((_, reason)) = failures.into_sorted().first() {
            return Err(Error::Failed(format!(
                "cannot rewrite a row of {}: {reason}",
                self.rewriting.log
            )));
        }
        let counts = routes.iter().map(|(route, own)| (route.as_str(), own.len()));
        for (route, more) in counts.chain(routes.is_empty().then_some(("", rows.num_rows()))) {
            let count = self.rows.entry(route.into()).or_default();
            if *count + more as u64 > self.rewriting.max_rows {
                self.roller.end_file(&self.batch, route)?;
                *count = 0;
            }
            *count += more as u64;
        }
        self.roller.write(&self.batch, FilePart::Rows(self.layout.contents(&rows)?, routes))
    }

    pub fn finish(mut self) -> Result<Vec<Described>> {
        let made = self.roller.stage(&self.batch)?;
        describe(&self.rewriting.log, &Vec::from_iter(made.into_iter().map(NewFile::from)))
    }
}
