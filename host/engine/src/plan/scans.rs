//! Lowers the scans of a SELECT. Unlike other calls they are steps of their own, since they must
//! see each row exactly once, whatever CASE or later WHERE stands around them.

use datafusion_common::DFSchema;
use datafusion_expr::Expr as Logical;

use super::call::{Call, Callee};
use super::flow::{Flow, Origin, Term};
use super::scope::{Scope, as_call};
use crate::Mistake;
use crate::operators::frame::Slot;
use crate::operators::pipeline::Operation;
use crate::operators::stateful::{Scan, Stateful};
use crate::spark::compare;

/// The scans that have been made steps, each with the slot of its result.
pub type Scanned<'a> = Vec<(&'a Logical, Slot)>;

pub fn has_scan(expr: &Logical) -> bool {
    as_call(expr).is_some_and(|(call, arguments)| {
        matches!(call.callee, Callee::Scan(_)) || arguments.iter().any(has_scan)
    })
}

/// Adds a step for each scan within `expr`, the innermost first.
pub fn add_scans<'a>(
    expr: &'a Logical,
    flow: &mut Flow,
    schema: &DFSchema,
    scanned: &mut Scanned<'a>,
) -> Result<(), Mistake> {
    if let Logical::Alias(alias) = expr {
        return add_scans(&alias.expr, flow, schema, scanned);
    }
    let Some((call, inputs)) = as_call(expr) else { return Ok(()) };
    inputs.iter().try_for_each(|input| add_scans(input, flow, schema, scanned))?;
    let Call { callee: Callee::Scan(callee), .. } = call else { return Ok(()) };
    if scanned.iter().any(|(earlier, _)| *earlier == expr) {
        return Ok(());
    }
    if !matches!(flow.origin, Origin::Source(_)) {
        return Err(Mistake::unsupported("OVER on a table or after an aggregate").at(call.span));
    }
    let (mut arguments, meaning) = Scope::of(flow, schema).with(scanned).arguments(call, inputs)?;
    let keys = arguments.split_off(callee.function.parameters.len());
    let arguments = call.explained(arguments, |arguments| callee.coerce(arguments))?;
    let key_types: Vec<_> = keys.iter().map(|key| key.data_type.clone()).collect();

    let mut define = |expr| flow.slots.define(Term { expr, meaning: String::new() });
    let arguments = arguments.into_iter().map(&mut define).collect();
    let keys = keys.into_iter().map(compare::canonical).map(define).collect();
    let result = flow.slots.reserve(&callee.function.returns, &meaning);
    // Keys of another type are packed differently, and would find no state.
    let meaning =
        format!("{} by ({})", flow.slots.read(result).meaning, super::call::listed(&key_types));
    let call = Stateful::new(callee.clone(), meaning);
    flow.multiply(Operation::Scan(Scan { call, arguments, keys, result }));
    scanned.push((expr, result));
    Ok(())
}
