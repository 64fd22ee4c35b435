//! Functions on text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, StringArray};
use arrow::datatypes::{DataType, Int32Type};

use crate::Failures;
use crate::expr::Expr;
use crate::spark::compare::{Test, tested};
use crate::spark::types::coerce;
use crate::spark::{Bound, Unfit, exactly};

/// Arrow cannot hold more than 2 GiB of text in one array.
const MOST_BYTES: usize = 1 << 30;

pub(super) fn text(argument: Expr) -> Bound {
    coerce(argument, &DataType::Utf8)
}

fn texts(arguments: Vec<Expr>) -> Bound<Vec<Expr>> {
    arguments.into_iter().map(text).collect()
}

fn value(texts: &ArrayRef, row: usize) -> Option<&str> {
    texts.is_valid(row).then(|| texts.as_string::<i32>().value(row))
}

/// Joins each row's parts into one string. A row that there is no room for fails.
fn join<'a, Parts: Iterator<Item = &'a str> + Clone>(
    rows: impl Iterator<Item = Option<Parts>>,
    failures: &mut Failures,
) -> ArrayRef {
    let mut room = MOST_BYTES;
    let joined: StringArray = failures.map(rows, |parts| {
        let size = parts.clone().map(str::len).sum();
        room = room.checked_sub(size).ok_or("the result is too large")?;
        Ok(parts.collect::<String>())
    });
    Arc::new(joined)
}

/// `parts` with `separator` between them.
fn separated<'a>(
    parts: impl Iterator<Item = &'a str> + Clone,
    separator: &'a str,
) -> impl Iterator<Item = &'a str> + Clone {
    parts.flat_map(move |part| [separator, part]).skip(1)
}

pub(super) fn concat(arguments: Vec<Expr>) -> Bound {
    Ok(Expr::call(texts(arguments)?, DataType::Utf8, |inputs, failures| {
        let columns = inputs.arrays()?;
        let rows = (0..inputs.rows).map(|row| {
            let complete = columns.iter().all(|column| column.is_valid(row));
            complete.then(|| columns.iter().filter_map(move |column| value(column, row)))
        });
        Ok(join(rows, failures))
    }))
}

pub(super) fn concat_ws(arguments: Vec<Expr>) -> Bound {
    if arguments.is_empty() {
        return Err(Unfit::Types);
    }
    Ok(Expr::call(texts(arguments)?, DataType::Utf8, |inputs, failures| {
        let columns = inputs.arrays()?;
        let rows = (0..inputs.rows).map(|row| {
            let parts = columns[1..].iter().filter_map(move |column| value(column, row));
            Some(separated(parts, value(&columns[0], row)?))
        });
        Ok(join(rows, failures))
    }))
}

pub(super) fn replace(mut arguments: Vec<Expr>) -> Bound {
    if arguments.len() == 2 {
        arguments.push(Expr::constant(Arc::new(StringArray::from(vec![""]))));
    }
    Ok(Expr::call(texts(exactly::<3>(arguments)?.into())?, DataType::Utf8, |inputs, failures| {
        let columns = inputs.arrays()?;
        let rows = (0..inputs.rows).map(|row| {
            let [text, old, new] = [0, 1, 2].map(|index| value(&columns[index], row));
            let most = if old?.is_empty() { 1 } else { usize::MAX };
            Some(separated(text?.splitn(most, old?), new?))
        });
        Ok(join(rows, failures))
    }))
}

/// A function from one string to another of about its size.
pub(super) fn change(arguments: Vec<Expr>, function: fn(&str) -> String) -> Bound {
    let [argument] = exactly(arguments)?;
    Ok(text(argument)?.map(DataType::Utf8, move |texts, _| {
        let changed = texts.as_string::<i32>().iter().map(|text| text.map(function));
        Ok(Arc::new(changed.collect::<StringArray>()))
    }))
}

pub(super) fn test(test: Test, arguments: Vec<Expr>) -> Bound {
    Ok(tested(test, texts(exactly::<2>(arguments)?.into())?))
}

/// Characters of a STRING, or bytes of a BINARY.
pub(super) fn length(arguments: Vec<Expr>) -> Bound {
    let [argument] = exactly(arguments)?;
    if argument.data_type == DataType::Binary {
        let length = |values: &ArrayRef, _: &mut Failures| {
            Ok(arrow::compute::kernels::length::length(values)?)
        };
        return Ok(argument.map(DataType::Int32, length));
    }
    Ok(text(argument)?.map(DataType::Int32, |texts, _| {
        let lengths =
            texts.as_string::<i32>().iter().map(|text| Some(text?.chars().count() as i32));
        Ok(Arc::new(lengths.collect::<Int32Array>()))
    }))
}

/// Positions count from 1, or back from the end if they are negative. 0 is taken as 1.
pub(super) fn substring(mut arguments: Vec<Expr>) -> Bound {
    if arguments.len() == 2 {
        arguments.push(Expr::constant(Arc::new(Int32Array::from(vec![i32::MAX]))));
    }
    let [whole, position, length] = exactly(arguments)?;
    if whole.data_type == DataType::Binary {
        return Err(Unfit::Types);
    }
    let integer = |argument| coerce(argument, &DataType::Int32);
    let inputs = vec![text(whole)?, integer(position)?, integer(length)?];
    Ok(Expr::call(inputs, DataType::Utf8, |inputs, _| {
        let columns = inputs.arrays()?;
        let [positions, lengths] = [1, 2].map(|index| columns[index].as_primitive::<Int32Type>());
        let rows = columns[0].as_string::<i32>().iter().zip(positions).zip(lengths);
        let parts = rows.map(|((text, position), length)| {
            let text = text?;
            let start = match i64::from(position?) {
                back @ ..0 => text.chars().count() as i64 + back,
                forward => (forward - 1).max(0),
            };
            let byte = |at: i64| {
                text.char_indices().nth(at.max(0) as usize).map_or(text.len(), |(byte, _)| byte)
            };
            Some(text.get(byte(start)..byte(start + i64::from(length?))).unwrap_or(""))
        });
        Ok(Arc::new(parts.collect::<StringArray>()))
    }))
}
