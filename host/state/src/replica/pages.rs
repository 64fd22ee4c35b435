//! Which segment has the current copy of each page, and so which segments to write again.
//!
//! A segment goes when all of its pages have been replaced. One that has few left is written again
//! with the next commit's pages. So what is stored stays within twice the database, in few objects,
//! however many commits there have been.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::segment::Segment;

/// The pages of a full segment, which has 4 MiB.
pub const MAX_PAGES: usize = 1024;
/// Segments that are under a quarter full are merged once there are more than this.
const MAX_SMALL: usize = 32;
/// Replaced pages are not worth a rewrite below this number.
const SLACK: usize = 256;

/// For a page that no segment has.
const NONE: u64 = 0;

#[derive(Default)]
pub struct Pages {
    /// For each page, the number of its segment.
    owners: Vec<u64>,
    /// By numbers that ascend from 1, as they were written.
    segments: BTreeMap<u64, Held>,
    last_number: u64,
}

struct Held {
    segment: Segment,
    stored: usize,
    current: usize,
}

impl Pages {
    /// The oldest first.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.values().map(|held| &held.segment)
    }

    /// Notes a segment that is newer than all others.
    pub fn add(&mut self, segment: Segment, pages: impl Iterator<Item = u32>) {
        self.last_number += 1;
        let mut count = 0;
        for page in pages {
            self.release(page);
            self.owners.resize(self.owners.len().max(page as usize + 1), NONE);
            self.owners[page as usize] = self.last_number;
            count += 1;
        }
        self.segments.insert(self.last_number, Held { segment, stored: count, current: count });
    }

    /// Notes that the database has become shorter, if it has.
    pub fn truncate(&mut self, length: u32) {
        (length..self.owners.len() as u32).for_each(|page| self.release(page));
        self.owners.truncate(length as usize);
    }

    /// Forgets the segments that another run has dropped.
    pub fn keep_only(&mut self, listed: &[Segment]) {
        let listed: HashSet<_> = listed.iter().map(|segment| &segment.name).collect();
        self.segments.retain(|_, held| listed.contains(&held.segment.name));
    }

    /// For a commit that has `changed` some pages and left the database at this `length`: the pages
    /// to write, and the names of the segments that are spent once they are.
    pub fn plan(&mut self, mut changed: BTreeSet<u32>, length: u32) -> (Vec<u32>, Vec<String>) {
        self.truncate(length);
        changed.retain(|page| *page < length);
        changed.extend(self.owners.len() as u32..length);
        changed.iter().for_each(|page| self.release(*page));
        let sparse = self.sparse();
        if !sparse.is_empty() {
            let moved = (0..).zip(&self.owners).filter(|(_, owner)| sparse.contains(owner));
            changed.extend(moved.map(|(page, _)| page));
        }
        let spent =
            self.segments.extract_if(.., |at, held| held.current == 0 || sparse.contains(at));
        (changed.into_iter().collect(), spent.map(|(_, held)| held.segment.name).collect())
    }

    fn release(&mut self, page: u32) {
        let owner = self.owners.get_mut(page as usize).map(|owner| std::mem::replace(owner, NONE));
        if let Some(held) = owner.and_then(|owner| self.segments.get_mut(&owner)) {
            held.current -= 1;
        }
    }

    /// The segments whose current pages are to be written again.
    fn sparse(&self) -> HashSet<u64> {
        let mut alive = Vec::from_iter(self.segments.iter().filter(|(_, held)| held.current > 0));
        let mut chosen = HashSet::new();
        alive.sort_by_key(|(_, held)| held.current);
        let small = alive.partition_point(|(_, held)| held.current < MAX_PAGES / 4);
        if small > MAX_SMALL {
            chosen.extend(alive.drain(..small / 2).map(|(number, _)| *number));
        }
        alive.sort_by_key(|(_, held)| held.current * MAX_PAGES / held.stored);
        let mut replaced: usize = alive.iter().map(|(_, held)| held.stored - held.current).sum();
        for (number, held) in alive {
            if replaced <= self.owners.len() + SLACK {
                break;
            }
            replaced -= held.stored - held.current;
            chosen.insert(*number);
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_listed_segments_give_each_page_and_stay_in_proportion() {
        for seed in 0..8 {
            let (mut random, mut pages) = (fastrand::Rng::with_seed(seed), Pages::default());
            // Each page is the number of the commit that last changed it.
            let (mut database, mut store) = (Vec::new(), HashMap::<_, Vec<(u32, u32)>>::new());
            for commit in 0..400 {
                let length =
                    if commit % 50 == 0 { random.u32(1..8000) } else { database.len() as u32 };
                database.resize(length as usize, commit);
                let count = if random.u8(..20) == 0 { length } else { random.u32(1..20) };
                let changed = BTreeSet::from_iter((0..count).map(|_| random.u32(..length)));
                changed.iter().for_each(|page| database[*page as usize] = commit);

                let (written, spent) = pages.plan(changed, length);
                for (part, numbers) in written.chunks(MAX_PAGES).enumerate() {
                    let name = format!("{commit}-{part}");
                    let segment = serde_json::json!({ "name": name, "crc": 0 });
                    pages.add(serde_json::from_value(segment).unwrap(), numbers.iter().copied());
                    store.insert(
                        name,
                        numbers.iter().map(|it| (*it, database[*it as usize])).collect(),
                    );
                }
                spent.iter().for_each(|name| _ = store.remove(name));

                let mut restored = vec![u32::MAX; 8000];
                let stored = pages.segments().flat_map(|segment| &store[&segment.name]);
                stored.for_each(|(page, content)| restored[*page as usize] = *content);
                assert!(restored.starts_with(&database), "seed {seed}, commit {commit}");
                assert!(store.values().map(Vec::len).sum::<usize>() <= 2 * database.len() + SLACK);
                assert!(store.len() <= MAX_SMALL + 2 + 4 * database.len() / MAX_PAGES);
            }
        }
    }
}
