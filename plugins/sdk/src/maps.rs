//! MAP, which crosses the boundary as a list of entries.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};

use crate::glue::{Builder, Column, Fields, FromPlain, Input, Item, Output, ToPlain, Value};

/// A record of `map-key` and `map-value`, as wit-bindgen generates it for one plugin.
pub trait Entry {
    /// The plain form of the key.
    type Key;
    /// The plain form of the value.
    type Value;

    /// The entry of this key and value.
    fn new(key: Self::Key, value: Self::Value) -> Self;
    /// Its key and its value.
    fn parts(&self) -> (&Self::Key, &Self::Value);
}

/// `$extra` is any type parameter after those of the key and the value.
macro_rules! map {
    ($map:ident<K, V $(, $extra:ident)?>, K: $($key:path),+; $entries:expr) => {
        impl<K, V $(, $extra)?> Item for $map<K, V $(, $extra)?> {}

        impl<K: Value, V: Value $(, $extra)?> Value for $map<K, V $(, $extra)?> {
            const COLUMNS: usize = 1 + <(K, V)>::COLUMNS;
        }

        impl<'call, K, V $(, $extra: BuildHasher + Default)?> Input<'call> for $map<K, V $(, $extra)?>
        where
            K: Input<'call> $(+ $key)+,
            V: Input<'call>,
        {
            fn read(columns: &'call [Column], row: usize) -> Self {
                columns[0].range(row).map(|entry| <(K, V)>::read(&columns[1..], entry)).collect()
            }
        }

        impl<K: Output + Ord, V: Output $(, $extra)?> Output for $map<K, V $(, $extra)?> {
            fn write(&self, columns: &mut [Builder]) {
                columns[0].push_range(self.len());
                for (key, value) in $entries(self) {
                    columns[1].push_record();
                    let mut fields = Fields::FIRST;
                    fields.write(&mut columns[1..], key);
                    fields.write(&mut columns[1..], value);
                }
            }

            fn pad(columns: &mut [Builder]) {
                columns[0].push_range(0);
            }
        }

        impl<'call, E: Entry, K, V $(, $extra: BuildHasher + Default)?> FromPlain<'call, Vec<E>>
            for $map<K, V $(, $extra)?>
        where
            K: FromPlain<'call, E::Key> $(+ $key)+,
            V: FromPlain<'call, E::Value>,
        {
            fn from_plain(plain: &'call Vec<E>) -> Self {
                let entries = plain.iter().map(E::parts);
                entries.map(|(key, value)| (K::from_plain(key), V::from_plain(value))).collect()
            }
        }

        impl<E: Entry, K, V $(, $extra)?> ToPlain<Vec<E>> for $map<K, V $(, $extra)?>
        where
            K: ToPlain<E::Key> + Ord,
            V: ToPlain<E::Value>,
        {
            fn to_plain(&self) -> Vec<E> {
                $entries(self).map(|(key, value)| E::new(key.to_plain(), value.to_plain())).collect()
            }
        }
    };
}

map!(BTreeMap<K, V>, K: Ord; BTreeMap::iter);
map!(HashMap<K, V, S>, K: Eq, Hash; sorted);

/// A hash map's own order differs from call to call, and a replay must give the same rows.
fn sorted<K: Ord, V, S>(map: &HashMap<K, V, S>) -> impl Iterator<Item = (&K, &V)> {
    let mut entries = Vec::from_iter(map);
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries.into_iter()
}
