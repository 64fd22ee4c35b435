//! Takes arrays of any length and of any fitting type through a function.

use arrow::array::{
    Array, ArrayRef, BooleanArray, Scalar, StringArray, new_empty_array, new_null_array,
};
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::{CastOptions, can_cast_types, cast_with_options, concat, nullif};
use wasmhost_sandbox::{Argument, CallError, Instance, Parameter};

/// As in the engine. A chunk must fit the guest's memory, and gets one time limit.
const CHUNK_BYTES: usize = 256 << 10;

/// Each of `arrays` has `rows` values, or one for all rows. Gives the results, and for each row the
/// reason why it has none, if it is refused.
pub fn call(
    instance: &mut Instance,
    name: &str,
    arrays: &[ArrayRef],
    rows: usize,
) -> Result<(ArrayRef, StringArray), CallError> {
    let plugin = instance.plugin().clone();
    let found = plugin.function(name).filter(|(_, it)| it.parameters.len() == arrays.len());
    let (number, function) = found.ok_or_else(|| {
        let (plugin, count) = (plugin.name(), arrays.len());
        CallError::Mismatch(format!("{plugin} has no function `{name}` of {count} arguments"))
    })?;
    let (mut reasons, mut arguments, mut bytes) = (vec![None; rows], Vec::new(), rows);
    for (array, parameter) in arrays.iter().zip(&function.parameters) {
        let is_constant = is_constant(array);
        let array = if is_constant { array.slice(0, 1) } else { array.clone() };
        let array = convert(&array, parameter, |row, problem| {
            let reason = format!("{name}: argument `{}`: {problem}", parameter.name);
            reasons[if is_constant { 0..rows } else { row..row + 1 }].fill(Some(reason));
        })?;
        bytes += array.to_data().get_slice_memory_size()?;
        arguments.push(if is_constant {
            Argument::Constant(array)
        } else {
            Argument::Column(array)
        });
    }
    let unfit = BooleanArray::from_iter(reasons.iter().map(|reason| Some(reason.is_some())));

    let step = rows.div_ceil(bytes.div_ceil(CHUNK_BYTES).max(1)).max(1);
    let mut parts = vec![new_empty_array(&function.returns)];
    for start in (0..rows).step_by(step) {
        let count = step.min(rows - start);
        let chunk = arguments.iter().map(|argument| argument.slice(start, count));
        let answers = instance.call(number, &Vec::from_iter(chunk), count)?;
        for (row, failure) in answers.failures {
            reasons[start + row].get_or_insert_with(|| format!("{name}: {failure}"));
        }
        parts.push(answers.values);
    }
    let values = concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?;
    let values = if unfit.true_count() > 0 { nullif(&values, &unfit)? } else { values };
    Ok((values, reasons.into()))
}

/// Spark spells out a literal for every row, and the fast path copies a constant only once.
fn is_constant(array: &ArrayRef) -> bool {
    let is_first = |values: ArrayRef| {
        let same = not_distinct(&values, &Scalar::new(array.slice(0, 1)));
        same.is_ok_and(|same| same.true_count() == same.len())
    };
    match array.len() {
        0 => false,
        1 => true,
        length => is_first(array.slice(length - 1, 1)) && is_first(array.clone()),
    }
}

/// `array` in the type of `parameter`. A value that has no such form is NULL, and is told to `fail`.
fn convert(
    array: &ArrayRef,
    parameter: &Parameter,
    mut fail: impl FnMut(usize, String),
) -> Result<ArrayRef, CallError> {
    let (from, to) = (array.data_type(), &parameter.data_type);
    if !can_cast_types(from, to) {
        return Err(CallError::Mismatch(format!("`{}` takes {to}, not {from}", parameter.name)));
    }
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, to, &strictly).or_else(|_| {
        let rows = (0..array.len()).map(|row| {
            // A copy, since a cast may look at all of the buffers that a slice shares.
            let alone = concat(&[&array.slice(row, 1), &new_empty_array(from)]);
            alone.and_then(|alone| cast_with_options(&alone, to, &strictly)).unwrap_or_else(
                |cause| {
                    fail(row, cause.to_string());
                    new_null_array(to, 1)
                },
            )
        });
        let rows = Vec::from_iter(rows);
        Ok(concat(&Vec::from_iter(rows.iter().map(AsRef::as_ref)))?)
    })
}
