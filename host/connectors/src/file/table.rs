//! A file or a folder as a table: read whole, and again whenever it changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use wasmhost_core::Result;
use wasmhost_core::connector::{Decoded, Refresh, Watch, WholeTable};
use wasmhost_formats::{Finality, Told, Trouble, listed};

use super::input::Input;
use super::listing::{Found, Listing};
use super::prefix::UNAVAILABLE;
use super::watcher::{BRIEFLY_QUIET, Watcher, tell_of_wait};

/// A table is held in memory, and Arrow's offsets have 32 bits.
pub const MAX_BYTES: usize = 1 << 30;
pub const TOO_LARGE: &str = "a table may hold at most 1 GiB";
/// In an object store, where each look is paid for, a table is looked at no more often.
pub const LISTING_INTERVAL: Duration = Duration::from_secs(5);

pub struct FileTable {
    input: Arc<Input>,
    watcher: Watcher,
    /// The files as they were when they were last read, well or badly.
    loaded: Option<Listing>,
    told: Told,
    /// What the last look at an object store showed, and when.
    listed: Option<(Listing, Instant)>,
}

impl FileTable {
    pub fn new(input: Arc<Input>) -> Self {
        Self {
            input,
            watcher: Watcher::default(),
            loaded: None,
            told: Told::default(),
            listed: None,
        }
    }

    fn list(&self) -> Result<Listing> {
        let listing = self.input.files.list();
        self.input.files.check().map(|()| listing)
    }

    /// A table of several objects is replaced one at a time, so a new listing must last a while.
    fn objects_settle_in(&mut self, listing: &Listing) -> Duration {
        let Some(prefix) = &self.input.files.prefix else { return Duration::ZERO };
        let is_new = self.listed.as_ref().is_none_or(|(last, _)| last != listing);
        if is_new || self.loaded.as_ref() == Some(listing) {
            self.listed = Some((listing.clone(), Instant::now()));
        }
        let may_be_half = self.loaded.is_some() && !prefix.is_object;
        let since = self.listed.as_ref().filter(|_| may_be_half).map(|(_, since)| since.elapsed());
        since.map_or(Duration::ZERO, |since| BRIEFLY_QUIET.saturating_sub(since))
    }

    fn load(&mut self, listing: &Listing) -> Result<Refresh> {
        if let Some((path, cause)) = listing.errors.first() {
            return Ok(Refresh::Broken(format!("{}: {cause}", path.display())));
        }
        let (mut parts, mut bytes) = (Vec::new(), 0);
        let mut files = listing.files.iter().filter(|file| file.stamp.size > 0).peekable();
        // In an object store, a misspelt path looks the same.
        if self.input.files.prefix.is_some() && files.peek().is_none() {
            return Ok(Refresh::Broken(format!(
                "{} holds no objects",
                self.input.files.root.display()
            )));
        }
        loop {
            self.input.files.prefetch(files.clone());
            let Some(file) = files.next() else { break };
            if let Some(setback) =
                self.read(file, files.peek().is_none(), &mut parts, &mut bytes)?
            {
                return Ok(setback);
            }
        }
        Ok(Refresh::Loaded(concat_batches(&self.input.schema, &parts)?))
    }

    /// Adds a file's rows to `parts`, or says why it cannot. One bad record spoils a table, since
    /// every row that would have matched it would silently get another answer.
    fn read(
        &mut self,
        file: &Found,
        is_newest: bool,
        parts: &mut Vec<RecordBatch>,
        bytes: &mut usize,
    ) -> Result<Option<Refresh>> {
        let broken = |cause: &dyn std::fmt::Display| {
            Ok(Some(Refresh::Broken(format!("{}: {cause}", file.path.display()))))
        };
        let finality = self.watcher.finality(file);
        let wait = self.watcher.advances_in(file);
        let unended = || {
            (finality < Finality::Final).then(|| {
                tell_of_wait(file);
                Refresh::Writing(wait)
            })
        };
        let mut reader = match self.input.open(file, self.input.beginning(), finality) {
            Ok(reader) => reader,
            Err(Trouble::Refused(cause)) => return broken(&cause),
            Err(Trouble::Incomplete) => return Ok(unended()),
            Err(Trouble::Changed) if file.object.is_some() => return broken(&UNAVAILABLE),
            Err(Trouble::Changed) => return Ok(None),
        };
        // Its rows are joined as they are, so only an older file may lack a column.
        if is_newest && !reader.remarks.lacking.is_empty() {
            return broken(&format!("its header lacks {}", listed(&reader.remarks.lacking)));
        }
        self.input.remark_on(&reader, &mut self.told);
        loop {
            let chunk = match reader.next_chunk() {
                Ok(Some(chunk)) => chunk,
                Ok(None) | Err(Trouble::Changed) => return Ok(None),
                Err(Trouble::Incomplete) => return Ok(unended()),
                Err(Trouble::Refused(cause)) => return broken(&cause),
            };
            let Decoded { rows, failures } = chunk.decode()?;
            if let Some((record, reason)) = failures.into_sorted().first() {
                return Ok(chunk
                    .originals(&[*record])
                    .first()
                    .map(|original| Refresh::Broken(format!("{}: {reason}", original.position))));
            }
            *bytes += chunk.size();
            if *bytes > MAX_BYTES {
                return broken(&TOO_LARGE);
            }
            parts.push(rows);
        }
    }
}

impl WholeTable for FileTable {
    fn schema(&self) -> SchemaRef {
        self.input.schema.clone()
    }

    fn open(&mut self, watch: &Watch) -> Result<()> {
        self.watcher = Watcher::start(&self.input.files, BRIEFLY_QUIET, watch);
        Ok(())
    }

    fn refresh(&mut self) -> Result<Refresh> {
        self.watcher.take_news();
        if self.listed.as_ref().is_some_and(|(listing, when)| {
            when.elapsed() < LISTING_INTERVAL && self.loaded.as_ref() == Some(listing)
        }) {
            return Ok(Refresh::Unchanged);
        }
        let listing = self.list()?;
        let wait = self.objects_settle_in(&listing);
        if self.loaded.as_ref() == Some(&listing) {
            return Ok(Refresh::Unchanged);
        } else if !wait.is_zero() {
            return Ok(Refresh::Writing(wait));
        }
        let waits = listing.files.iter().map(|file| self.watcher.settles_in(file));
        if let Some(wait) = waits.max().filter(|wait| !wait.is_zero()) {
            return Ok(Refresh::Writing(wait));
        }
        let refresh = self.load(&listing)?;
        if self.list()? != listing {
            // It changed under our hands, so what was read may be half of each version.
            return Ok(Refresh::Writing(Duration::ZERO));
        }
        if !matches!(refresh, Refresh::Writing(_)) {
            self.loaded = Some(listing);
        }
        Ok(refresh)
    }
}
