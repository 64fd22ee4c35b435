//! Functions that choose among their arguments.

use arrow::array::AsArray;
use arrow::compute::kernels::cmp;

use crate::expr::{Expr, Node};
use crate::spark::compare::{comparison, condition};
use crate::spark::types::widen;
use crate::spark::{Bound, Unfit, exactly};

/// Takes a condition and a result, any number of times, then the result if none holds.
pub(crate) fn case(mut arguments: Vec<Expr>) -> Bound {
    let otherwise = arguments.pop().ok_or(Unfit::Types)?;
    let conditions = arguments.iter().step_by(2).cloned().map(condition);
    let results = arguments.iter().skip(1).step_by(2).cloned().chain([otherwise]);
    let (results, data_type) = widen(results.collect())?;
    let (mut inputs, mut results) = (Vec::new(), results.into_iter());
    for condition in conditions {
        inputs.push(condition?);
        inputs.extend(results.next());
    }
    inputs.extend(results);
    Ok(Expr { node: Node::Case, inputs, data_type })
}

pub(super) fn coalesce(arguments: Vec<Expr>) -> Bound {
    if arguments.is_empty() {
        return Err(Unfit::Types);
    }
    let (inputs, data_type) = widen(arguments)?;
    Ok(Expr { node: Node::Coalesce, inputs, data_type })
}

pub(super) fn nullif(arguments: Vec<Expr>) -> Bound {
    let [value, unwanted] = exactly(arguments)?;
    let equal = comparison(cmp::eq, vec![value.clone(), unwanted])?;
    Ok(Expr::call(vec![value.clone(), equal], value.data_type, |inputs, _| {
        Ok(arrow::compute::nullif(&inputs.array(0)?, inputs.array(1)?.as_boolean())?)
    }))
}
