//! `WITHIN GROUP (ORDER BY …)`, which becomes the first argument of its aggregate.

use sqlparser::ast;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_functions::builtins::Builtin;
use wasmhost_functions::expr::Form;
use wasmhost_functions::within_group;

use super::Planned;
use super::binder::{Binder, applied};
use super::call::split;
use super::catalog::Callee;
use super::flow::Term;
use super::order::direction;

/// Refuses a call that has the clause, unless its function takes it.
pub fn check(name: &Name, callee: &Callee, written: &ast::Function) -> Planned<()> {
    let takes_it = || {
        matches!(callee, Callee::Builtin(_))
            && Builtin::named(&name.key()).is_some_and(|it| it.usage.contains("WITHIN GROUP"))
    };
    if written.within_group.is_empty() || takes_it() {
        return Ok(());
    }
    Err(Diagnostic::new(format!("`{name}` takes no WITHIN GROUP")).at(name.span))
}

impl Binder<'_, '_> {
    /// The `arguments` of an aggregate, after the keys of its WITHIN GROUP if it has any.
    pub fn with_order(
        &mut self,
        written: &ast::Function,
        arguments: Vec<Term>,
        is_distinct: bool,
    ) -> Planned<Vec<Term>> {
        if written.within_group.is_empty() {
            return Ok(arguments);
        }
        let keys = written.within_group.iter().map(|key| self.term(&key.expr));
        let (keys, fingerprints) = split(keys.collect::<Planned<Vec<_>>>()?);
        // Rows with one value and several keys would have no one place in the order.
        let is_value = |key: &String| {
            arguments
                .first()
                .is_some_and(|it| it.fingerprint == *key && it.expr.as_constant().is_none())
        };
        if is_distinct && !fingerprints.iter().all(is_value) {
            return Err(Diagnostic::new("with DISTINCT, WITHIN GROUP can order only by the value"));
        }
        let directions =
            Vec::from_iter(written.within_group.iter().map(|key| direction(&key.options)));
        let spelled =
            fingerprints.iter().zip(&directions).map(|(key, it)| format!("{key} {}", it.sql()));
        let fingerprint = format!("(ORDER BY {})", Vec::from_iter(spelled).join(", "));
        let form = Form::WithinGroup(directions.clone());
        let order = applied(form, "WITHIN GROUP", keys, |keys| within_group(keys, &directions))?;
        Ok([Term::new(order, fingerprint)].into_iter().chain(arguments).collect())
    }
}
