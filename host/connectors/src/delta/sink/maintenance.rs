//! Every few commits, a thread compacts the sink's small files and writes a checkpoint of the log.
//!
//! Neither changes a row, so a failure is only a warning, and the next round tries again.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use delta_kernel::snapshot::SnapshotRef;
use delta_kernel::table_features::TableFeature;
use delta_kernel::transaction::UpdateTableOperation;
use tracing::warn;
use wasmhost_core::connector::CommitId;
use wasmhost_core::{Error, Result, lock};

use super::committer::{Committer, Edit};
use super::rewrite::Rewriting;
use crate::delta::columns::Columns;
use crate::delta::files::LiveFile;
use crate::delta::scan::Scan;
use crate::rolling::is_rolled;

/// Unless the table's `delta.checkpointInterval` says otherwise.
const USUAL_INTERVAL: u64 = 10;
/// Files are merged once a partition has so many of one order of size. So a row is rewritten only a few
/// times, however long the job runs.
const MIN_FILES: usize = 8;
/// All smaller files are of one order.
const TINY_BYTES: u64 = 100_000;

pub struct Maintenance {
    compacts: bool,
    /// Those of this run since the last round.
    commits: u64,
    round: Option<JoinHandle<()>>,
}

impl Maintenance {
    pub fn new(compacts: bool) -> Self {
        Self { compacts, commits: 0, round: None }
    }

    /// Begins a round if one is due, and none is under way.
    pub fn note_commit(
        &mut self,
        committer: &Arc<Mutex<Committer>>,
        rewriting: &Rewriting,
        batch: &CommitId,
    ) {
        self.commits += 1;
        let Ok(snapshot) = lock(committer).snapshot() else { return };
        let interval =
            snapshot.table_properties().checkpoint_interval.map_or(USUAL_INTERVAL, u64::from);
        let unfolded = snapshot.version() - snapshot.log_segment().checkpoint_version.unwrap_or(0);
        if self.commits.max(unfolded) < interval
            || self.round.as_ref().is_some_and(|it| !it.is_finished())
        {
            return;
        }
        // Rows would lose their ids.
        let compacts = self.compacts
            && !snapshot.table_configuration().is_feature_enabled(&TableFeature::RowTracking);
        let (committer, rewriting, batch) = (committer.clone(), rewriting.clone(), batch.clone());
        let round = move || {
            let log = &rewriting.log;
            let compacted =
                if compacts { compact(&snapshot, &committer, &rewriting, &batch) } else { Ok(()) };
            let latest = lock(&committer).snapshot();
            let folded =
                latest.and_then(|it| log.with(|engine| it.checkpoint(engine, None).map(drop)));
            match compacted.and(folded) {
                Ok(()) | Err(Error::Stopped) => {}
                Err(cause) => {
                    warn!("cannot compact {log}, or write a checkpoint of its log: {cause}")
                }
            }
        };
        self.commits = 0;
        self.round = thread::Builder::new().name("delta".into()).spawn(round).ok();
    }

    pub fn wait(&mut self) {
        if let Some(Err(panic)) = self.round.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        self.wait();
    }
}

fn compact(
    snapshot: &SnapshotRef,
    committer: &Mutex<Committer>,
    rewriting: &Rewriting,
    batch: &CommitId,
) -> Result<()> {
    let (log, columns) = (&rewriting.log, Columns::of(snapshot));
    let small = small_files(LiveFile::all(log, snapshot)?, rewriting);
    if small.is_empty() {
        return Ok(());
    }
    let mut rewriter = rewriting.begin(&columns, batch)?;
    let mut scan = Scan::of(log.clone(), columns.clone(), columns.mapping.logical.clone());
    for (at, live) in small.iter().enumerate() {
        scan.prefetch(small[at..].iter().map(|it| &it.file))?;
        let mut reader = scan.open(&live.file)?;
        while let Some(rows) = reader.next_rows()? {
            if log.is_stopping() {
                return Err(Error::Stopped);
            }
            rewriter.write(&rows)?;
        }
    }
    let added = rewriter.finish()?;
    lock(committer).commit(None, UpdateTableOperation::Optimize, |latest| {
        let live =
            HashSet::<_>::from_iter(LiveFile::all(log, latest)?.iter().map(LiveFile::identity));
        let are_unchanged = small.iter().all(|file| live.contains(&file.identity()));
        Ok(are_unchanged.then(|| Edit { added: added.clone(), removed: small.clone() }))
    })
}

/// Those of a sink's files that are worth merging, a partition at a time.
fn small_files(live: Vec<LiveFile>, rewriting: &Rewriting) -> Vec<LiveFile> {
    let is_small = |LiveFile { file, rows, .. }: &LiveFile| {
        file.size < rewriting.files.policy.size / 4 && rows.unwrap_or(0) < rewriting.max_rows / 4
    };
    let mut tiers = BTreeMap::<_, Vec<_>>::new();
    for live in live.into_iter().filter(|it| is_small(it) && is_rolled(it.file.path.as_ref())) {
        let order = live.file.size.max(TINY_BYTES).ilog10();
        tiers.entry((live.file.partition_values.clone(), order)).or_default().push(live);
    }
    tiers.into_values().filter(|tier| tier.len() >= MIN_FILES).flatten().collect()
}
