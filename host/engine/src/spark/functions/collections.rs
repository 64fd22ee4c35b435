//! Functions on arrays and structs.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int32Array, ListArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{interleave, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, Fields, Int32Type};

use super::constant_text;
use crate::expr::Expr;
use crate::spark::types::{self, coerce, widen};
use crate::spark::{Bound, Unfit, exactly};

pub(super) fn array(arguments: Vec<Expr>) -> Bound {
    let (items, item_type) = widen(arguments)?;
    let item = Arc::new(Field::new_list_field(item_type, true));
    Ok(Expr::call(items, DataType::List(item.clone()), move |inputs, _| {
        let columns = inputs.arrays()?;
        let columns: Vec<&dyn Array> = columns.iter().map(AsRef::as_ref).collect();
        let width = columns.len();
        let order: Vec<_> = (0..inputs.rows * width).map(|at| (at % width, at / width)).collect();
        let values = match width {
            0 => arrow::array::new_empty_array(item.data_type()),
            _ => interleave(&columns, &order)?,
        };
        let offsets = OffsetBuffer::from_repeated_length(width, inputs.rows);
        Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, None)?))
    }))
}

pub(super) fn size(arguments: Vec<Expr>) -> Bound {
    let [array @ Expr { data_type: DataType::List(_), .. }] = exactly(arguments)? else {
        return Err(Unfit::Types);
    };
    Ok(array.map(DataType::Int32, |lists, _| {
        let sizes = lists.as_list::<i32>().offsets().lengths().map(|size| size as i32);
        Ok(Arc::new(Int32Array::new(sizes.collect(), lists.nulls().cloned())))
    }))
}

/// `array[index]`, which counts from 0, or `struct['name']`.
pub(super) fn item(arguments: Vec<Expr>) -> Bound {
    let [whole, index] = exactly(arguments)?;
    let DataType::List(item) = whole.data_type.clone() else {
        return field(whole, constant_text(&index).ok_or(Unfit::Types)?);
    };
    let inputs = vec![whole, coerce(index, &DataType::Int32)?];
    Ok(Expr::call(inputs, item.data_type().clone(), |inputs, failures| {
        let (lists, indices) = (inputs.array(0)?, inputs.array(1)?);
        let lists = lists.as_list::<i32>();
        let asked = indices.as_primitive::<Int32Type>().iter().enumerate();
        let asked = asked.map(|(row, index)| lists.is_valid(row).then_some((row, index?)));
        let places: UInt32Array =
            failures.map(asked, |(row, index)| match lists.value_length(row) {
                size if (0..size).contains(&index) => {
                    Ok((lists.value_offsets()[row] + index) as u32)
                }
                size => Err(format!("index {index} is out of bounds for an array of {size}")),
            });
        Ok(take(lists.values(), &places, None)?)
    }))
}

pub(super) fn named_struct(arguments: Vec<Expr>) -> Bound {
    let (pairs @ [_, ..], []) = arguments.as_chunks::<2>() else { return Err(Unfit::Types) };
    let fields = pairs.iter().map(|[name, value]| {
        let name = constant_text(name).ok_or(Unfit::Types)?;
        Ok(Field::new(name, value.data_type.clone(), true))
    });
    let fields: Fields = fields.collect::<Bound<_>>()?;
    let values = pairs.iter().map(|[_, value]| value.clone()).collect();
    Ok(Expr::call(values, DataType::Struct(fields.clone()), move |inputs, _| {
        Ok(Arc::new(StructArray::try_new(fields.clone(), inputs.arrays()?, None)?))
    }))
}

/// `whole.name`.
pub(crate) fn field(whole: Expr, name: &str) -> Bound {
    let key = name.to_lowercase();
    let found = match &whole.data_type {
        DataType::Struct(fields) => {
            fields.iter().enumerate().find(|(_, field)| field.name().to_lowercase() == key)
        }
        _ => None,
    };
    let Some((index, field)) = found else {
        let whole = types::name(&whole.data_type);
        return Err(Unfit::Because(format!("{whole} has no field `{name}`")));
    };
    let data_type = field.data_type().clone();
    Ok(whole.map(data_type, move |structs, _| {
        Ok(nullif(structs.as_struct().column(index), &is_null(structs)?)?)
    }))
}
