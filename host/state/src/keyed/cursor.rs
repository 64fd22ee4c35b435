//! Reads the runs of a map as one, in the order of their keys.

use wasmhost_core::Result;
use wasmhost_core::packed::compare;

use super::blocks::Blocks;
use super::run_cursor::{Backward, Entry, Forward};
use super::runs::Runs;

/// A place in a store. It is quickest for keys that ascend, and does not see pending changes. It may or may
/// not see those that are stored while it is open.
pub struct Cursor<'a> {
    runs: &'a Runs,
    /// The [arrangement](Runs::arrangement) for which it has opened `each`.
    arrangement: Option<u64>,
    /// One for each run, the newest first.
    each: Vec<Forward>,
    /// Which of those has its entry.
    leader: Option<usize>,
    /// The first key that it can find without going back.
    sought: Vec<u8>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(runs: &'a Runs) -> Self {
        Self { runs, arrangement: None, each: Vec::new(), leader: None, sought: Vec::new() }
    }

    /// For only `some` of the `runs`, the oldest first.
    pub(super) fn over(runs: &'a Runs, some: Vec<Blocks>) -> Self {
        let each = some.into_iter().rev().map(Forward::new).collect();
        Self { arrangement: Some(runs.arrangement()), each, ..Self::new(runs) }
    }

    /// Moves to the first entry whose key is `key` or later.
    pub fn seek(&mut self, key: &[u8]) -> Result<Option<Entry<'_>>> {
        if self.arrangement != Some(self.runs.arrangement()) {
            *self = Self::over(self.runs, self.runs.all()?);
        }
        match compare(key, &self.sought).is_lt() {
            true => self.each.iter_mut().try_for_each(|run| run.seek_back(key))?,
            false => self.each.iter_mut().try_for_each(|run| run.seek(key))?,
        }
        key.clone_into(&mut self.sought);
        Ok(self.least())
    }

    /// Moves to the entry after the one that it last gave.
    pub fn advance(&mut self) -> Result<Option<Entry<'_>>> {
        let Some(leader) = self.leader else { return Ok(None) };
        let Some((key, _)) = self.each[leader].entry() else { return Ok(None) };
        key.clone_into(&mut self.sought);
        self.each[leader].advance()?;
        for older in &mut self.each[leader + 1..] {
            if older.entry().is_some_and(|(key, _)| compare(key, &self.sought).is_eq()) {
                older.advance()?;
            }
        }
        self.sought.push(0);
        if self.arrangement != Some(self.runs.arrangement()) {
            return self.seek(&self.sought.clone());
        }
        Ok(self.least())
    }

    /// Of equal keys, that of the newest run counts.
    #[inline]
    fn least(&mut self) -> Option<Entry<'_>> {
        let entries = self.each.iter().enumerate().filter_map(|(at, run)| Some((at, run.entry()?)));
        let least = entries.min_by(|(_, (a, _)), (_, (b, _))| compare(a, b));
        self.leader = least.map(|(at, _)| at);
        least.map(|(_, entry)| entry)
    }

    /// Shows `visit` the entries from `first` on, for as long as it says true.
    pub fn scan(
        &mut self,
        first: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut entry = self.seek(first)?;
        while let Some((key, value)) = entry
            && visit(key, value)?
        {
            entry = self.advance()?;
        }
        Ok(())
    }

    /// As [`scan`](Self::scan), for only the entries whose keys begin with `prefix`.
    pub fn scan_prefix(
        &mut self,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        self.scan(prefix, |key, value| Ok(key.starts_with(prefix) && visit(key, value)?))
    }

    /// Shows `visit` the entries before `end`, the last first, for as long as it says true. It must not
    /// store anything.
    pub fn scan_back(
        &self,
        end: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let each = self.runs.all()?.into_iter().map(|run| Backward::new(run, end));
        let (mut each, mut shown) = (each.collect::<Result<Vec<_>>>()?, Vec::new());
        // Of equal keys this gives the last, which is that of the newest run.
        while let Some((key, value)) = each.iter().filter_map(Backward::entry).max_by_key(|it| it.0)
            && visit(key, value)?
        {
            key.clone_into(&mut shown);
            for run in &mut each {
                if run.entry().is_some_and(|(key, _)| *key == *shown) {
                    run.retreat()?;
                }
            }
        }
        Ok(())
    }

    /// The last entry whose key is before `key`.
    pub fn last_before(&self, key: &[u8]) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let mut last = None;
        self.scan_back(key, |key, value| {
            last = Some((key.into(), value.into()));
            Ok(false)
        })?;
        Ok(last)
    }
}
