//! What Avro and Protobuf have in common.
//!
//! Both are read a column at a time: the values of one field, from all records, become an array of the
//! type that is wanted. A record whose value does not fit fails alone. Both are written a row at a time,
//! by a [`Writer`] for each column. Their `decimals` are alike too.

pub mod decimals;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields};
use wasmhost_core::lists::Lists;
use wasmhost_core::{Failures, Result, types};

use crate::cast::cast;
use crate::exact::exactly;

/// The most values that one array or map may make. Each field of each item takes room, even if it is
/// absent, so a few bytes can stand for many.
const MAX_VALUES: usize = 10_000_000;
/// The most fields that the SQL type of a schema may have. A short schema can repeat its parts.
pub(crate) const MAX_FIELDS: usize = 100_000;
/// How many records, arrays and maps a value may be within.
pub(crate) const MAX_DEPTH: usize = 100;

/// Appends the value in one row of a column, or says why it cannot.
pub(crate) type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), String> + 'a>;

/// How a [`Writer`] ends that has its bytes at hand.
#[inline]
pub(crate) fn put(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    out.extend_from_slice(bytes);
    Ok(())
}

/// What `write` makes of each row of `column` that is not NULL, after a `prefix`.
pub(crate) fn write_rows(
    column: &dyn Array,
    prefix: &[u8],
    write: &Writer,
    failures: &mut Failures,
) -> Result<BinaryArray> {
    let (mut all, mut one, nulls) = (BinaryBuilder::new(), Vec::new(), column.logical_nulls());
    for row in 0..column.len() {
        one.clear();
        one.extend(prefix);
        let is_written = nulls.as_ref().is_none_or(|it| it.is_valid(row))
            && write(row, &mut one).map_err(|reason| failures.push(row, reason)).is_ok();
        if all.values_slice().len() + one.len() > i32::MAX as usize {
            return Err(wasmhost_core::Error::TooLarge);
        }
        all.append_option(is_written.then_some(&one));
    }
    Ok(all.finish())
}

/// Plain `values` as the type `to`. Text is parsed, and no other value may change.
pub(crate) fn conform(
    values: ArrayRef,
    to: &DataType,
    failures: &mut Failures,
) -> Result<ArrayRef> {
    match (values.data_type(), to) {
        (from, _) if from == to => Ok(values),
        (DataType::Utf8, _) if !to.is_nested() => cast(&values, to, failures),
        (_, DataType::Utf8) => cast(&values, to, failures),
        (from, _)
            if from.is_numeric() && to.is_numeric()
                || types::is_time(from) && types::is_time(to) =>
        {
            exactly(&values, to, failures)
        }
        (from, _) => {
            let present = (0..values.len()).map(|row| values.is_valid(row));
            Ok(misfit(present, &types::name(from), to, failures))
        }
    }
}

/// Fails the rows that are `present`, since their values are `what` they are.
pub(crate) fn misfit(
    present: impl ExactSizeIterator<Item = bool>,
    what: &str,
    to: &DataType,
    failures: &mut Failures,
) -> ArrayRef {
    let (rows, reason) = (present.len(), format!("it is {what}, and not {}", types::name(to)));
    present.enumerate().filter(|(_, it)| *it).for_each(|(row, _)| failures.push(row, &reason));
    new_null_array(to, rows)
}

/// Structs of `fields`, wherever `values` has one. `column` makes each, given its place.
pub(crate) fn structs<T>(
    values: &[Option<T>],
    fields: &Fields,
    failures: &mut Failures,
    mut column: impl FnMut(usize, &Field, &mut Failures) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let columns = fields.iter().enumerate().map(|(at, field)| {
        let mut own = Failures::default();
        let column = column(at, field, &mut own);
        if !own.is_empty() {
            failures.absorb(own.within(&format!("field `{}`", field.name())), |row| row);
        }
        column
    });
    let (columns, nulls) = (columns.collect::<Result<_>>()?, Some(presence(values)));
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, values.len())?))
}

/// Arrays or maps of the type `to`. `unpack` adds the items of one value, and `column` converts all.
pub(crate) fn lists<T: Copy, Item>(
    values: &[Option<T>],
    to: &DataType,
    failures: &mut Failures,
    mut unpack: impl FnMut(T, &mut Vec<Item>) -> Result<(), String>,
    column: impl FnOnce(&[Item], &mut Failures) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (mut items, max) = (Vec::new(), MAX_VALUES / width(to));
    let lengths: Vec<_> = failures.map(values.iter().copied(), |value| {
        let before = items.len();
        let unpacked = unpack(value, &mut items).and_then(|()| match items.len() - before {
            length if length <= max => Ok(length),
            _ => Err(format!("it makes over {} million values", MAX_VALUES / 1_000_000)),
        });
        unpacked.inspect_err(|_| items.truncate(before))
    });
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|it| it.unwrap_or(0)));
    let unmade = Lists { offsets, items: new_null_array(&DataType::Null, 0), nulls: None };
    let made = unmade.map(failures, |_, own| column(&items, own))?;
    Lists { nulls: Some(presence(&lengths)), ..made }.into_column(to, failures)
}

fn presence<T>(values: &[Option<T>]) -> NullBuffer {
    values.iter().map(Option::is_some).collect()
}

/// How many values an item of this type makes, or one of its items.
fn width(of: &DataType) -> usize {
    match of {
        DataType::Struct(fields) => {
            1 + fields.iter().map(|it| width(it.data_type())).sum::<usize>()
        }
        _ => types::item(of).map_or(1, |item| width(&item)),
    }
}

/// Finds things by their names: as they are spelt, or else in any letter case.
pub(crate) struct Names(HashMap<String, usize>);

impl Names {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Self {
        let folded = names.clone().map(str::to_lowercase).zip(0..);
        Self(folded.chain(names.map(String::from).zip(0..)).collect())
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.0.get(name).or_else(|| self.0.get(&name.to_lowercase())).copied()
    }
}

/// For each of a schema's field `names`, the column of `rows` that has its values. Each must find a field.
pub(crate) fn columns_for<'a, 'n>(
    rows: &'a StructArray,
    names: impl ExactSizeIterator<Item = &'n str> + Clone,
) -> Result<Vec<Option<&'a ArrayRef>>, String> {
    let (mut columns, names) = (vec![None; names.len()], Names::new(names));
    for (name, column) in rows.column_names().into_iter().zip(rows.columns()) {
        let place = names.find(name).filter(|at| columns[*at].is_none());
        columns[place.ok_or_else(|| format!("the schema has no field `{name}`"))?] = Some(column);
    }
    Ok(columns)
}

/// The bytes of a STRING or a BINARY.
pub(crate) fn bytes_of(column: &ArrayRef) -> Option<BinaryArray> {
    column.as_binary_opt().cloned().or_else(|| Some(column.as_string_opt::<i32>()?.clone().into()))
}

/// Refuses a name that neither Avro nor Protobuf allows.
pub(crate) fn check_name(name: &str) -> Result<&str, String> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_word && name.starts_with(|first: char| !first.is_ascii_digit()) {
        true => Ok(name),
        false => Err(format!(
            "`{name}` is no name for a schema, which allows ASCII letters, digits and `_`; rename it \
             with AS"
        )),
    }
}

/// Parses the name of a record or a message, which may have a namespace before it.
pub fn full_name(text: &str) -> Result<String, String> {
    let is_sound = text.split('.').all(|part| check_name(part).is_ok());
    if is_sound {
        Ok(text.into())
    } else {
        Err("expected a name such as 'com.example.Order'".into())
    }
}
