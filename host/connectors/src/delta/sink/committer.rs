//! Commits to a table's log, among other writers.
//!
//! A sink's mark is two `txn` actions in the commit that has its rows: one with the number of the batch,
//! and one with its id. Each attempt is made on a version that bears the mark which this run expects, so
//! of two copies of a job only one can go on.

use delta_kernel::committer::FileSystemCommitter;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::schema::StructField;
use delta_kernel::snapshot::SnapshotRef;
use delta_kernel::transaction::create_table::create_table;
use delta_kernel::transaction::data_layout::DataLayout;
use delta_kernel::transaction::{CommitResult, Transaction, UpdateTableOperation};
use wasmhost_core::connector::CommitId;
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Error, Result};

use super::fit::{Addition, Wanted, max_length};
use super::statistics::Described;
use crate::delta::columns::Columns;
use crate::delta::files::LiveFile;
use crate::delta::log::{Head, Log, ROOT};

const ENGINE: &str = concat!("wasmhost ", env!("CARGO_PKG_VERSION"));

pub struct Committer {
    log: Log,
    app_id: String,
    wanted: Wanted,
    /// The latest version that it knows, if there is a table, and the mark which that bears.
    head: Option<Head>,
    pub mark: Option<CommitId>,
}

/// What one commit does to the table's files.
pub struct Edit {
    pub added: Vec<Described>,
    pub removed: Vec<LiveFile>,
}

fn id_of(app_id: &str) -> String {
    format!("{app_id}/id")
}

pub fn mark_of(log: &Log, snapshot: &SnapshotRef, app_id: &str) -> Result<Option<CommitId>> {
    let version_of = |app_id: &str| log.with(|engine| snapshot.get_app_id_version(app_id, engine));
    let Some(batch) = version_of(app_id)? else { return Ok(None) };
    Ok(Some(CommitId { batch, id: format!("{:016x}", version_of(&id_of(app_id))?.unwrap_or(0)) }))
}

impl Committer {
    /// Refuses a table that cannot take what is `wanted`. It changes nothing.
    pub fn new(log: Log, app_id: String, wanted: Wanted) -> Result<Self> {
        let (snapshot, mut mark) = (log.latest()?, None);
        if let Some(snapshot) = &snapshot {
            wanted.lacking(&log, snapshot)?;
            mark = mark_of(&log, snapshot, &app_id)?;
        }
        let head = snapshot.map(|snapshot| Head::at(&log, snapshot)).transpose()?;
        Ok(Self { log, app_id, wanted, head, mark })
    }

    /// Creates the table, or adds the columns that it lacks.
    pub fn prepare(&mut self) -> Result<SnapshotRef> {
        loop {
            let Some(snapshot) = self.head.as_ref().map(|head| head.snapshot.clone()) else {
                self.create()?;
                self.head = Some(Head::read(&self.log)?);
                continue;
            };
            let lacking = self.wanted.lacking(&self.log, &snapshot)?;
            if lacking.is_empty() {
                return Ok(snapshot);
            }
            let mut builder =
                snapshot.update_table(UpdateTableOperation::AlterTable, ENGINE, false);
            for Addition { within, field } in lacking {
                builder = builder.add_column_at(within, field);
            }
            let transaction =
                self.log.with(|it| builder.build(it, Box::new(FileSystemCommitter)))?;
            if !self.attempt(transaction)? {
                self.refresh(None)?;
            }
        }
    }

    /// Another writer may be first.
    fn create(&mut self) -> Result<()> {
        let mut builder =
            create_table(ROOT, self.wanted.new_schema(&self.log)?.into(), ENGINE, true);
        if let Some(names) = self.wanted.partition_names() {
            builder = builder.with_data_layout(DataLayout::partitioned(names));
        }
        let created = self.log.with(|it| builder.build(it, Box::new(FileSystemCommitter)));
        match created.and_then(|transaction| self.attempt(transaction)) {
            Err(error) if self.log.latest()?.is_none() => Err(error),
            _ => Ok(()),
        }
    }

    /// Says whether it was committed. If not, another writer has taken its version.
    fn attempt<Kind>(&mut self, transaction: Transaction<Kind>) -> Result<bool> {
        let committed = self.log.with(|engine| match transaction.commit(engine)? {
            CommitResult::Committed(committed) => Ok(committed.post_commit_snapshot().cloned()),
            CommitResult::Conflicted(_) => Ok(None),
            CommitResult::Retryable(failed) => Err(failed.error),
        })?;
        let Some(snapshot) = committed else { return Ok(false) };
        self.head = Some(Head::at(&self.log, snapshot)?);
        Ok(true)
    }

    pub fn snapshot(&self) -> Result<SnapshotRef> {
        self.head.as_ref().map_or_else(|| self.log.snapshot(), |head| Ok(head.snapshot.clone()))
    }

    /// Catches up with other writers. A copy of this job may have published the batch that is `awaited`.
    fn refresh(&mut self, awaited: Option<&CommitId>) -> Result<SnapshotRef> {
        let mut head = self.head.clone().map_or_else(|| Head::read(&self.log), Ok)?;
        let (log, known) = (&self.log, head.snapshot.clone());
        if head.refresh(log)? {
            self.check_unchanged(&known, &head.snapshot)?;
            let mark = mark_of(log, &head.snapshot, &self.app_id)?;
            if mark != self.mark && (awaited.is_none() || mark.as_ref() != awaited) {
                let app_id = &self.app_id;
                return Err(Error::Failed(format!(
                    "another process is writing to {log} as `{app_id}`"
                )));
            }
            self.mark = mark;
        }
        Ok(self.head.insert(head).snapshot.clone())
    }

    /// Refuses a change to the table that the files of this run do not allow for.
    fn check_unchanged(&self, known: &SnapshotRef, latest: &SnapshotRef) -> Result<()> {
        let (old, new) = (known.table_configuration(), latest.table_configuration());
        if (old.metadata(), old.protocol()) == (new.metadata(), new.protocol()) {
            return Ok(());
        } else if old.metadata().id() != new.metadata().id() {
            return Err(Error::Failed(format!("{} was made anew while the job ran", self.log)));
        }
        self.wanted.lacking(&self.log, latest)?;
        let (before, now) = (Columns::of(known), Columns::of(latest));
        let is_moved = |name: &String| {
            before.physical_name(name).is_some_and(|it| Some(it) != now.physical_name(name))
        };
        let (rules, schema) =
            (|it: &StructField| (it.is_nullable(), max_length(it)), latest.schema());
        let has_other_rules = |old: &StructField| {
            schema.field(old.name()).is_some_and(|new| rules(new) != rules(old))
        };
        if known.schema().fields().any(has_other_rules)
            || old.logical_partition_columns() != new.logical_partition_columns()
            || self.wanted.columns.iter().any(|field| is_moved(field.name()))
        {
            return Err(Error::Failed(format!(
                "the columns of {} were changed while the job ran",
                self.log
            )));
        }
        Ok(())
    }

    /// Commits what `plan` makes of the latest version, as often as another writer is first. With a
    /// `mark` it does nothing if the table bears that already, and without one it changes no row.
    pub fn commit(
        &mut self,
        mark: Option<&CommitId>,
        operation: UpdateTableOperation,
        mut plan: impl FnMut(&SnapshotRef) -> Result<Option<Edit>>,
    ) -> Result<()> {
        loop {
            let snapshot = self.refresh(mark)?;
            if mark.is_some() && self.mark.as_ref() == mark {
                return Ok(());
            }
            let Some(Edit { added, removed }) = plan(&snapshot)? else { return Ok(()) };
            let columns = Columns::of(&snapshot);
            let mut builder =
                snapshot.clone().update_table(operation.clone(), ENGINE, mark.is_some());
            if let Some(CommitId { batch, id }) = mark {
                let id = u64::from_str_radix(id, 16).unwrap_or(0).cast_signed();
                builder = builder.with_transaction_id(&self.app_id, *batch);
                builder = builder.with_transaction_id(id_of(&self.app_id), id);
            }
            // Another writer's DELETE or MERGE then need not fail over this commit.
            if self.wanted.key.is_none()
                && removed.is_empty()
                && !added.is_empty()
                && !self.wanted.is_complete
            {
                builder = builder.with_blind_append();
            }
            let mut transaction =
                self.log.with(|it| builder.build(it, Box::new(FileSystemCommitter)))?;
            let indexed = transaction.stats_columns();
            for file in added {
                file.check_not_null(&snapshot, &columns)
                    .map_err(|error| error.within(&self.log))?;
                transaction
                    .add_files(Box::new(ArrowEngineData::new(file.action(&columns, &indexed)?)));
            }
            removed.iter().for_each(|file| transaction.remove_files(file.removal()));
            if self.attempt(transaction)? {
                self.mark = mark.cloned().or(self.mark.take());
                mark.into_iter().for_each(|_| FailurePoint::Marked.pass());
                return Ok(());
            }
        }
    }
}
