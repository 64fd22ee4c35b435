//! Which stored groups the groups of a batch are to be added to.
//!
//! Mostly each has one, of the same key. But a row comes with a session of its own, and sessions
//! that touch become one, whether they are new or stored.

use std::borrow::Cow;

use wasmhost_core::Result;
use wasmhost_core::packed::Packed;
use wasmhost_state::Store;

/// Packed, a window is a byte, then a byte and eight for each end. A session is the last of its keys.
pub const WINDOW_BYTES: usize = 19;

/// Groups to be stored, and what goes into each.
#[derive(Default)]
pub struct Merger<'a> {
    /// In order.
    pub keys: Vec<Cow<'a, [u8]>>,
    /// For each new group, its place among those.
    pub new: Vec<usize>,
    /// The same for the stored groups, and the value of each.
    pub old: Vec<usize>,
    pub old_values: Packed,
    /// The keys of the stored sessions among those.
    pub replaced: Vec<Vec<u8>>,
    /// For each group, the keys of the sessions that it is made of, in order.
    pub members: Vec<Vec<Vec<u8>>>,
}

impl<'a> Merger<'a> {
    pub fn by_key(keys: &[&'a [u8]], stored: &Store) -> Result<Self> {
        let own = keys.iter().map(|key| Cow::Borrowed(*key)).collect();
        let mut merger = Self { keys: own, new: (0..keys.len()).collect(), ..Self::default() };
        for (group, value) in stored.get(keys)?.iter().enumerate() {
            value.inspect(|value| merger.add_old(group, value));
        }
        Ok(merger)
    }

    /// `keys` must be in order.
    pub fn by_session(keys: &[&'a [u8]], stored: &Store) -> Result<Self> {
        let (mut merger, cursor) = (Self::default(), stored.cursor());
        for run in keys.chunk_by(|a, b| parts(a).0 == parts(b).0) {
            let (others, first, _) = parts(run[0]);
            let last = run.iter().map(|key| parts(key).2).max().unwrap_or(first);
            let mut all: Vec<_> = run.iter().map(|key| (key.to_vec(), None)).collect();
            // Stored sessions are apart from each other, so the first that ends too soon is the last.
            let mut beyond = [others, &[1], last, &[2]].concat();
            while let Some((key, value)) = cursor.last_before(&beyond)?
                && key.starts_with(others)
                && parts(&key).2 >= first
            {
                beyond.clone_from(&key);
                all.push((key, Some(value)));
            }
            all.sort_by(|a, b| a.0.cmp(&b.0));
            let own = merger.keys.len();
            all.into_iter().for_each(|(key, value)| merger.add_session(own, key, value));
        }
        Ok(merger)
    }

    fn add_old(&mut self, group: usize, value: &[u8]) {
        self.old.push(group);
        self.old_values.push_bytes(value);
    }

    /// Adds a session to the last group, if it touches that and the group is at or after `own`.
    fn add_session(&mut self, own: usize, key: Vec<u8>, stored: Option<Vec<u8>>) {
        let (_, start, end) = parts(&key);
        match self.keys[own..].last_mut().filter(|last| start <= parts(last).2) {
            Some(last) if end > parts(last).2 => {
                let at = last.len() - end.len();
                last.to_mut()[at..].copy_from_slice(end);
            }
            Some(_) => {}
            None => {
                self.keys.push(key.clone().into());
                self.members.push(Vec::new());
            }
        }
        let group = self.keys.len() - 1;
        match stored {
            Some(value) => {
                self.add_old(group, &value);
                self.replaced.push(key.clone());
            }
            None => self.new.push(group),
        }
        if self.members[group].last() != Some(&key) {
            self.members[group].push(key);
        }
    }
}

/// The other keys, and the two ends of the session, which compare as bytes.
fn parts(key: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let (others, session) = key.split_at(key.len() - WINDOW_BYTES);
    (others, &session[1..10], &session[10..])
}

/// Cuts the ascending `keys` into pages of about this `size`, but never between two sessions that
/// touch. A long session would otherwise be read and written once for each page.
pub fn pages<'a>(mut keys: &'a [&'a [u8]], size: usize) -> impl Iterator<Item = &'a [&'a [u8]]> {
    std::iter::from_fn(move || {
        let (mut others, _, mut end) = parts(keys.first()?);
        let mut sessions = 1;
        let count = keys.iter().position(|key| {
            let own = parts(key);
            match own.0 == others && own.1 <= end {
                true => end = end.max(own.2),
                false => (others, end, sessions) = (own.0, own.2, sessions + 1),
            }
            sessions > size
        });
        keys.split_off(..count.unwrap_or(keys.len()))
    })
}
