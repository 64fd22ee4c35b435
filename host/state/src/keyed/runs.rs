//! One ordered map, as sorted runs that are merged bit by bit: a log-structured merge tree.
//!
//! ```text
//! run 0  ██████████████████████████   the oldest
//! run 3            ████████████████   being merged into run 0, from its first key on
//! run 4  ███                          the newest, which takes all writes
//! ```
//!
//! A key has the value of the newest run that has it. Most maps never have a second run: one is begun
//! only for many scattered keys, each of which would have a block of the newest rewritten.
//!
//! A key is deleted from all runs at once. So there are no tombstones for a scan to wade through, and what
//! expires frees its room at once.
//!
//! Run `n` of the map `id` has the blocks of `id + (n << 40)`. In the place of run 1 is a map whose empty key lists
//! the later ones, the oldest first: for each its number, and 1 if it is being merged or else 0. This is part of the
//! checkpoint's format.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wasmhost_core::Result;
use wasmhost_core::pool::Pool;

use super::Change;
use super::block::{BLOCK_BYTES, Entries};
use super::blocks::Blocks;
use super::cursor::Cursor;
use super::run_cursor::Forward;
use super::sieve::Sieve;

const LIST: u8 = 1;

/// Each run makes reading dearer, so none is begun for fewer changes, or above a run of fewer blocks.
const MIN_SCATTERED_CHANGES: usize = if cfg!(test) { 64 } else { 1024 };
const MIN_BLOCKS: u32 = if cfg!(test) { 2 } else { 256 };
/// In so many places the changes are held against the blocks, and each counts for at most so many.
const SAMPLES: usize = 16;
const MAX_BLOCKS_OF_A_SAMPLE: usize = 4;

/// Runs are merged into an older one once they are so many times its size. For the oldest that is less, which
/// bounds the room that replaced values take.
const GROWTH: u64 = 2;
const GROWTH_OF_OLDEST: u64 = 1;
/// A write pays for each merge that is under way, by moving so many times its own size.
const MERGED_PER_WRITTEN: usize = 2;
const MIN_MERGED_BYTES: usize = 2 * BLOCK_BYTES;

pub struct Runs {
    oldest: Blocks,
    pub sieve: Arc<Sieve>,
    arrangement: AtomicU64,
    pub pool: Pool,
}

struct Run {
    number: u8,
    /// It is being moved into the nearest older run that is not.
    is_merging: bool,
    blocks: Blocks,
}

impl Runs {
    pub fn new(oldest: Blocks, sieve: Arc<Sieve>, pool: &Pool) -> Self {
        Self { oldest, sieve, arrangement: 0.into(), pool: pool.clone() }
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor::new(self)
    }

    /// A number that changes when a run is begun, or keys move from one to another.
    #[inline]
    pub fn arrangement(&self) -> u64 {
        self.arrangement.load(Relaxed)
    }

    /// The oldest first.
    pub fn all(&self) -> Result<Vec<Blocks>> {
        Ok(self.list()?.into_iter().map(|run| run.blocks).collect())
    }

    fn blocks(&self, number: u8) -> Blocks {
        Blocks { id: self.oldest.id + (i64::from(number) << 40), ..self.oldest.clone() }
    }

    fn run(&self, number: u8, is_merging: bool) -> Run {
        Run { number, is_merging, blocks: self.blocks(number) }
    }

    fn list(&self) -> Result<Vec<Run>> {
        let mut list = Forward::new(self.blocks(LIST));
        list.seek(&[])?;
        let later = list.entry().unwrap_or_default().1.as_chunks().0.iter();
        let later = later.map(|[number, is_merging]| self.run(*number, *is_merging == 1));
        Ok([self.run(0, false)].into_iter().chain(later).collect())
    }

    fn set_list(&self, runs: &[Run]) -> Result<()> {
        self.arrangement.fetch_add(1, Relaxed);
        let later = runs[1..].iter().flat_map(|run| [run.number, run.is_merging.into()]);
        self.blocks(LIST).write(&[Change::set(&[], &Vec::from_iter(later))], &self.pool)
    }

    pub fn last_key(&self) -> Result<Option<Vec<u8>>> {
        self.all()?.iter().try_fold(None, |last, run| Ok(last.max(run.last_key()?)))
    }

    /// Its keys.
    pub fn count(&self) -> Result<u64> {
        if let [only] = &self.all()?[..] {
            return only.count();
        }
        let mut count = 0;
        self.cursor().scan(&[], |_, _| {
            count += 1;
            Ok(true)
        })?;
        Ok(count)
    }

    pub fn clear(&self) -> Result<()> {
        self.arrangement.fetch_add(1, Relaxed);
        self.sieve.reset();
        self.all()?.iter().chain([&self.blocks(LIST)]).try_for_each(Blocks::clear)
    }

    /// Takes the entries of a map in another database, in place of its own.
    pub fn copy_from(&self, other: &Self) -> Result<()> {
        self.clear()?;
        let mut numbers = other.list()?.into_iter().map(|run| run.number).chain([LIST]);
        numbers.try_for_each(|number| self.blocks(number).copy_from(&other.blocks(number)))
    }

    /// Applies `changes`, whose keys ascend.
    pub fn write(&self, changes: &[Change]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut runs = self.list()?;
        if are_scattered(changes, &runs[runs.len() - 1].blocks)? {
            self.begin_run(&mut runs)?;
        }
        let (older, newest) = runs.split_at(runs.len() - 1);
        newest[0].blocks.write(changes, &self.pool)?;
        self.sieve.add(changes.iter().filter(|it| it.value.is_some()).map(|it| it.key));
        if older.is_empty() {
            return Ok(());
        }
        let deletes = Vec::from_iter(changes.iter().copied().filter(|it| it.value.is_none()));
        older.iter().try_for_each(|run| run.blocks.write(&deletes, &self.pool))?;
        let bytes = MIN_MERGED_BYTES.max(MERGED_PER_WRITTEN * size(changes));
        let mut emptied = Vec::new();
        for merge in older.chunk_by(|_, next| next.is_merging).filter(|runs| runs.len() > 1) {
            if self.merge(&merge[1..], &merge[0].blocks, bytes)? {
                emptied.extend(merge[1..].iter().map(|run| run.number));
            }
        }
        runs.retain(|run| !emptied.contains(&run.number));
        if emptied.is_empty() { Ok(()) } else { self.set_list(&runs) }
    }

    /// Adds one to `runs`, and has those merged that have outgrown an older one.
    fn begin_run(&self, runs: &mut Vec<Run>) -> Result<()> {
        let is_free = |number: &u8| runs.iter().all(|run| run.number != *number);
        let Some(number) = (LIST + 1..=u8::MAX).find(is_free) else { return Ok(()) };
        let (mut newer_blocks, mut first_merged) = (0, runs.len());
        for (at, run) in runs.iter().enumerate().rev().take_while(|(_, run)| !run.is_merging) {
            let blocks = run.blocks.count_blocks(u32::MAX)?;
            if newer_blocks >= blocks * if at == 0 { GROWTH_OF_OLDEST } else { GROWTH } {
                first_merged = at + 1;
            }
            newer_blocks += blocks;
        }
        runs[first_merged..].iter_mut().for_each(|run| run.is_merging = true);
        runs.push(self.run(number, false));
        self.set_list(runs)
    }

    /// Moves about so many `bytes` from the front of `sources` into `target`. Says whether that was all.
    fn merge(&self, sources: &[Run], target: &Blocks, bytes: usize) -> Result<bool> {
        let mut cursor = Cursor::over(self, sources.iter().map(|it| it.blocks.clone()).collect());
        let (mut moved, mut room, mut end) = (Entries::default(), bytes, None);
        cursor.scan(&[], |key, value| {
            moved.push(key, value);
            room = room.saturating_sub(key.len() + value.len());
            end = (room == 0).then(|| key.to_vec());
            Ok(end.is_none())
        })?;
        let changes = moved.iter().map(|(key, value)| Change::set(key, value));
        target.write(&Vec::from_iter(changes), &self.pool)?;
        self.arrangement.fetch_add(1, Relaxed);
        sources.iter().try_for_each(|run| match &end {
            Some(end) => run.blocks.clear_through(end),
            None => run.blocks.clear(),
        })?;
        Ok(end.is_none())
    }
}

fn size(changes: &[Change]) -> usize {
    changes.iter().map(|it| it.key.len() + it.value.map_or(0, <[u8]>::len)).sum()
}

/// Whether `changes` would have over twice their own size rewritten in `run`, and a new run would spare that.
fn are_scattered(changes: &[Change], run: &Blocks) -> Result<bool> {
    let deletes = || changes.iter().filter(|it| it.value.is_none()).count();
    if changes.len() < MIN_SCATTERED_CHANGES
        || run.count_blocks(MIN_BLOCKS)? < MIN_BLOCKS.into()
        || deletes() > changes.len() / 8
    {
        return Ok(false);
    }
    // So many changes fill half a block.
    let stride = (BLOCK_BYTES / 2 * changes.len() / size(changes).max(1)).min(changes.len() / 2);
    let mut blocks = 0;
    for first in (0..SAMPLES).map(|sample| sample * (changes.len() - stride) / SAMPLES) {
        let (from, to) = (changes[first].key, changes[first + stride].key);
        blocks += run.count_between(from, to, stride.min(MAX_BLOCKS_OF_A_SAMPLE) as u32)?;
    }
    Ok(blocks > SAMPLES as u64)
}
