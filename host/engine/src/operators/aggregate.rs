//! GROUP BY. Each worker folds its chunks into groups of its own; the commit merges those, and
//! then adds what is stored for the same keys. Stored groups that the batch did not touch are
//! neither read nor written, and none is held in memory between batches.
//!
//! The states of plugins' aggregates are kept apart, by `stateful`, and join the totals on the way out.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{not, nullif, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use super::distinct::first_seen;
use super::key_set::KeySet;
use super::pipeline::{Context, batch};
use super::stateful::{self, Stateful};
use super::totals::{Total, Totals};
use crate::checkpoint::{StoredGroup, StoredGroups};
use crate::expr::Expr;
use crate::packed::{Packed, unpack};
use crate::spark::print::{Style, printer};
use crate::spark::types;
use crate::{Failures, Result};

/// How many groups go through the rest of the query at a time.
const PAGE: usize = 4096;

/// Takes rows of keys, totals' inputs, distinct values and plugins' arguments, and gives rows of
/// keys, totals and states.
pub struct Aggregate {
    /// The names of these fields say what they mean, and are what a restart compares.
    pub keys: Fields,
    totals: Fields,
    kinds: Vec<Total>,
    distinct: Vec<DistinctValues>,
    folds: Vec<Stateful>,
    schema: SchemaRef,
}

/// The values that each group has seen, for the totals that take each of them only once.
pub struct DistinctValues {
    /// What the checkpoint knows them by, within its query.
    pub meaning: String,
    /// The places of those totals.
    pub totals: Vec<usize>,
}

/// Groups with their totals so far.
pub struct Groups {
    keys: KeySet,
    totals: Vec<Box<dyn Totals>>,
}

impl Aggregate {
    pub fn new(
        keys: Fields,
        totals: Vec<(Field, Total)>,
        distinct: Vec<DistinctValues>,
        folds: Vec<Stateful>,
    ) -> Self {
        let (totals, kinds): (Vec<_>, _) = totals.into_iter().unzip();
        let totals = Fields::from(totals);
        let states = folds
            .iter()
            .map(|fold| Field::new(&fold.meaning, fold.state_type.clone(), true).into());
        let fields: Fields = keys.iter().chain(&totals).cloned().chain(states).collect();
        Self { keys, totals, kinds, distinct, folds, schema: Arc::new(Schema::new(fields)) }
    }

    /// For each key, total and state, what a restart compares.
    pub fn description(&self) -> impl Iterator<Item = String> {
        let line = |role: &'static str| {
            move |part: &FieldRef| {
                format!("{role} {} as {}", part.name(), types::name(part.data_type()))
            }
        };
        let parts = self.keys.iter().map(line("key")).chain(self.totals.iter().map(line("total")));
        let distinct = self.distinct.iter().map(|values| values.meaning.clone());
        parts.chain(distinct).chain(self.folds.iter().map(Stateful::description))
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
            let repeated = not(&first_seen(&distinct.meaning, &both, rows, context)?)?;
            for total in &distinct.totals {
                inputs[*total] = nullif(&inputs[*total], &repeated)?;
            }
        }
        let numbers: Vec<_> =
            Packed::new(keys, rows)?.iter().map(|key| groups.keys.add(key)).collect();
        add(&mut groups.totals, &inputs, &numbers, groups.keys.len());
        Ok(())
    }

    /// Adds the workers' groups to those stored, and shows `changed` the result, page by page.
    pub fn commit(
        &self,
        workers: Vec<Groups>,
        stored: &StoredGroups,
        mut changed: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut others = workers.into_iter();
        let Some(mut groups) = others.next() else { return Ok(()) };
        others.try_for_each(|other| groups.absorb(other))?;
        let Groups { keys, totals } = groups;
        if keys.len() == 0 {
            return Ok(());
        }
        let new = finish(totals, keys.len())?;
        // In key order the store's pages are visited once each, and the output is repeatable.
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        order.sort_unstable_by_key(|number| keys.get(*number as usize));

        for page in order.chunks(PAGE) {
            let page_keys: Vec<&[u8]> =
                page.iter().map(|number| keys.get(*number as usize)).collect();
            let mut totals = self.start()?;
            let page = UInt32Array::from(page.to_vec());
            let new = new.iter().map(|totals| take(totals, &page, None));
            let all: Vec<usize> = (0..page.len()).collect();
            add(&mut totals, &new.collect::<Result<Vec<_>, _>>()?, &all, page.len());

            let (known, old): (Vec<usize>, Vec<Vec<u8>>) =
                stored.load(&page_keys)?.into_iter().unzip();
            let old = unpack(old.iter().map(Vec::as_slice).collect(), &self.totals)?;
            add(&mut totals, &old, &known, page.len());

            let totals = finish(totals, page.len())?;
            for (key, totals) in page_keys.iter().zip(Packed::new(&totals, page.len())?.iter()) {
                stored.save(key, totals)?;
            }
            changed(self.rows(page_keys, totals, stored)?)?;
        }
        Ok(())
    }

    /// Shows `visit` every stored group, page by page, with the batch that last changed each.
    pub fn scan(
        &self,
        stored: &StoredGroups,
        mut visit: impl FnMut(RecordBatch, Vec<i64>) -> Result<()>,
    ) -> Result<()> {
        stored.scan(PAGE, |page: &[StoredGroup]| {
            let totals = unpack(page.iter().map(|group| &*group.totals).collect(), &self.totals)?;
            let rows = self.rows(page.iter().map(|group| &*group.key).collect(), totals, stored)?;
            visit(rows, page.iter().map(|group| group.batch).collect())
        })
    }

    fn rows(
        &self,
        keys: Vec<&[u8]>,
        totals: Vec<ArrayRef>,
        stored: &StoredGroups,
    ) -> Result<RecordBatch> {
        let states =
            self.folds.iter().map(|fold| fold.unpack(&stored.states(&fold.meaning, &keys)?));
        let (states, rows) = (states.collect::<Result<_>>()?, keys.len());
        batch(&self.schema, [unpack(keys, &self.keys)?, totals, states].concat(), rows)
    }

    fn start(&self) -> Result<Vec<Box<dyn Totals>>> {
        self.kinds.iter().zip(&self.totals).map(|(kind, of)| kind.start(of.data_type())).collect()
    }
}

impl Groups {
    /// The memory that they take, in bytes.
    pub fn size(&self) -> usize {
        self.keys.size() + self.totals.iter().map(|totals| totals.size()).sum::<usize>()
    }

    fn absorb(&mut self, other: Groups) -> Result<()> {
        let numbers = (0..other.keys.len()).map(|number| self.keys.add(other.keys.get(number)));
        let numbers: Vec<usize> = numbers.collect();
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

fn add(totals: &mut [Box<dyn Totals>], values: &[ArrayRef], groups: &[usize], count: usize) {
    totals.iter_mut().zip(values).for_each(|(totals, values)| totals.add(values, groups, count));
}

fn finish(totals: Vec<Box<dyn Totals>>, count: usize) -> Result<Vec<ArrayRef>> {
    totals.into_iter().map(|totals| totals.finish(count)).collect()
}
