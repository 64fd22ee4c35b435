//! Functions that compare the items of arrays.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use wasmhost_core::lists::Lists;
use wasmhost_core::memory::{admit, size_in_bytes};
use wasmhost_core::packed::{self, Packed};
use wasmhost_core::{Failures, Result, types};

use super::arrays::{SharedLists, all_lists, concat, item_type};
use super::constant_number;
use super::lambdas::sort_by;
use crate::builtins::{Builtin, builtins};
use crate::cast::convert;
use crate::coercion::{self, widen};
use crate::compare::{orderable, ranks};
use crate::expr::{Arguments, Expr};
use crate::per_row::{Defaults, collect};
use crate::{Bound, Unfit, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// Whether it has the value. NULL if not, and it has a NULL.
    "array_contains(array, value)" => Scalar(|args| search(args, Some(DataType::Boolean), |it, failures| {
        collect(it.rows(), failures, &mut |row| Ok(it.find(row).and_then(|found| {
            (found.is_some() || !it.has_null(row)).then_some(found.is_some())
        })))
    }));
    /// The first place of the value, from 1, or 0.
    "array_position(array, value)" => Scalar(|args| search(args, Some(DataType::Int64), |it, failures| {
        collect(it.rows(), failures, &mut |row| Ok(it.find(row).map(|found| found.map_or(0, |at| at as i64 + 1))))
    }));
    /// Without the value.
    "array_remove(array, value)" => Scalar(|args| search(args, None, |it, _| it.without()));
    /// Without repeats.
    "array_distinct(array)" => Scalar(|args| exactly(args).and_then(|[array]| distinct(array)));
    /// The items of either, without repeats.
    "array_union(a, b)" => Scalar(|args| distinct(concat(exactly::<2>(args)?.into())?));
    /// The items of `a` that `b` has, without repeats.
    "array_intersect(a, b)" => Scalar(|args| sift(args, true));
    /// The items of `a` that `b` lacks, without repeats.
    "array_except(a, b)" => Scalar(|args| sift(args, false));
    /// Whether they share an item. NULL if not, and neither is empty, and one has a NULL.
    "arrays_overlap(a, b)" => Scalar(overlap);
    /// Its largest item.
    "array_max(array)" => Scalar(|args| extreme(args, true));
    /// Its smallest item.
    "array_min(array)" => Scalar(|args| extreme(args, false));
    /// In order, or with `false` in reverse order. NULL is the least.
    "sort_array(array[, ascending])" => Scalar(|args| {
        let [array, ascending] = exactly(args.or(1, true))?;
        let ascending = constant_number(&ascending).ok_or(Unfit::Types)? != 0.0;
        sort(array, if ascending { |a, b| a.cmp(b) } else { |a, b| b.cmp(a) })
    });
    /// In order, with NULLs last, or in the order of a comparator. That gives an INT: negative if `a`
    /// comes first, positive if `b` does, and 0 to leave them as they are.
    "array_sort(array[, (a, b) -> …])" => Higher(|args, lambdas| match exactly(args)? {
        [array] if lambdas.arities().is_empty() => sort(array, |a, b| (a == NULL, a).cmp(&(b == NULL, b))),
        [array] => sort_by(array, lambdas),
    });
};

/// The rank of NULL.
const NULL: &[u8] = &[0];

/// Arrays, with bytes for each item that compare as it does.
pub(super) struct Ranked {
    pub lists: Lists,
    pub ranks: Packed,
}

impl Ranked {
    fn of(lists: Lists) -> Result<Self> {
        Ok(Self { ranks: ranks(&lists.items)?, lists })
    }

    fn set(&self, row: usize) -> Option<HashSet<&[u8]>> {
        Some(self.lists.row(row)?.map(|item| self.ranks.get(item)).collect())
    }

    /// Those of `items` that repeat no earlier one.
    pub fn firsts(&self, items: Range<usize>) -> impl Iterator<Item = usize> {
        let mut seen = HashSet::new();
        items.filter(move |item| seen.insert(self.ranks.get(*item)))
    }
}

/// Arrays, and for each a value to look for.
pub(super) struct Search {
    array: Ranked,
    /// By what to multiply a row to find its array.
    step: usize,
    /// If many rows share one array, the first place of each of its items.
    index: Option<HashMap<Vec<u8>, usize>>,
    values: Packed,
}

impl Search {
    /// Looks for the second of `inputs` among `keys`, which has one for each item of `lists`.
    pub fn new(lists: SharedLists, keys: &ArrayRef, inputs: &Arguments) -> Result<Self> {
        let SharedLists { lists, step, .. } = lists;
        let array = Ranked { ranks: ranks(keys)?, lists };
        let index = (step == 0 && inputs.rows.min(keys.len()) > 16)
            .then(|| (0..keys.len()).rev().map(|at| (array.ranks.get(at).to_vec(), at)).collect());
        Ok(Self { array, step, index, values: ranks(&inputs.array(1)?)? })
    }

    pub fn rows(&self) -> usize {
        self.values.len()
    }

    /// The places of the items of a row's array.
    pub fn items(&self, row: usize) -> Option<Range<usize>> {
        self.array.lists.row(row * self.step)
    }

    fn wanted(&self, row: usize) -> Option<&[u8]> {
        Some(self.values.get(row)).filter(|rank| *rank != NULL)
    }

    /// The value's place within its array, if any. `None` if either is NULL.
    pub fn find(&self, row: usize) -> Option<Option<usize>> {
        Some(self.position(self.items(row)?, self.wanted(row)?))
    }

    fn has_null(&self, row: usize) -> bool {
        let may_have = self.array.lists.items.is_nullable();
        may_have && self.items(row).is_some_and(|items| self.position(items, NULL).is_some())
    }

    fn position(&self, mut items: Range<usize>, rank: &[u8]) -> Option<usize> {
        match &self.index {
            Some(index) => index.get(rank).copied(),
            None => items.position(|item| packed::are_equal(self.array.ranks.get(item), rank)),
        }
    }

    /// Each array without its value.
    fn without(&self) -> Result<ArrayRef> {
        let items = &self.array.lists.items;
        admit(size_in_bytes(items) * if self.step == 0 { self.rows() } else { 1 })?;
        let rows = (0..self.rows()).map(|row| {
            let unwanted = self.wanted(row)?;
            Some(self.items(row)?.filter(move |item| self.array.ranks.get(*item) != unwanted))
        });
        Lists::gather(items, rows)?.into_arrays()
    }
}

/// The result is of the type given, or else of the array's.
fn search(
    arguments: Vec<Expr>,
    result: Option<DataType>,
    kernel: fn(&Search, &mut Failures) -> Result<ArrayRef>,
) -> Bound {
    let [array, value] = exactly(arguments)?;
    let of = item_type(&array)?;
    if !coercion::is_like(&of, &value.data_type) || value.data_type.is_null() {
        return Err(Unfit::Types);
    }
    let common = coercion::wider(&of, &value.data_type).ok_or(Unfit::Types)?;
    orderable(&common)?;
    let inputs = vec![convert(array, &types::array(&common))?, convert(value, &common)?];
    Ok(Expr::call(inputs, result.unwrap_or(types::array(&common)), move |inputs, failures| {
        let lists = SharedLists::of(inputs, 0)?;
        let items = lists.lists.items.clone();
        kernel(&Search::new(lists, &items, inputs)?, failures)
    }))
}

/// Calls `kernel` on `N` arrays of one type.
fn ranked<const N: usize>(
    arguments: Vec<Expr>,
    result: impl FnOnce(DataType) -> DataType,
    kernel: impl Fn(&[Ranked], &mut Failures) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Bound {
    let (arrays, common) = widen(exactly::<N>(arguments)?.into())?;
    orderable(&common)?;
    let result = result(item_type(&arrays[0])?);
    Ok(Expr::call(arrays, result, move |inputs, failures| {
        let all = all_lists(&inputs.arrays()?)?.into_iter().map(Ranked::of);
        kernel(&all.collect::<Result<Vec<_>>>()?, failures)
    }))
}

fn distinct(array: Expr) -> Bound {
    ranked::<1>(
        vec![array],
        |item| types::array(&item),
        |all, _| all[0].lists.pick(|_, items| Some(all[0].firsts(items)))?.into_arrays(),
    )
}

fn sift(arguments: Vec<Expr>, shared: bool) -> Bound {
    ranked::<2>(
        arguments,
        |item| types::array(&item),
        move |all, _| {
            let kept = all[0].lists.pick(|row, items| {
                let others = all[1].set(row)?;
                Some(
                    all[0]
                        .firsts(items)
                        .filter(move |item| others.contains(all[0].ranks.get(*item)) == shared),
                )
            });
            kept?.into_arrays()
        },
    )
}

fn overlap(arguments: Vec<Expr>) -> Bound {
    ranked::<2>(
        arguments,
        |_| DataType::Boolean,
        |all, failures| {
            let overlap = |row| {
                let (a, b) = (all[0].set(row)?, all[1].set(row)?);
                let shared = a.intersection(&b).any(|rank| *rank != NULL);
                let may_be =
                    !a.is_empty() && !b.is_empty() && (a.contains(NULL) || b.contains(NULL));
                (shared || !may_be).then_some(shared)
            };
            collect(all[0].lists.rows().count(), failures, &mut |row| Ok(overlap(row)))
        },
    )
}

fn extreme(arguments: Vec<Expr>, largest: bool) -> Bound {
    ranked::<1>(
        arguments,
        |item| item,
        move |all, _| {
            let Ranked { lists, ranks } = &all[0];
            let order = |a: &usize, b: &usize| packed::compare(ranks.get(*a), ranks.get(*b));
            let best = lists.rows().map(|items| {
                let present = items?.filter(|item| ranks.get(*item) != NULL);
                if largest { present.max_by(order) } else { present.min_by(order) }
                    .map(|item| item as u32)
            });
            Ok(take(&lists.items, &best.collect::<UInt32Array>(), None)?)
        },
    )
}

fn sort(array: Expr, order: fn(&[u8], &[u8]) -> std::cmp::Ordering) -> Bound {
    ranked::<1>(
        vec![array],
        |item| types::array(&item),
        move |all, _| {
            let Ranked { lists, ranks } = &all[0];
            let sorted = lists.pick(|_, items| {
                let mut items = Vec::from_iter(items);
                items.sort_by(|a, b| order(ranks.get(*a), ranks.get(*b)));
                Some(items)
            });
            sorted?.into_arrays()
        },
    )
}
