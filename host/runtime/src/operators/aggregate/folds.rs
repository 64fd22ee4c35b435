//! Plugins' aggregates, whose states are kept beside the groups.
//!
//! They see records in the order of arrival. A call that fails leaves no trace in any state.

use arrow::array::{ArrayRef, new_null_array};
use wasmhost_core::{Error, Failures, Result};
use wasmhost_functions::expr::Frame;
use wasmhost_state::Change;

use crate::dataflow::context::Context;
use crate::operators::keys::Keys;
use crate::operators::plugin_state::PluginStates;
use crate::plugins::Instances;

/// Folds `rows` into the states of their `keys`. If any fails, it has changed nothing.
pub fn fold(
    folds: &[PluginStates],
    keys: &[ArrayRef],
    rows: &Frame,
    context: &mut Context,
) -> Result<Failures> {
    let (keys, mut failures) = (Keys::of(keys, rows.rows())?, Failures::default());
    let (packed, mut partials) = (keys.packed(), Vec::new());
    // Most of the work needs no stored state, so chunks do it side by side.
    for fold in folds {
        let arguments = rows.columns(&fold.call.arguments)?;
        let none = new_null_array(context.plugins.state_type(&fold.callee)?, packed.len());
        let (partial, _) =
            context.plugins.step(&fold.callee, &none, &keys.numbers, &arguments, &mut failures)?;
        partials.push((arguments, partial));
    }
    let mut merged = Vec::new();
    for (fold, (arguments, partial)) in folds.iter().zip(partials) {
        if !failures.is_empty() {
            break;
        }
        context.await_turn();
        let (callee, before) = (&fold.callee, fold.load(&packed, context.plugins)?);
        merged.push(match context.plugins.merge(callee, &before, &partial)? {
            Some(after) => after,
            // No one record can be blamed for a merge, so each is given its own chance to fail.
            None => {
                context.plugins.step(callee, &before, &keys.numbers, &arguments, &mut failures)?.0
            }
        });
    }
    if failures.is_empty() {
        folds.iter().zip(merged).try_for_each(|(fold, after)| fold.save(&packed, &after))?;
    }
    Ok(failures)
}

/// Stores under `key` the merger of the states of the sessions that are its `members`.
pub fn unite(
    fold: &PluginStates,
    key: &[u8],
    members: &[Vec<u8>],
    plugins: &mut Instances,
) -> Result<()> {
    let members = Vec::from_iter(members.iter().map(Vec::as_slice));
    let states = fold.load(&members, plugins)?;
    let mut united = states.slice(0, 1);
    for next in 1..members.len() {
        united = plugins.merge(&fold.callee, &united, &states.slice(next, 1))?.ok_or_else(|| {
            Error::Failed(format!(
                "`merge` of `{}` fails on two parts of one session; nothing is lost, so mend the \
                 plugin and run again",
                fold.callee.name
            ))
        })?;
    }
    fold.store.put(members.into_iter().map(Change::delete));
    fold.save(&[key], &united)
}
