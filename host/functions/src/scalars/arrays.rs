//! Functions that make arrays, or take items out of them by place.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, Int64Array, UInt32Array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use wasmhost_core::lists::Lists;
use wasmhost_core::memory::{admit, size_in_bytes, size_of_rows};
use wasmhost_core::{Result, types};

use super::strings::{join, text, value};
use super::{at_least, maps};
use crate::builtins::{Builtin, builtins};
use crate::calendar::MICROS_PER_DAY;
use crate::cast::convert;
use crate::coercion::{self, coerce, widen};
use crate::expr::{Arguments, Expr, row_sizes};
use crate::interval::{self, Unit};
use crate::literal::constant_text;
use crate::per_row::{Fallible, Micros, Months, Timestamp, collect, constant, per_row};
use crate::{Bound, Unfit, exactly};

pub const ALL: &[Builtin] = builtins! {
    /// An array of these.
    "array(a, …)" => Scalar(array);
    /// An array that has the value `n` times.
    "array_repeat(value, n)" => Scalar(repeat);
    /// The numbers, dates or times from `first` to `last`. The step is 1 or a day, up or down,
    /// unless it is given.
    "sequence(first, last[, step])" => Scalar(sequence);
    /// How many items an array or a map has.
    "size(array)" or "array_size" or "cardinality" => Scalar(size);
    /// The item at a place, from 1 or back from -1; or a map's value for a key.
    "element_at(array, place)" => Scalar(|args| item(args, |place, size| {
        from_one(place, size)?.map(Some).ok_or_else(|| out_of_bounds(place, size))
    }));
    /// The same, but NULL if there is none.
    "try_element_at(array, place)" => Scalar(|args| item(args, from_one));
    /// The item at a place from 0, or NULL.
    "get(array, index)" => Scalar(|args| item(args, |index, size| Ok(from_zero(index, size))));
    /// So many items, from a place that counts from 1 or back from -1.
    "slice(array, start, length)" => Scalar(slice);
    /// With the value at its end.
    "array_append(array, value)" => Scalar(|args| exactly(args).and_then(|[all, one]| concat(vec![all, array(vec![one])?])));
    /// With the value at its start.
    "array_prepend(array, value)" => Scalar(|args| exactly(args).and_then(|[all, one]| concat(vec![array(vec![one])?, all])));
    /// Without its NULLs.
    "array_compact(array)" => Scalar(|args| exactly(args).and_then(|[array]| compact(array)));
    /// The items of its arrays, end to end.
    "flatten(arrays)" => Scalar(flatten);
    /// Structs of their first items, of their second items, and so on.
    "arrays_zip(array, …)" => Named(|args, names| {
        zip(args, (0..).zip(names).map(|(place, name)| name.unwrap_or(place.to_string())).collect())
    });
    /// Its items as text, with a separator between them. NULLs are passed over, or given as this.
    "array_join(array, separator[, for_null])" => Scalar(array_join);
};

/// The type of the items of an ARRAY.
pub(super) fn item_type(array: &Expr) -> Bound<DataType> {
    match &array.data_type {
        DataType::List(item) => Ok(item.data_type().clone()),
        _ => Err(Unfit::Types),
    }
}

pub(crate) fn array(arguments: Vec<Expr>) -> Bound {
    let (items, of) = widen(arguments)?;
    Ok(Expr::call(items, types::array(&of), move |inputs, _| {
        let columns = inputs.arrays()?;
        let (width, rows) = (columns.len(), inputs.rows);
        let items = match columns.as_slice() {
            [] => new_empty_array(&of),
            [only] => only.clone(),
            _ => {
                admit(row_sizes(columns.iter(), rows).iter().sum())?;
                let order: Vec<_> = (0..rows * width).map(|at| (at % width, at / width)).collect();
                interleave(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &order)?
            }
        };
        Lists { offsets: OffsetBuffer::from_repeated_length(width, rows), items, nulls: None }
            .into_arrays()
    }))
}

fn repeat(arguments: Vec<Expr>) -> Bound {
    let [value, count] = exactly(arguments)?;
    let result = types::array(&value.data_type);
    Ok(Expr::call(vec![value, coerce(count, &DataType::Int32)?], result, |inputs, _| {
        let (values, counts) = (inputs.array(0)?, inputs.array(1)?);
        let counts = || counts.as_primitive::<Int32Type>().iter().map(|n| Some(n?.max(0) as usize));
        let sizes = row_sizes([&values].into_iter(), inputs.rows);
        admit(counts().zip(sizes).map(|(count, size)| count.unwrap_or(0) * size).sum())?;
        let rows = counts().enumerate().map(|(row, count)| Some(std::iter::repeat_n(row, count?)));
        Lists::gather(&values, rows)?.into_arrays()
    }))
}

fn sequence(mut arguments: Vec<Expr>) -> Bound {
    let step = if arguments.len() == 3 { arguments.pop() } else { None };
    let (ends, of) = widen(exactly::<2>(arguments)?.into())?;
    let is_default = step.is_none();
    // Times count in microseconds or in months; numbers count as microseconds do.
    let (step, unit) = match step {
        None if of.is_integer() => (constant(1_i64), Unit::Micros(1)),
        Some(step) if of.is_integer() => {
            (coercion::integer(step, &DataType::Int64)?, Unit::Micros(1))
        }
        _ if !types::is_time(&of) => return Err(Unfit::Types),
        None => (constant(1_i64), Unit::Micros(MICROS_PER_DAY)),
        Some(step) if step.data_type == interval::YEAR_TO_MONTH => {
            (per_row(vec![step], |Months(months)| i64::from(months))?, Unit::Months(1))
        }
        Some(step) => (per_row(vec![step], |Micros(micros)| micros)?, Unit::Micros(1)),
    };
    let count = |end| match of.is_integer() {
        true => convert(end, &DataType::Int64),
        false => per_row(vec![end], |Timestamp(micros)| micros),
    };
    let inputs = ends.into_iter().map(count).chain([Ok(step)]).collect::<Bound<_>>()?;
    let counted = if of.is_integer() { DataType::Int64 } else { types::timestamp() };
    let all = Expr::call(inputs, types::array(&counted), move |inputs, failures| {
        let columns = inputs.arrays()?;
        let (mut items, mut rows) = (Vec::new(), Vec::new());
        for row in 0..inputs.rows {
            let given = |at: usize| {
                columns[at]
                    .is_valid(row)
                    .then(|| columns[at].as_primitive::<Int64Type>().value(row))
            };
            let (Some(first), Some(last), Some(step)) = (given(0), given(1), given(2)) else {
                rows.push(None);
                continue;
            };
            let (step, start) =
                (if is_default && last < first { -step } else { step }, items.len());
            if first != last && step.cmp(&0) != last.cmp(&first) {
                failures.push(row, "the step does not lead from the first to the last");
                rows.push(None);
                continue;
            }
            let shortest = if let Unit::Micros(size) = unit { size } else { 28 * MICROS_PER_DAY };
            let most = last.abs_diff(first) / step.unsigned_abs().max(1) / shortest as u64;
            admit(items.len().saturating_add(most as usize).saturating_mul(size_of::<i64>()))?;
            let counts = (0..).take(if first == last { 1 } else { usize::MAX });
            let values = counts.map_while(|count: i64| unit.add(count.checked_mul(step)?, first));
            for value in
                values.take_while(|value| (first.min(last)..=first.max(last)).contains(value))
            {
                items.push(value);
            }
            rows.push(Some(start..items.len()));
        }
        Lists::gather(&cast(&Int64Array::from(items), &counted)?, rows)?.into_arrays()
    });
    convert(all, &types::array(&of))
}

fn size(arguments: Vec<Expr>) -> Bound {
    let [lists] = exactly(arguments)?;
    if lists.data_type.is_null() {
        return Ok(Expr::null(&DataType::Int32));
    }
    types::item(&lists.data_type).ok_or(Unfit::Types)?;
    Ok(lists.map(DataType::Int32, |lists, _| {
        let sizes: Int32Array =
            Lists::of(lists)?.rows().map(|items| Some(items?.len() as i32)).collect();
        Ok(Arc::new(sizes))
    }))
}

fn from_zero(index: i32, size: usize) -> Option<usize> {
    usize::try_from(index).ok().filter(|index| *index < size)
}

fn from_one(place: i32, size: usize) -> Fallible<Option<usize>> {
    match place {
        0 => Err("places in an array count from 1, or back from -1".into()),
        1.. => Ok(from_zero(place - 1, size)),
        _ => Ok(from_zero(size as i32 + place, size)),
    }
}

fn out_of_bounds(index: i32, size: usize) -> String {
    format!("index {index} is out of bounds for an array of {size}")
}

/// `array[index]`, which counts from 0, `map[key]` or `struct['name']`.
pub(crate) fn subscript(arguments: Vec<Expr>) -> Bound {
    match arguments.as_slice() {
        [whole @ Expr { data_type: DataType::Struct(_), .. }, name] => {
            maps::field(whole.clone(), constant_text(name).ok_or(Unfit::Types)?)
        }
        _ => item(arguments, |index, size| {
            from_zero(index, size).map(Some).ok_or_else(|| out_of_bounds(index, size))
        }),
    }
}

/// An argument of arrays or maps. A constant one is not copied for each row.
pub(super) struct SharedLists {
    pub lists: Lists,
    /// By what to multiply a row to find its list.
    pub step: usize,
    rows: usize,
}

impl SharedLists {
    pub fn of(inputs: &Arguments, index: usize) -> Result<Self> {
        let (column, step) = inputs.shared(index);
        Ok(Self { lists: Lists::of(column)?, step, rows: inputs.rows })
    }

    fn rows(&self) -> impl Iterator<Item = Option<Range<usize>>> {
        (0..self.rows).map(|row| self.lists.row(row * self.step))
    }
}

/// The `items` at `places`, which may all name one that is large.
pub(super) fn take_items(items: &dyn Array, places: &UInt32Array) -> Result<ArrayRef> {
    if admit(size_in_bytes(items).saturating_mul(places.len())).is_err() {
        let places = places.iter().flatten().map(|at| at as usize);
        admit(places.map(|at| size_of_rows(items, at..at + 1)).sum())?;
    }
    Ok(take(items, places, None)?)
}

/// The item that `find` chooses, given the second argument and the array's size.
fn item(arguments: Vec<Expr>, find: fn(i32, usize) -> Fallible<Option<usize>>) -> Bound {
    let [whole, index] = exactly(arguments)?;
    let Ok(of) = item_type(&whole) else { return maps::value_of(whole, index) };
    Ok(Expr::call(vec![whole, coerce(index, &DataType::Int32)?], of, move |inputs, failures| {
        let (lists, indices) = (SharedLists::of(inputs, 0)?, inputs.array(1)?);
        let asked = lists.rows().zip(indices.as_primitive::<Int32Type>()).map(|(a, b)| a.zip(b));
        let places: Vec<_> = failures.map(asked, |(items, index)| {
            Ok(find(index, items.len())?.map(|at| (items.start + at) as u32))
        });
        take_items(&lists.lists.items, &places.into_iter().map(Option::flatten).collect())
    }))
}

fn slice(arguments: Vec<Expr>) -> Bound {
    let [array, start, length] = exactly(arguments)?;
    let result = types::array(&item_type(&array)?);
    let inputs = vec![array, coerce(start, &DataType::Int32)?, coerce(length, &DataType::Int32)?];
    Ok(Expr::call(inputs, result, |inputs, failures| {
        let (lists, starts, lengths) =
            (SharedLists::of(inputs, 0)?, inputs.array(1)?, inputs.array(2)?);
        let bounds =
            starts.as_primitive::<Int32Type>().iter().zip(lengths.as_primitive::<Int32Type>());
        let asked = lists
            .rows()
            .zip(bounds)
            .map(|(items, (start, length))| Some((items?, start?, length?)));
        let rows: Vec<_> = failures.map(asked, |(items, start, length)| {
            let length = usize::try_from(length).map_err(|_| "a length cannot be negative")?;
            let first = items.start + from_one(start, items.len())?.unwrap_or(items.len());
            Ok(first..items.end.min(first + length))
        });
        let items = &lists.lists.items;
        admit(rows.iter().flatten().map(|part| size_of_rows(items, Range::clone(part))).sum())?;
        Lists::gather(items, rows)?.into_arrays()
    }))
}

pub(super) fn reverse(array: Expr) -> Expr {
    let result = array.data_type.clone();
    array
        .map(result, |lists, _| Lists::of(lists)?.pick(|_, items| Some(items.rev()))?.into_arrays())
}

/// Each of `columns` taken apart.
pub(super) fn all_lists(columns: &[ArrayRef]) -> Result<Vec<Lists>> {
    columns.iter().map(|column| Lists::of(column)).collect()
}

pub(super) fn concat(arguments: Vec<Expr>) -> Bound {
    let (arrays, result @ DataType::List(_)) = widen(arguments)? else { return Err(Unfit::Types) };
    Ok(Expr::call(arrays, result, |inputs, _| {
        let columns = inputs.arrays()?;
        admit(row_sizes(columns.iter(), inputs.rows).iter().sum())?;
        Lists::joined(&all_lists(&columns)?)?.into_arrays()
    }))
}

fn compact(array: Expr) -> Bound {
    let result = types::array(&item_type(&array)?);
    Ok(array.map(result, |lists, _| {
        let lists = Lists::of(lists)?;
        let nulls = lists.items.logical_nulls();
        let is_present = |item: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*item));
        lists.pick(|_, items| Some(items.filter(is_present)))?.into_arrays()
    }))
}

fn flatten(arguments: Vec<Expr>) -> Bound {
    let [arrays] = exactly(arguments)?;
    let result @ DataType::List(_) = item_type(&arrays)? else { return Err(Unfit::Types) };
    Ok(arrays.map(result, |lists, _| {
        let outer = Lists::of(lists)?;
        let inner = Lists::of(&outer.items)?;
        let rows = outer.rows().map(|arrays| {
            Some(
                arrays?
                    .map(|array| inner.row(array))
                    .collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .flatten(),
            )
        });
        Lists::gather(&inner.items, rows)?.into_arrays()
    }))
}

/// A shorter array gives NULLs.
pub(super) fn zip(arrays: Vec<Expr>, names: Vec<String>) -> Bound {
    let types = arrays.iter().map(item_type).collect::<Bound<Vec<_>>>()?;
    let fields = maps::fields(names.into_iter().zip(types));
    Ok(Expr::call(
        at_least(1, arrays)?,
        types::array(&DataType::Struct(fields.clone())),
        move |inputs, _| {
            let all = all_lists(&inputs.arrays()?)?;
            let longest =
                |row| all.iter().try_fold(0, |most, lists| Some(lists.row(row)?.len().max(most)));
            let sizes: Vec<Option<usize>> = (0..inputs.rows).map(longest).collect();
            admit(sizes.iter().flatten().sum::<usize>() * all.len() * size_of::<u32>())?;
            let column = |lists: &Lists| {
                let places = lists.rows().zip(&sizes).flat_map(|(items, size)| {
                    let places = items.unwrap_or_default().map(|item| Some(item as u32));
                    places.chain(std::iter::repeat(None)).take(size.unwrap_or(0))
                });
                take(&lists.items, &places.collect::<UInt32Array>(), None)
            };
            let columns = all.iter().map(column).collect::<Result<_, _>>()?;
            Lists {
                offsets: OffsetBuffer::from_lengths(sizes.iter().map(|size| size.unwrap_or(0))),
                items: Arc::new(arrow::array::StructArray::try_new(fields.clone(), columns, None)?),
                nulls: Some(sizes.iter().map(Option::is_some).collect()),
            }
            .into_arrays()
        },
    ))
}

fn array_join(arguments: Vec<Expr>) -> Bound {
    let (array, words @ ([_] | [_, _])) = arguments.split_first().ok_or(Unfit::Types)? else {
        return Err(Unfit::Types);
    };
    let texts = coerce(array.clone(), &types::array(&DataType::Utf8));
    let inputs =
        [texts].into_iter().chain(words.iter().cloned().map(text)).collect::<Bound<_>>()?;
    Ok(Expr::call(inputs, DataType::Utf8, |inputs, failures| {
        let columns = inputs.arrays()?;
        let lists = Lists::of(&columns[0])?;
        collect(inputs.rows, failures, &mut |row| {
            let words: Option<Vec<_>> =
                columns[1..].iter().map(|column| value(column, row)).collect();
            let Some((items, words)) = lists.row(row).zip(words) else { return Ok(None) };
            join(
                items.filter_map(|item| value(&lists.items, item).or(words.get(1).copied())),
                words[0],
            )
            .map(Some)
        })
    }))
}
