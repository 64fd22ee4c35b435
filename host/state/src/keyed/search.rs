//! Finds the stored values of many keys at once.

use wasmhost_core::Result;
use wasmhost_core::packed::Packed;

use super::blocks::Blocks;
use super::run_cursor::Forward;
use super::runs::Runs;

/// To sort more keys costs more than to look for the store's last one.
const MIN_SORTED_KEYS: usize = 64;
/// A thread takes so many keys at a time.
const KEYS_AT_ONCE: usize = 1 << 14;

/// What the search for some keys has found.
#[derive(Default)]
struct Hits {
    places: Vec<usize>,
    values: Packed,
    /// About how many blocks it has read for keys that are not there.
    vain_reads: u64,
}

impl Runs {
    /// Seeks the `keys` at these `places`. Shows `found` the place and the value of each that is there.
    pub fn search(
        &self,
        keys: &[&[u8]],
        mut places: Vec<usize>,
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        if places.len() > MIN_SORTED_KEYS {
            // New keys often follow all others, and in a new job all do.
            let last = self.last_key()?;
            places.retain(|at| Some(keys[*at]) <= last.as_deref());
        }
        self.sieve.sift(keys, &mut places);
        if places.is_empty() {
            return Ok(());
        }
        places.sort_unstable_by_key(|at| keys[*at]);
        let (runs, mut vain_reads) = (self.all()?, 0);
        let shares = places.chunks(KEYS_AT_ONCE).collect();
        for hits in self.pool.map(shares, |places| search(&runs, keys, places.into())) {
            let hits = hits?;
            hits.places.iter().zip(hits.values.iter()).for_each(|(at, value)| found(*at, value));
            vain_reads += hits.vain_reads;
        }
        self.sieve.learn(vain_reads, &runs)
    }
}

/// The keys at `places` must ascend.
fn search(runs: &[Blocks], keys: &[&[u8]], mut places: Vec<usize>) -> Result<Hits> {
    let (mut hits, mut reads) = (Hits::default(), 0);
    for run in runs.iter().rev() {
        let mut cursor = Forward::new(run.clone());
        for at in std::mem::take(&mut places) {
            cursor.seek(keys[at])?;
            match cursor.entry() {
                Some((key, value)) if key == keys[at] => {
                    hits.places.push(at);
                    hits.values.push_bytes(value);
                }
                _ => places.push(at),
            }
        }
        reads += cursor.blocks_read;
    }
    // A block that is read for a key that is there would be read in any case.
    let needed = (hits.places.len() * runs.len()) as u64;
    Ok(Hits { vain_reads: reads.saturating_sub(needed), ..hits })
}
