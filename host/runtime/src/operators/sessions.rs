//! Which stored groups the groups of a batch are to be added to.
//!
//! Mostly each has one, of the same key. But a row comes with a session of its own, and sessions
//! that touch become one, whether they are new or stored.

use wasmhost_core::Result;
use wasmhost_state::StoredGroups;

/// A session is the last of its keys. Packed, it is a byte, then a byte and eight for each end.
const SESSION_BYTES: usize = 19;

/// Groups to be stored, and what goes into each.
#[derive(Default)]
pub struct Merger {
    pub keys: Vec<Vec<u8>>,
    /// For each new group, its place among those.
    pub new: Vec<usize>,
    /// The same for the stored groups, each with its totals.
    pub old: Vec<(usize, Vec<u8>)>,
    /// For each group, the keys of the sessions that it is made of, in order.
    pub members: Vec<Vec<Vec<u8>>>,
}

impl Merger {
    pub fn by_key(keys: &[&[u8]], stored: &StoredGroups) -> Result<Self> {
        let (new, old) = ((0..keys.len()).collect(), stored.load(keys)?);
        Ok(Self {
            keys: keys.iter().map(|key| key.to_vec()).collect(),
            new,
            old,
            members: Vec::new(),
        })
    }

    /// `keys` must be in order.
    pub fn by_session(keys: &[&[u8]], stored: &StoredGroups) -> Result<Self> {
        let mut merger = Self::default();
        for run in keys.chunk_by(|a, b| parts(a).0 == parts(b).0) {
            let ((others, first, _), last) =
                (parts(run[0]), run.iter().map(|key| parts(key).2).max());
            let mut all: Vec<_> = run.iter().map(|key| (key.to_vec(), None)).collect();
            // Stored sessions are apart from each other, so the first that ends too soon is the
            // last.
            let beyond = [others, &[1], last.unwrap_or(first), &[2]].concat();
            stored.backwards(others, &beyond, |key, totals| {
                let touches = parts(&key).2 >= first;
                all.extend(touches.then_some((key, Some(totals))));
                touches
            })?;
            all.sort_by(|a, b| a.0.cmp(&b.0));
            let own = merger.keys.len();
            all.into_iter().for_each(|(key, totals)| merger.add(own, key, totals));
        }
        Ok(merger)
    }

    /// Adds a session to the last group, if it touches that and the group is at or after `own`.
    fn add(&mut self, own: usize, key: Vec<u8>, totals: Option<Vec<u8>>) {
        let (_, start, end) = parts(&key);
        match self.keys[own..].last_mut().filter(|last| start <= parts(last).2) {
            Some(last) if end > parts(last).2 => {
                last.splice(last.len() - end.len().., end.iter().copied()).for_each(drop)
            }
            Some(_) => {}
            None => {
                self.keys.push(key.clone());
                self.members.push(Vec::new());
            }
        }
        let group = self.keys.len() - 1;
        match totals {
            Some(totals) => self.old.push((group, totals)),
            None => self.new.push(group),
        }
        if self.members[group].last() != Some(&key) {
            self.members[group].push(key);
        }
    }
}

/// The other keys, and the two ends of the session, which compare as bytes.
fn parts(key: &[u8]) -> (&[u8], &[u8], &[u8]) {
    let (others, session) = key.split_at(key.len() - SESSION_BYTES);
    (others, &session[1..10], &session[10..])
}
