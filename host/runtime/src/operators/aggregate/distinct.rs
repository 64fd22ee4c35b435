//! DISTINCT within an aggregate, as in `count(DISTINCT x)`.
//!
//! Each worker only notes the values that it has seen in each group. At the end of the batch those of
//! all are sorted, and sought among the stored ones in that order. The new ones then go to their totals.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::{concat, filter, is_not_null, take};
use wasmhost_core::Result;
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::pool::Pool;
use wasmhost_state::{Change, Store};

const SAVED_AT_ONCE: usize = 1 << 16;
const GROUP_BYTES: usize = size_of::<u32>();

/// What one worker has seen.
#[derive(Default)]
pub struct Seen {
    /// Each is the number of one of the worker's groups, and then the packed values.
    keys: KeySet,
    /// For each chunk, what the totals take of the first row with each new key.
    inputs: Vec<Vec<ArrayRef>>,
    /// The place of that chunk in the batch, and the number of its first new key.
    chunks: Vec<(u64, u32)>,
    input_bytes: usize,
}

/// What the totals are to take of one worker's rows.
pub struct Fresh {
    /// The worker's number of each row's group.
    pub groups: Vec<usize>,
    pub inputs: Vec<ArrayRef>,
}

/// One key of one worker.
#[derive(Clone, Copy)]
struct Item {
    /// The rank of its group, and the first bytes of its values. These decide most comparisons.
    head: [u8; 16],
    /// That of its values, unless they are very long.
    length: u16,
    worker: u16,
    number: u32,
}

impl Item {
    fn rank(&self) -> usize {
        (u128::from_be_bytes(self.head) >> 96) as usize
    }

    /// Short ones are at hand, where those of the workers lie all over memory.
    fn values<'a>(&'a self, seen: &'a [Seen]) -> &'a [u8] {
        let stored = || parts(seen[usize::from(self.worker)].keys.get(self.number as usize)).1;
        self.head[GROUP_BYTES..].get(..self.length.into()).unwrap_or_else(stored)
    }
}

impl Seen {
    /// Notes the rows of a `chunk` whose `values` are not NULL.
    pub fn add(
        &mut self,
        groups: &[usize],
        values: &ArrayRef,
        inputs: &[ArrayRef],
        chunk: u64,
    ) -> Result<()> {
        let counts = is_not_null(values)?;
        let rows = Vec::from_iter(counts.values().set_indices());
        let (values, mut keys) =
            (Packed::new(&[filter(values, &counts)?], rows.len())?, Packed::default());
        keys.reserve(rows.len(), values.size());
        for (row, values) in rows.iter().zip(values.iter()) {
            keys.push(|out| {
                out.extend_from_slice(&(groups[*row] as u32).to_le_bytes());
                out.extend_from_slice(values);
            });
        }
        let (first, mut new) = (self.keys.len(), Vec::new());
        for (row, number) in rows.into_iter().zip(self.keys.add_all(&keys)) {
            new.extend((number == first + new.len()).then_some(row as u32));
        }
        if !new.is_empty() {
            let new = UInt32Array::from(new);
            let inputs =
                inputs.iter().map(|it| take(it, &new, None)).collect::<Result<Vec<_>, _>>()?;
            self.input_bytes += inputs.iter().map(|it| it.get_buffer_memory_size()).sum::<usize>();
            self.inputs.push(inputs);
            self.chunks.push((chunk, first as u32));
        }
        Ok(())
    }

    /// The memory that it takes, in bytes.
    pub fn size(&self) -> usize {
        self.keys.size() + self.input_bytes
    }

    fn chunk_of(&self, number: u32) -> u64 {
        self.chunks[self.chunks.partition_point(|(_, first)| *first <= number) - 1].0
    }

    fn fresh(&self, is_new: Vec<bool>) -> Result<Fresh> {
        let is_new = BooleanArray::from(is_new);
        let groups = is_new.values().set_indices().map(|number| parts(self.keys.get(number)).0);
        let input = |at: usize| {
            let all = concat(&Vec::from_iter(self.inputs.iter().map(|chunk| &*chunk[at])))?;
            Ok(filter(&all, &is_new)?)
        };
        let inputs = (0..self.inputs.first().map_or(0, Vec::len)).map(input);
        Ok(Fresh { groups: groups.collect(), inputs: inputs.collect::<Result<_>>()? })
    }
}

/// The groups of all workers, in the order of their keys.
pub struct Ranks {
    keys: Packed,
    /// By rank, the number among those keys.
    order: Vec<u32>,
    /// For each worker, the rank of each of its groups.
    of_workers: Vec<Vec<u32>>,
}

impl Ranks {
    pub fn of<'a>(workers: impl Iterator<Item = &'a Packed>, pool: &Pool) -> Self {
        let mut all = KeySet::default();
        let numbers = Vec::from_iter(workers.map(|keys| all.add_all(keys)));
        let keys = all.into_keys();
        let (order, mut ranks) = (keys.sorted(pool), vec![0; keys.len()]);
        order.iter().zip(0..).for_each(|(number, rank)| ranks[*number as usize] = rank);
        let ranked = |numbers: Vec<usize>| numbers.into_iter().map(|it| ranks[it]).collect();
        Self { keys, order, of_workers: numbers.into_iter().map(ranked).collect() }
    }
}

/// Stores what the workers have `seen`. Gives for each what had not been seen before.
pub fn save(seen: &[Seen], ranks: &Ranks, store: &Store, pool: &Pool) -> Result<Vec<Fresh>> {
    let mut items = Vec::with_capacity(seen.iter().map(|it| it.keys.len()).sum());
    for ((own, ranks), worker) in seen.iter().zip(&ranks.of_workers).zip(0..) {
        items.extend(own.keys.keys().iter().zip(0..).map(|(key, number)| {
            let (group, values) = parts(key);
            let head = u128::from(ranks[group]) << 96 | packed::head(values) >> 32;
            let length = values.len().try_into().unwrap_or(u16::MAX);
            Item { head: head.to_be_bytes(), length, worker, number }
        }));
    }
    // Of equal values the earliest counts, since a list is in the order of arrival.
    let chunk = |it: &Item| seen[usize::from(it.worker)].chunk_of(it.number);
    pool.sort_by(&mut items, |a, b| {
        let by_head = u128::from_be_bytes(a.head).cmp(&u128::from_be_bytes(b.head));
        by_head.then_with(|| (a.values(seen), chunk(a)).cmp(&(b.values(seen), chunk(b))))
    });
    items.dedup_by(|a, b| a.head == b.head && a.values(seen) == b.values(seen));

    let mut are_new = Vec::from_iter(seen.iter().map(|it| vec![false; it.keys.len()]));
    for items in items.chunks(SAVED_AT_ONCE) {
        let mut keys = Packed::default();
        for item in items {
            let group = ranks.order[item.rank()];
            keys.push(|out| {
                out.extend_from_slice(ranks.keys.get(group as usize));
                out.push(1);
                packed::write_binary(out, item.values(seen));
            });
        }
        let (keys, mut changes) = (Vec::from_iter(keys.iter()), Vec::with_capacity(items.len()));
        for ((item, key), is_stored) in items.iter().zip(&keys).zip(store.are_stored(&keys)?) {
            if !is_stored {
                are_new[usize::from(item.worker)][item.number as usize] = true;
                changes.push(Change::set(key, &[]));
            }
        }
        store.write(&changes)?;
    }
    seen.iter().zip(are_new).map(|(own, is_new)| own.fresh(is_new)).collect()
}

/// The number of a key's group, and its values.
fn parts(key: &[u8]) -> (usize, &[u8]) {
    let (group, values) =
        key.split_first_chunk::<GROUP_BYTES>().unwrap_or((&[0; GROUP_BYTES], key));
    (u32::from_le_bytes(*group) as usize, values)
}
