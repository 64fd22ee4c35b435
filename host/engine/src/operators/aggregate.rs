//! GROUP BY. Each worker folds its chunks into groups of its own; the commit merges those, and
//! then adds what is stored for the same keys. Stored groups that the batch did not touch are
//! neither read nor written, and none is held in memory between batches.
//!
//! The states of plugins' aggregates are kept apart, by `stateful`, and join the totals on the way out.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion_expr::{EmitTo, GroupsAccumulator};
use datafusion_functions_aggregate::{count, min_max, sum};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::expressions::Column;

use super::key_set::KeySet;
use super::packed::{Packed, unpack};
use super::pipeline::{Context, batch};
use super::stateful::{self, Stateful};
use crate::checkpoint::{StoredGroup, StoredGroups};
use crate::expr::Expr;
use crate::spark::aggregates::Total;
use crate::spark::print::{Style, printer};
use crate::{Failures, Result};

/// How many groups go through the rest of the query at a time.
const PAGE: usize = 4096;

/// Takes rows of keys, inputs and plugins' arguments, and gives rows of keys, totals and states.
pub struct Aggregate {
    /// The names of these fields say what they mean, and are what a restart compares.
    pub keys: Fields,
    pub totals: Fields,
    pub folds: Vec<Stateful>,
    inputs: Vec<DataType>,
    functions: Vec<AggregateFunctionExpr>,
    schema: SchemaRef,
}

/// Groups with their totals so far.
pub struct Groups {
    keys: KeySet,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl Aggregate {
    /// Each total comes with its meaning and the type of its input.
    pub fn new(
        keys: Fields,
        totals: &[(String, Total, DataType)],
        folds: Vec<Stateful>,
    ) -> Result<Self> {
        let functions = totals.iter().map(|(_, total, input)| {
            let function = match total {
                Total::Count => count::count_udaf(),
                Total::Sum => sum::sum_udaf(),
                Total::Min => min_max::min_udaf(),
                Total::Max => min_max::max_udaf(),
            };
            let schema = Schema::new(vec![Field::new("input", input.clone(), true)]);
            let builder =
                AggregateExprBuilder::new(function, vec![Arc::new(Column::new("input", 0))]);
            builder.schema(Arc::new(schema)).alias(total.name()).build()
        });
        let functions = functions.collect::<Result<_, _>>()?;
        let inputs = totals.iter().map(|(.., input)| input.clone()).collect();
        let totals: Fields = totals
            .iter()
            .map(|(name, total, of)| Field::new(name, total.data_type(of), true))
            .collect();
        let states = folds
            .iter()
            .map(|fold| Field::new(&fold.meaning, fold.state_type.clone(), true).into());
        let fields: Fields = keys.iter().chain(&totals).cloned().chain(states).collect();
        Ok(Self { keys, totals, folds, inputs, functions, schema: Arc::new(Schema::new(fields)) })
    }

    pub fn groups(&self) -> Result<Groups> {
        let mut groups = Groups { keys: KeySet::default(), accumulators: self.accumulators()? };
        if self.keys.is_empty() {
            // Without GROUP BY there is one group even if no row reaches it. NULLs count for
            // nothing.
            let nulls: Vec<_> = self.inputs.iter().map(|input| new_null_array(input, 1)).collect();
            groups.add(&[], &nulls, 1)?;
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
        let (keys, inputs) = rows.columns().split_at(self.keys.len());
        let (inputs, arguments) = inputs.split_at(self.inputs.len());
        if !self.folds.is_empty() {
            stateful::fold(&self.folds, keys, arguments, rows.num_rows(), context, failures)?;
        }
        if failures.is_empty() { groups.add(keys, inputs, rows.num_rows()) } else { Ok(()) }
    }

    /// Adds the workers' groups to those stored, and shows `changed` the result, page by page.
    pub fn commit(
        &self,
        mut groups: Groups,
        others: impl Iterator<Item = Groups>,
        stored: &StoredGroups,
        mut changed: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        for other in others {
            groups.absorb(other)?;
        }
        let Groups { keys, accumulators } = groups;
        if keys.len() == 0 {
            return Ok(());
        }
        let new = finish(accumulators)?;
        // In key order the store's pages are visited once each, and the output is repeatable.
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        order.sort_unstable_by_key(|number| keys.get(*number as usize));

        for page in order.chunks(PAGE) {
            let page_keys: Vec<&[u8]> =
                page.iter().map(|number| keys.get(*number as usize)).collect();
            let mut accumulators = self.accumulators()?;
            let page = UInt32Array::from(page.to_vec());
            let new = new.iter().map(|totals| take(totals, &page, None));
            let all: Vec<usize> = (0..page.len()).collect();
            merge(&mut accumulators, &new.collect::<Result<Vec<_>, _>>()?, &all, page.len())?;

            let (known, old): (Vec<usize>, Vec<Vec<u8>>) =
                stored.load(&page_keys)?.into_iter().unzip();
            let old = unpack(old.iter().map(Vec::as_slice).collect(), &self.totals)?;
            merge(&mut accumulators, &old, &known, page.len())?;

            let totals = finish(accumulators)?;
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

    fn accumulators(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        self.functions.iter().map(|function| Ok(function.create_groups_accumulator()?)).collect()
    }
}

impl Groups {
    /// The memory that they take, in bytes.
    pub fn size(&self) -> usize {
        self.keys.size() + self.accumulators.iter().map(|totals| totals.size()).sum::<usize>()
    }

    fn add(&mut self, keys: &[ArrayRef], inputs: &[ArrayRef], rows: usize) -> Result<()> {
        let numbers: Vec<usize> =
            Packed::new(keys, rows)?.iter().map(|key| self.keys.add(key)).collect();
        for (accumulator, input) in self.accumulators.iter_mut().zip(inputs) {
            accumulator.update_batch(
                std::slice::from_ref(input),
                &numbers,
                None,
                self.keys.len(),
            )?;
        }
        Ok(())
    }

    fn absorb(&mut self, other: Groups) -> Result<()> {
        let numbers = (0..other.keys.len()).map(|number| self.keys.add(other.keys.get(number)));
        let numbers: Vec<usize> = numbers.collect();
        merge(&mut self.accumulators, &finish(other.accumulators)?, &numbers, self.keys.len())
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

/// The state of each of these accumulators is its value, so totals merge as they are.
fn merge(
    accumulators: &mut [Box<dyn GroupsAccumulator>],
    totals: &[ArrayRef],
    groups: &[usize],
    count: usize,
) -> Result<()> {
    for (accumulator, totals) in accumulators.iter_mut().zip(totals) {
        accumulator.merge_batch(std::slice::from_ref(totals), groups, count)?;
    }
    Ok(())
}

fn finish(accumulators: Vec<Box<dyn GroupsAccumulator>>) -> Result<Vec<ArrayRef>> {
    accumulators.into_iter().map(|mut totals| Ok(totals.evaluate(EmitTo::All)?)).collect()
}
