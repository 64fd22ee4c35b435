//! The fields that a source's records have, and that none of its columns takes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::lock;

const MAX_NAME_BYTES: usize = 200;

/// Their names, each with whether it is news. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct UnreadFields(Arc<Mutex<BTreeMap<String, bool>>>);

impl UnreadFields {
    /// How many are kept. Keys may be data, such as ids, and so without number.
    pub const MAX: usize = 100;

    /// Notes some that have been found.
    pub fn note<'a>(&self, names: impl IntoIterator<Item = &'a String>) {
        for name in names.into_iter().take(Self::MAX) {
            let (name, mut known) =
                (&name[..name.floor_char_boundary(MAX_NAME_BYTES)], lock(&self.0));
            if known.len() < Self::MAX && !known.contains_key(name) {
                known.insert(name.into(), true);
            }
        }
    }

    /// Those that have been found since the last call.
    pub fn take_news(&self) -> Vec<String> {
        let mut known = lock(&self.0);
        known
            .iter_mut()
            .filter_map(|(name, is_new)| std::mem::take(is_new).then(|| name.clone()))
            .collect()
    }
}
