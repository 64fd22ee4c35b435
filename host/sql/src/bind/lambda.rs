//! Calls that have lambdas among their arguments.

use std::sync::Arc;

use sqlparser::ast::{self, LambdaFunction};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_functions::expr::{Expr, Form, Logical, Slot};
use wasmhost_functions::{Bound, Lambdas, Unfit};

use super::Planned;
use super::binder::{Binder, explained};
use super::call::{plain_arguments, split, written_arguments};
use super::flow::Term;
use super::scope::Column;

impl Binder<'_, '_> {
    pub fn higher(
        &mut self,
        name: &Name,
        function: fn(Vec<Expr>, &mut dyn Lambdas) -> Bound,
        written: &ast::Function,
    ) -> Planned<Term> {
        if plain_arguments(written).count() < written_arguments(written).len() {
            return Err(Diagnostic::unsupported(format!("`*` or a named argument of `{name}`")));
        }
        let (mut terms, mut lambdas) = (Vec::new(), Vec::new());
        for argument in plain_arguments(written) {
            match argument {
                ast::Expr::Lambda(lambda) => lambdas.push(lambda),
                plain => terms.push(self.term(plain)?),
            }
        }
        let (exprs, fingerprints) = split(terms);
        let arguments = Vec::from_iter(exprs.iter().map(|it| it.logical.clone()));
        let bodies = vec![None; lambdas.len()];
        let mut written = Written { binder: self, lambdas, fingerprints, bodies };
        let expr = explained(&name.key(), exprs, |exprs| function(exprs, &mut written))?;
        let expr = expr.meaning(Form::Function(name.key()), [arguments, written.bodies].concat());
        Ok(Term::new(expr, format!("{}({})", name.key(), written.fingerprints.join(", "))))
    }
}

/// The lambdas of one call.
struct Written<'b, 'a, 'p> {
    binder: &'b mut Binder<'a, 'p>,
    lambdas: Vec<&'b LambdaFunction>,
    /// Of the call's arguments so far.
    fingerprints: Vec<String>,
    /// Each lambda, once it has been bound.
    bodies: Vec<Option<Arc<Logical>>>,
}

impl Lambdas for Written<'_, '_, '_> {
    fn arities(&self) -> Vec<usize> {
        self.lambdas.iter().map(|lambda| lambda.params.len()).collect()
    }

    fn variable(&mut self) -> Slot {
        self.binder.planner.slots.next()
    }

    fn body(&mut self, place: usize, parameters: Vec<Expr>) -> Bound {
        let (lambda, outer) = (self.lambdas[place], self.binder.variables.len());
        let first = self.binder.outer_variables + outer + 1;
        for ((number, parameter), expr) in (first..).zip(lambda.params.iter()).zip(parameters) {
            let term = Term::new(expr.meaning(Form::Variable(number), []), format!("${number}"));
            self.binder.variables.push(Column::new(parameter.name.clone().into(), term));
        }
        let body = self.binder.term(&lambda.body).map_err(Unfit::Within)?;
        self.binder.variables.truncate(outer);
        self.fingerprints.push(format!("-> {}", body.fingerprint));
        let form = Form::Lambda(first..first + lambda.params.len());
        self.bodies[place] = Logical::new(form, [body.expr.logical.clone()], &body.expr.data_type);
        Ok(body.expr)
    }
}
