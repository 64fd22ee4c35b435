//! GROUP BY. Each worker folds its chunks into groups of its own; those are merged, and the commit
//! adds what is stored for the same keys. Stored groups that the batch did not touch are
//! neither read nor written, and none is held in memory between batches.
//!
//! The states of plugins' aggregates are kept apart, by `stateful`, and join the totals on the way
//! out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, not, nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Schema, SchemaRef};
use wasmhost_core::key_set::KeySet;
use wasmhost_core::packed::{Packed, unpack};
use wasmhost_core::{Failures, Result, types};
use wasmhost_functions::accumulators::{Accumulator, GroupsAccumulator};
use wasmhost_functions::expr::Expr;
use wasmhost_functions::print::{Style, printer};
use wasmhost_state::{StoredGroup, StoredGroups};

use super::PAGE;
use super::clock::Expiry;
use super::context::Context;
use super::distinct::first_seen;
use super::pipeline::rows_of;
use super::sessions::Merger;
use super::stateful::{self, Stateful};

/// Takes rows of keys, totals' inputs, distinct values and plugins' arguments, and gives rows of
/// keys, totals and states.
pub struct Aggregate {
    /// The names of these fields say what they mean, and are what a restart compares.
    pub keys: Fields,
    totals: Fields,
    kinds: Vec<Accumulator>,
    distinct: Vec<DistinctValues>,
    folds: Vec<Stateful>,
    schema: SchemaRef,
    pub lifecycle: Lifecycle,
}

/// How groups join and end.
#[derive(Default)]
pub struct Lifecycle {
    /// The key by which the watermark closes a group, if any does.
    pub expiry: Option<Expiry>,
    /// The last key is a session.
    pub has_sessions: bool,
    /// Rows can be taken back, and a group is forgotten when that has left nothing of it.
    pub is_corrected: bool,
}

/// The values that each group has seen, for the totals that take each of them only once.
pub struct DistinctValues {
    /// What the checkpoint knows them by, within its query.
    pub fingerprint: String,
    /// The places of those totals.
    pub totals: Vec<usize>,
}

/// Groups with their totals so far.
pub struct Groups {
    keys: KeySet,
    totals: Vec<Box<dyn GroupsAccumulator>>,
}

impl Aggregate {
    pub fn new(
        keys: Fields,
        totals: Vec<(Field, Accumulator)>,
        distinct: Vec<DistinctValues>,
        folds: Vec<Stateful>,
        lifecycle: Lifecycle,
    ) -> Self {
        let (totals, kinds): (Vec<_>, _) = totals.into_iter().unzip();
        let totals = Fields::from(totals);
        let states = folds
            .iter()
            .map(|fold| Field::new(&fold.fingerprint, fold.state_type.clone(), true).into());
        let fields: Fields = keys.iter().chain(&totals).cloned().chain(states).collect();
        Self {
            keys,
            totals,
            kinds,
            distinct,
            folds,
            schema: Arc::new(Schema::new(fields)),
            lifecycle,
        }
    }

    /// For each key, total and state, what a restart compares.
    pub fn description(&self) -> impl Iterator<Item = String> {
        let line = |role: &'static str| {
            move |part: &FieldRef| {
                format!("{role} {} as {}", part.name(), types::name(part.data_type()))
            }
        };
        let parts = self.keys.iter().map(line("key")).chain(self.totals.iter().map(line("total")));
        let distinct = self.distinct.iter().map(|values| values.fingerprint.clone());
        let closing = self
            .lifecycle
            .expiry
            .map(|it| format!("closed {} µs after key {}", it.after, it.at + 1));
        parts.chain(closing).chain(distinct).chain(self.folds.iter().map(Stateful::description))
    }

    pub fn key_fingerprints(&self) -> String {
        self.keys.iter().map(|key| key.name().as_str()).collect::<Vec<_>>().join(", ")
    }

    /// What it keeps and for how long, in words.
    pub fn outline(&self) -> String {
        let kept = self.schema.fields().iter().skip(self.keys.len()).map(|it| it.name().as_str());
        let kept: Vec<_> =
            kept.chain(self.distinct.iter().map(|it| it.fingerprint.as_str())).collect();
        let what = if kept.is_empty() { "a row".into() } else { kept.join(", ") };
        let each = if self.keys.is_empty() { "" } else { " for each " };
        let until = match self.lifecycle {
            Lifecycle { expiry: Some(_), .. } => "until the watermark closes it",
            Lifecycle { is_corrected: true, .. } => "while it has rows",
            _ => "for good",
        };
        format!("{what}{each}{}, {until}", self.key_fingerprints())
    }

    pub fn groups(&self) -> Result<Groups> {
        let mut groups = Groups { keys: KeySet::default(), totals: self.start()? };
        if self.keys.is_empty() {
            // Without GROUP BY there is one group even if no row reaches it.
            groups.keys.add(&[]);
        }
        Ok(groups)
    }

    /// If it notes failures, it has taken none of the rows.
    pub fn fold(
        &self,
        groups: &mut Groups,
        rows: &RecordBatch,
        context: &mut Context,
        failures: &mut Failures,
    ) -> Result<()> {
        let (keys, rest) = rows.columns().split_at(self.keys.len());
        let (inputs, rest) = rest.split_at(self.totals.len());
        let ((values, arguments), rows) = (rest.split_at(self.distinct.len()), rows.num_rows());
        if !self.folds.is_empty() {
            stateful::fold(&self.folds, keys, arguments, rows, context, failures)?;
        }
        if !failures.is_empty() {
            return Ok(());
        }
        let mut inputs = inputs.to_vec();
        for (distinct, values) in self.distinct.iter().zip(values) {
            let both = [keys, std::slice::from_ref(values)].concat();
            let repeated = not(&first_seen(&distinct.fingerprint, &both, rows, None, context)?)?;
            for total in &distinct.totals {
                inputs[*total] = nullif(&inputs[*total], &repeated)?;
            }
        }
        let numbers = groups.keys.add_all(&Packed::new(keys, rows)?);
        add(&mut groups.totals, &inputs, &numbers, groups.keys.len());
        Ok(())
    }

    /// Adds `groups` to those stored, and shows `changed` the result, page by page.
    pub fn commit(
        &self,
        Groups { keys, totals }: Groups,
        stored: &StoredGroups,
        context: &mut Context,
        mut changed: impl FnMut(RecordBatch, &mut Context) -> Result<()>,
    ) -> Result<()> {
        if keys.len() == 0 {
            return Ok(());
        }
        let new = finish(totals, keys.len())?;
        // In key order the store's pages are visited once each, and the output is repeatable.
        let (keys, order) = keys.into_sorted();

        for page in order.chunks(self.page()) {
            let own: Vec<&[u8]> = page.iter().map(|number| keys.get(*number as usize)).collect();
            let merge =
                if self.lifecycle.has_sessions { Merger::by_session } else { Merger::by_key };
            let Merger { keys, new: of_new, old, members } = merge(&own, stored)?;

            let (mut totals, page) = (self.start()?, UInt32Array::from(page.to_vec()));
            let new = new.iter().map(|totals| take(totals, &page, None));
            add(&mut totals, &new.collect::<Result<Vec<_>, _>>()?, &of_new, keys.len());
            let (of_old, old): (Vec<usize>, Vec<&[u8]>) =
                old.iter().map(|(group, totals)| (group, &**totals)).unzip();
            add(&mut totals, &unpack(old, &self.totals)?, &of_old, keys.len());

            members.iter().flatten().try_for_each(|member| stored.forget(member))?;
            self.folds
                .iter()
                .try_for_each(|fold| fold.unite(&keys, &members, stored, context.plugins))?;
            let keys: Vec<&[u8]> = keys.iter().map(Vec::as_slice).collect();
            let rows = self.rows(keys.clone(), finish(totals, keys.len())?, stored)?;
            self.save(&keys, &rows, stored)?;
            changed(rows, context)?;
        }
        Ok(())
    }

    fn save(&self, keys: &[&[u8]], rows: &RecordBatch, stored: &StoredGroups) -> Result<()> {
        let totals = &rows.columns()[self.keys.len()..][..self.totals.len()];
        let expires = self.lifecycle.expiry.map(|it| it.of(rows.column(it.at)));
        // What rounding has left in a sum of doubles does not count.
        let exact =
            totals.iter().filter(|it| self.lifecycle.is_corrected && !it.data_type().is_floating());
        let remains =
            exact.map(|it| cast(it, &DataType::Float64)).collect::<Result<Vec<_>, _>>()?;
        let (packed, mut kept) = (Packed::new(totals, keys.len())?, Vec::new());
        for (row, (key, totals)) in keys.iter().zip(packed.iter()).enumerate() {
            let is_nothing = |it: &ArrayRef| {
                it.is_null(row) || it.as_primitive::<Float64Type>().value(row) == 0.0
            };
            match self.lifecycle.is_corrected
                && !self.keys.is_empty()
                && remains.iter().all(is_nothing)
            {
                true => stored.forget(key)?,
                false => kept.push((*key, totals, expires.as_ref().map(|all| all[row]))),
            }
        }
        stored.save(&kept)
    }

    /// Forgets the groups that the watermark has closed, and shows them to `closed`, page by page.
    pub fn close(
        &self,
        stored: &StoredGroups,
        watermark: i64,
        mut closed: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = stored.take_expired(watermark, self.page())?;
            if page.is_empty() {
                return Ok(());
            }
            closed(self.stored_rows(&page, stored)?)?;
            let stores = self
                .folds
                .iter()
                .map(|it| &it.fingerprint)
                .chain(self.distinct.iter().map(|it| &it.fingerprint));
            for fingerprint in stores {
                page.iter().try_for_each(|group| stored.forget_states(fingerprint, &group.key))?;
            }
        }
    }

    /// Shows `visit` every stored group, page by page, with the batch that last changed each.
    pub fn each_page(
        &self,
        stored: &StoredGroups,
        mut visit: impl FnMut(RecordBatch, Vec<i64>) -> Result<()>,
    ) -> Result<()> {
        stored.scan(self.page(), |page: &[StoredGroup]| {
            visit(self.stored_rows(page, stored)?, page.iter().map(|group| group.batch).collect())
        })
    }

    fn stored_rows(&self, page: &[StoredGroup], stored: &StoredGroups) -> Result<RecordBatch> {
        let totals = unpack(page.iter().map(|group| &*group.totals).collect(), &self.totals)?;
        self.rows(page.iter().map(|group| &*group.key).collect(), totals, stored)
    }

    fn rows(
        &self,
        keys: Vec<&[u8]>,
        totals: Vec<ArrayRef>,
        stored: &StoredGroups,
    ) -> Result<RecordBatch> {
        let states =
            self.folds.iter().map(|fold| fold.unpack(&stored.states(&fold.fingerprint, &keys)?));
        let (states, rows) = (states.collect::<Result<_>>()?, keys.len());
        rows_of(&self.schema, [unpack(keys, &self.keys)?, totals, states].concat(), rows)
    }

    /// How many groups it takes at a time: few if each may hold many values.
    fn page(&self) -> usize {
        if self.kinds.iter().any(|kind| matches!(kind, Accumulator::Blob(_))) {
            PAGE / 32
        } else {
            PAGE
        }
    }

    fn start(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        self.kinds.iter().zip(&self.totals).map(|(kind, of)| kind.start(of.data_type())).collect()
    }
}

impl Groups {
    /// The memory that they take, in bytes.
    pub fn size(&self) -> usize {
        self.keys.size() + self.totals.iter().map(|totals| totals.size()).sum::<usize>()
    }

    pub fn absorb(&mut self, other: Groups) -> Result<()> {
        let numbers = self.keys.add_all(other.keys.keys());
        add(&mut self.totals, &finish(other.totals, numbers.len())?, &numbers, self.keys.len());
        Ok(())
    }
}

/// One key as its text, with a NUL for NULL. Any other number of keys as a JSON array of theirs.
pub fn group_key(keys: Vec<Expr>) -> Expr {
    Expr::call(keys, DataType::Utf8, |keys, _| {
        let columns = keys.arrays()?;
        let printers = columns
            .iter()
            .map(|column| Ok((column.logical_nulls(), printer(column, Style::File)?)));
        let printers = printers.collect::<Result<Vec<_>>>()?;
        let key_of = |row: usize| {
            let texts = printers.iter().map(|(nulls, print)| {
                let mut text = Vec::new();
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(row))
                    .then(|| print(row, &mut text))?;
                String::from_utf8(text).ok()
            });
            match texts.collect::<Vec<_>>().as_slice() {
                [only] => only.clone().unwrap_or("\0".into()),
                several => serde_json::json!(several).to_string(),
            }
        };
        Ok(Arc::new(StringArray::from_iter_values((0..keys.rows).map(key_of))))
    })
}

fn add(
    totals: &mut [Box<dyn GroupsAccumulator>],
    values: &[ArrayRef],
    groups: &[usize],
    count: usize,
) {
    totals.iter_mut().zip(values).for_each(|(totals, values)| totals.add(values, groups, count));
}

fn finish(totals: Vec<Box<dyn GroupsAccumulator>>, count: usize) -> Result<Vec<ArrayRef>> {
    totals.into_iter().map(|totals| totals.finish(count)).collect()
}
