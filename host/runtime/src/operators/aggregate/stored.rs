//! The stored groups of an aggregate. Those that a batch does not touch are neither read nor written.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{cast, filter};
use arrow::datatypes::{DataType, Fields, Float64Type, TimestampMicrosecondType};
use wasmhost_core::Result;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::pool::Pool;
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_sql::plan;
use wasmhost_state::entries::Group;
use wasmhost_state::{Change, Entries, Store};

use super::corrections::Corrections;
use super::due::Due;
use super::folds;
use super::groups::Totals;
use super::sessions::Merger;
use crate::dataflow::PAGE;
use crate::dataflow::operator::Ids;
use crate::operators::plugin_state::PluginStates;
use crate::operators::setup::Setup;
use crate::plugins::Instances;

pub struct StoredGroups<'a> {
    spec: &'a plan::Aggregate,
    key_fields: Fields,
    total_fields: Fields,
    /// Rows can be taken back, and a group is forgotten when that has left nothing of it.
    is_corrected: bool,
    pub groups: Store,
    pub distinct: Vec<Store>,
    pub folds: Vec<PluginStates<'a>>,
    pub corrections: Option<Corrections<'a>>,
    pool: Pool,
}

/// Some groups, as columns: keys, and then totals.
pub struct GroupRows {
    pub columns: Vec<ArrayRef>,
    /// For each, the batch that last changed it.
    pub batches: Vec<i64>,
    /// Their packed keys.
    pub ids: Ids,
}

/// A page of groups as they are to be stored.
pub struct Combined<'k> {
    merger: Merger<'k>,
    values: Packed,
    are_empty: Vec<bool>,
    expiries: Option<Vec<i64>>,
    /// The same as rows, if they are wanted.
    pub changed: Option<GroupRows>,
}

impl<'a> StoredGroups<'a> {
    pub fn new(spec: &'a plan::Aggregate, setup: &mut Setup) -> Result<Self> {
        let groups = setup.store()?;
        let distinct = spec.distinct.iter().map(|_| setup.store()).collect::<Result<_>>()?;
        let folds = spec.folds.iter().map(|it| Ok(PluginStates::new(&it.call, setup.store()?)));
        let folds = folds.collect::<Result<_>>()?;
        let corrections = spec
            .irreversible
            .as_ref()
            .map(|it| setup.store().map(|store| Corrections::new(spec, it, store)));
        Ok(Self {
            folds,
            corrections: corrections.transpose()?,
            spec,
            key_fields: spec.keys.iter().map(|it| it.field.clone()).collect(),
            total_fields: spec.totals.iter().map(|(it, _)| it.field.clone()).collect(),
            is_corrected: setup.is_corrected() || spec.irreversible.is_some(),
            groups,
            distinct,
            pool: setup.pool.clone(),
        })
    }

    /// How many groups it takes at a time: few if each may hold many values.
    pub fn page(&self) -> usize {
        let has_blobs = self.spec.totals.iter().any(|(_, it)| matches!(it, Accumulator::Blob(_)));
        if has_blobs { PAGE / 32 } else { PAGE }
    }

    /// How many pages can be [combined](Self::combine) side by side.
    pub fn pages_at_once(&self) -> usize {
        let threads = self.pool.size();
        match self.page() {
            // Sessions of two pages may touch the same stored one.
            _ if self.spec.has_sessions => 1,
            PAGE => 4 * threads,
            _ => threads,
        }
    }

    /// Adds the `new` totals of the ascending `keys` to the stored ones, and changes nothing yet.
    pub fn combine<'k>(
        &self,
        keys: &[&'k [u8]],
        new: &[ArrayRef],
        is_wanted: bool,
        batch: i64,
    ) -> Result<Combined<'k>> {
        let merge = if self.spec.has_sessions { Merger::by_session } else { Merger::by_key };
        let merger = merge(keys, &self.groups)?;
        let keys = Vec::from_iter(merger.keys.iter().map(|key| &**key));
        let mut totals = new.to_vec();
        if self.spec.has_sessions || !merger.old.is_empty() {
            let mut both = Totals::new(self.spec)?;
            both.add(new, &merger.new, keys.len());
            let old = merger.old_values.iter().map(|value| Ok(Group::read(value)?.totals));
            let old = unpack(old.collect::<Result<_>>()?, &self.total_fields)?;
            both.add(&old, &merger.old, keys.len());
            totals = both.finish(keys.len())?;
        }
        self.corrections.iter().try_for_each(|it| it.redo(&keys, &mut totals))?;

        let (packed, mut values) = (Packed::new(&totals, keys.len())?, Packed::default());
        values.reserve(keys.len(), packed.size());
        packed.iter().for_each(|totals| values.push(|out| Group { batch, totals }.write(out)));
        let (are_empty, expiries) = (self.are_empty(&totals, keys.len())?, self.expiries(&keys)?);
        let changed = is_wanted.then(|| self.changed(&keys, &totals, &are_empty, &merger, batch));
        Ok(Combined { changed: changed.transpose()?, merger, values, are_empty, expiries })
    }

    fn changed(
        &self,
        keys: &[&[u8]],
        totals: &[ArrayRef],
        are_empty: &[bool],
        merger: &Merger,
        batch: i64,
    ) -> Result<GroupRows> {
        // Without its inputs there is no ledger to take a group back, so it is given once more.
        let is_left = BooleanArray::from_iter(
            are_empty.iter().map(|it| Some(!it || self.corrections.is_none())),
        );
        let totals = totals.iter().map(|it| filter(it, &is_left)).collect::<Result<_, _>>()?;
        let left = Vec::from_iter(is_left.values().set_indices().map(|at| keys[at]));
        let mut rows = self.rows(&left, totals, vec![batch; left.len()])?;
        let emptied =
            keys.iter().zip(is_left.values()).filter(|(_, is_left)| !is_left).map(|(key, _)| *key);
        emptied
            .chain(merger.replaced.iter().map(Vec::as_slice))
            .for_each(|key| rows.ids.gone.push_bytes(key));
        Ok(rows)
    }

    /// Stores ascending `pages`. The groups that are `due` go there instead.
    pub fn save(&self, pages: &[Combined], due: &mut Due, plugins: &mut Instances) -> Result<()> {
        let mut changes = Vec::with_capacity(pages.iter().map(|it| it.values.len()).sum());
        for Combined { merger, values, are_empty, expiries, .. } in pages {
            let Merger { keys, members, old, .. } = merger;
            for (key, members) in keys.iter().zip(members).filter(|(_, it)| it.len() > 1) {
                self.folds.iter().try_for_each(|fold| folds::unite(fold, key, members, plugins))?;
            }
            for (row, (key, value)) in keys.iter().zip(values.iter()).enumerate() {
                let expires = expiries.as_ref().map(|all| all[row]);
                let is_new = || old.binary_search(&row).is_err();
                match expires {
                    _ if are_empty[row] => changes.push(Change::delete(key)),
                    Some(time) if is_new() && due.offer(time, key, value) => {}
                    _ => changes.push(Change { expires, ..Change::set(key, value) }),
                }
            }
        }
        let mut replaced = pages.iter().flat_map(|it| &it.merger.replaced).peekable();
        if replaced.peek().is_some() {
            let all = replaced.map(|key| Change::delete(key)).chain(changes);
            changes = BTreeMap::from_iter(all.map(|it| (it.key, it))).into_values().collect();
        }
        self.groups.write(&changes)
    }

    /// The watermark at which each of these groups is closed, if they are.
    fn expiries(&self, keys: &[&[u8]]) -> Result<Option<Vec<i64>>> {
        let Some(expiry) = self.spec.expiry else { return Ok(None) };
        let column = unpack(keys.to_vec(), &self.key_fields)?.swap_remove(expiry.column);
        let times = column.as_struct_opt().map_or(&column, |windows| windows.column(1));
        let times = times.as_primitive::<TimestampMicrosecondType>().values();
        Ok(Some(times.iter().map(|time| time.saturating_add(expiry.after)).collect()))
    }

    /// For each group, whether all its rows have been taken back.
    fn are_empty(&self, totals: &[ArrayRef], count: usize) -> Result<Vec<bool>> {
        if !self.is_corrected || self.key_fields.is_empty() {
            return Ok(vec![false; count]);
        }
        // What rounding has left in a sum of doubles does not count.
        let sums =
            totals.iter().zip(&self.spec.totals).filter(|(_, it)| matches!(it.1, Accumulator::Sum));
        let exact = sums.map(|(sum, _)| sum).filter(|it| !it.data_type().is_floating());
        let exact = exact.map(|it| cast(it, &DataType::Float64)).collect::<Result<Vec<_>, _>>()?;
        let is_nothing = |it: &ArrayRef, row| {
            it.is_null(row) || it.as_primitive::<Float64Type>().value(row) == 0.0
        };
        Ok((0..count).map(|row| exact.iter().all(|it| is_nothing(it, row))).collect())
    }

    /// Forgets the groups that the watermark has closed. Shows them and those that are `due` to
    /// `closed`, page by page, the earliest first.
    pub fn close(
        &self,
        watermark: i64,
        mut due: Due,
        mut closed: impl FnMut(GroupRows) -> Result<()>,
    ) -> Result<()> {
        let mut page = Entries::default();
        let mut add = |entry: Option<(&[u8], &[u8])>| {
            entry.inspect(|(key, value)| page.push(key, value));
            if page.keys.len() == self.page() || entry.is_none() && !page.keys.is_empty() {
                closed(self.read(&page)?)?;
                self.forget(&std::mem::take(&mut page).keys)?;
            }
            Result::<()>::Ok(())
        };
        // The windows of one key share a block, which is read once for all that are taken together.
        let at_once = if self.page() == PAGE { 64 * PAGE } else { self.page() };
        while let Some(stored) = self.groups.take_expired(watermark, at_once)? {
            let times = self.expiries(&Vec::from_iter(stored.keys.iter()))?.unwrap_or_default();
            for ((key, value), time) in stored.iter().zip(times) {
                while let Some(earlier) = due.next_before(Some((time, key))) {
                    add(Some(earlier))?;
                }
                add(Some((key, value)))?;
            }
        }
        while let Some(later) = due.next_before(None) {
            add(Some(later))?;
        }
        add(None)
    }

    /// Deletes what is kept beside these groups.
    fn forget(&self, keys: &Packed) -> Result<()> {
        for store in &self.distinct {
            keys.iter().try_for_each(|key| store.delete_prefix(key))?;
        }
        for fold in &self.folds {
            fold.store.put(keys.iter().map(Change::delete));
            fold.store.flush_if_full()?;
        }
        Ok(())
    }

    /// Shows `visit` the groups whose last batch passes `test`, page by page.
    pub fn each_page(
        &self,
        test: impl Fn(i64) -> bool,
        mut visit: impl FnMut(GroupRows) -> Result<()>,
    ) -> Result<()> {
        let (mut pages, mut page, size) = (Vec::new(), Entries::default(), self.page());
        let mut show = |pages: Vec<Entries>| {
            self.pool.map(pages, |it| self.read(&it)).into_iter().try_for_each(|it| visit(it?))
        };
        self.groups.cursor().scan(&[], |key, value| {
            if test(Group::read(value)?.batch) {
                page.push(key, value);
            }
            if page.keys.len() == size {
                pages.push(std::mem::take(&mut page));
            }
            if pages.len() == self.pages_at_once() {
                show(std::mem::take(&mut pages))?;
            }
            Ok(true)
        })?;
        pages.push(page);
        show(pages)
    }

    /// The plugins' states of the groups with these `keys`.
    pub fn states(&self, keys: &Packed, plugins: &Instances) -> Result<Vec<ArrayRef>> {
        self.folds.iter().map(|fold| fold.load(&Vec::from_iter(keys.iter()), plugins)).collect()
    }

    pub fn flush(&self) -> Result<()> {
        let folds = self.folds.iter().map(|fold| &fold.store);
        let inputs = self.corrections.iter().map(|it| &it.inputs);
        [&self.groups]
            .into_iter()
            .chain(&self.distinct)
            .chain(folds)
            .chain(inputs)
            .try_for_each(Store::flush)
    }

    fn read(&self, page: &Entries) -> Result<GroupRows> {
        let groups = page.values.iter().map(Group::read).collect::<Result<Vec<_>>>()?;
        let totals = unpack(groups.iter().map(|group| group.totals).collect(), &self.total_fields)?;
        self.rows(
            &Vec::from_iter(page.keys.iter()),
            totals,
            groups.iter().map(|it| it.batch).collect(),
        )
    }

    fn rows(&self, keys: &[&[u8]], totals: Vec<ArrayRef>, batches: Vec<i64>) -> Result<GroupRows> {
        let columns = [unpack(keys.to_vec(), &self.key_fields)?, totals].concat();
        let mut ids = Ids::default();
        keys.iter().for_each(|key| ids.of_rows.push_bytes(key));
        Ok(GroupRows { columns, batches, ids })
    }
}
