//! A table for lookup joins: its latest version, read whole.

use std::time::Instant;

use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use delta_kernel::snapshot::SnapshotRef;
use wasmhost_core::connector::{Refresh, Watch, WholeTable};
use wasmhost_core::{Error, Result};

use super::files::LiveFile;
use super::log::Head;
use super::scan::Scan;
use crate::file::table::{LISTING_INTERVAL, MAX_BYTES, TOO_LARGE};
use crate::store::Store;

pub struct DeltaTable {
    scan: Scan,
    /// What was last read, and when it was last found to be the latest.
    loaded: Option<(Head, Instant)>,
}

impl DeltaTable {
    pub fn new(scan: Scan) -> Self {
        Self { scan, loaded: None }
    }

    /// The latest version, unless that has been read.
    fn news(&mut self) -> Result<Option<SnapshotRef>> {
        let log = &self.scan.log;
        let Some((head, when)) = &mut self.loaded else {
            let (head, _) = self.loaded.insert((Head::read(log)?, Instant::now()));
            return Ok(Some(head.snapshot.clone()));
        };
        if matches!(log.store, Store::Prefix(_)) && when.elapsed() < LISTING_INTERVAL {
            return Ok(None);
        }
        *when = Instant::now();
        Ok(head.refresh(log)?.then(|| head.snapshot.clone()))
    }

    fn load(&mut self) -> Result<Refresh> {
        let Some(snapshot) = self.news()? else { return Ok(Refresh::Unchanged) };
        self.scan.check_columns(&snapshot).map_err(Error::Failed)?;
        let files = LiveFile::all(&self.scan.log, &snapshot)?;
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for (at, live) in files.iter().enumerate() {
            self.scan.prefetch(files[at..].iter().map(|it| &it.file))?;
            let mut reader = self.scan.open(&live.file)?;
            while let Some(rows) = reader.next_rows()? {
                bytes += crate::rolling::size_of(&rows);
                if bytes > MAX_BYTES {
                    return Ok(Refresh::Broken(format!("{}: {TOO_LARGE}", self.scan.log)));
                }
                parts.push(rows);
            }
        }
        Ok(Refresh::Loaded(concat_batches(&self.scan.schema, &parts)?))
    }
}

impl WholeTable for DeltaTable {
    fn schema(&self) -> SchemaRef {
        self.scan.schema.clone()
    }

    fn open(&mut self, watch: &Watch) -> Result<()> {
        self.scan.log.watched(watch).map(|log| self.scan.log = log)
    }

    fn refresh(&mut self) -> Result<Refresh> {
        match self.load() {
            Err(error) if !error.is_transient() && !matches!(error, Error::Stopped) => {
                Ok(Refresh::Broken(error.to_string()))
            }
            other => other,
        }
    }
}
