//! The functions that a job declares with `CREATE FUNCTION`, and calls of them.
//!
//! A body in SQL is bound anew at each call, where its parameters mean what their arguments mean.
//! So a checkpoint cannot tell a call from its body written out, and an edit counts alike in both.

use arrow::datatypes::DataType;
use sqlparser::ast;
use typed_index_collections::TiVec;
use wasmhost_core::declaration::Name;
use wasmhost_core::{Diagnostic, Diagnostics, types};
use wasmhost_functions::by_name::Projection;
use wasmhost_functions::expr::{Binding, CallSite, Expr, Form, Node};
use wasmhost_functions::{cast, exactly};

use super::Planned;
use super::binder::{Binder, applied, explained};
use super::call::split;
use super::catalog::Catalog;
use super::flow::Term;
use super::query::Planner;
use super::scope::Column;
use crate::job::{FunctionBody, FunctionDeclaration};
use crate::plan::PluginFunction;

/// Functions that each call the one before twice would spell out to any size.
const MAX_NESTED_CALLS: usize = 1000;

/// A function of the job.
#[derive(Clone)]
pub struct Routine {
    /// Its place among the job's.
    pub number: usize,
    /// For one in Python, what it has been built into.
    pub built: Option<PluginFunction>,
}

/// Checks each of the job's functions, used or not, and adds it to `catalog` for those after it.
pub fn define_all(catalog: &mut Catalog, diagnostics: &mut Diagnostics) {
    let job = catalog.job;
    for (number, function) in job.functions.iter().enumerate() {
        let checked = catalog.routine(number).and_then(|routine| {
            check(catalog, &routine)?;
            Ok(routine)
        });
        let routine = catalog.report(checked, function.name.span, diagnostics);
        catalog.add_routine(&function.name, routine);
        if catalog.budget.is_spent() {
            break;
        }
    }
}

/// Binds a call whose arguments are columns.
fn check(catalog: &Catalog, routine: &Routine) -> Planned<()> {
    let function = &catalog.job.functions[routine.number];
    let lookups = &mut TiVec::new();
    let mut planner = Planner::new(catalog, lookups, Default::default());
    let column = |(name, of): &(Name, DataType)| Term::new(planner.slots.reserve(of).1, name.key());
    let arguments = function.parameters.iter().map(column).collect();
    Binder::new(&mut planner, &[], "").expand(&function.name, routine, arguments).map(drop)
}

impl Binder<'_, '_> {
    /// A call of one of the job's functions.
    pub fn routine(
        &mut self,
        name: &Name,
        routine: &Routine,
        arguments: Vec<Term>,
    ) -> Planned<Term> {
        self.planner.nested_calls =
            if self.call_path.is_empty() { 0 } else { self.planner.nested_calls + 1 };
        if self.planner.nested_calls > MAX_NESTED_CALLS {
            return Err(Diagnostic::new(format!(
                "spelled out, a function may make at most {MAX_NESTED_CALLS} calls of others"
            )));
        }
        let given = Vec::from_iter(arguments.iter().map(|it| it.expr.logical.clone()));
        // The body has passed its own check, so the fault is with this call.
        let at_call = |mut diagnostic: Diagnostic| {
            diagnostic.span = Some(name.span);
            diagnostic
        };
        let Term { expr, fingerprint } = self.expand(name, routine, arguments).map_err(at_call)?;
        let form = Form::Routine(name.key(), self.path_to(name.span));
        Ok(Term { expr: expr.meaning(form, given), fingerprint })
    }

    fn expand(&mut self, name: &Name, routine: &Routine, arguments: Vec<Term>) -> Planned<Term> {
        let function = &self.planner.catalog.job.functions[routine.number];
        let outermost = self.call_path.first().unwrap_or(&name.span);
        self.planner.routines.insert((function.name.key(), routine.number, outermost.start));
        let arguments = converted_arguments(function, arguments)?;
        match (&function.body, &routine.built) {
            (FunctionBody::Sql(body), _) => {
                let result = self.body(name, function, body, arguments)?;
                let Some(returns) = &function.returns else { return Ok(result) };
                converted(result, returns, format!("{}: result", function.name.key()))
            }
            (FunctionBody::Python { .. }, Some(built)) => {
                python_call(function, built, arguments, self.path_to(name.span))
            }
            (FunctionBody::Python { .. }, None) => Err(Diagnostic::new("it has not been built")),
        }
    }

    fn body(
        &mut self,
        name: &Name,
        function: &FunctionDeclaration,
        body: &ast::Expr,
        arguments: Vec<Term>,
    ) -> Planned<Term> {
        // A column costs nothing to read twice, and without a binding more calls can be shared.
        let needs_binding = !arguments.iter().all(|it| it.expr.is_at_hand());
        let (mut parameters, mut values) = (Vec::new(), Vec::new());
        for ((parameter, of), mut term) in function.parameters.iter().zip(arguments) {
            if let Some(value) = term.expr.as_constant() {
                term.expr.node = Node::Constant(value.clone());
            } else if needs_binding {
                let (slot, column) = self.planner.slots.reserve(of);
                values.push((slot, std::mem::replace(&mut term.expr, column)));
            }
            let column = Column::new(parameter.clone(), term);
            parameters.push(Column { owner: function.name.key(), ..column });
        }
        let Term { expr, fingerprint } = self.for_body(name.span, &parameters).term(body)?;
        // No literal, since the type of a call must not depend on how its body is written.
        let expr = expr.as_constant().cloned().map_or(expr, Expr::constant);
        Ok(Term { expr: Binding::around(expr, values), fingerprint })
    }
}

fn converted_arguments(function: &FunctionDeclaration, arguments: Vec<Term>) -> Planned<Vec<Term>> {
    let (name, parameters) = (function.name.key(), &function.parameters);
    let usage = |diagnostic: Diagnostic| {
        diagnostic.help(format!("it takes ({})", types::listed(parameters.iter().map(|it| &it.1))))
    };
    if arguments.len() != parameters.len() {
        let given = types::listed(arguments.iter().map(|it| &it.expr.data_type));
        return Err(usage(Diagnostic::new(format!("`{name}` cannot take ({given})"))));
    }
    let convert = |(argument, (parameter, to)): (Term, &(Name, DataType))| {
        converted(argument, to, format!("{name}: argument `{parameter}`")).map_err(usage)
    };
    arguments.into_iter().zip(parameters).map(convert).collect()
}

/// `term` in the type `to`, with the fields of a STRUCT taken by name. `what` begins the reason for
/// any failure.
fn converted(term: Term, to: &DataType, what: String) -> Planned<Term> {
    if term.expr.data_type == *to {
        return Ok(term);
    }
    let mut manner = "";
    let expr = applied(Form::Implicit("function"), "CAST", vec![term.expr], |one| {
        let [value] = exactly(one)?;
        let projection = Projection::between(&value.data_type, to)?;
        if projection != Projection::Identity {
            manner = " BY NAME";
        }
        cast::convert_for(projection.apply(value)?, to, what.clone())
    });
    let expr = expr.map_err(|diagnostic| Diagnostic::new(format!("{what}: {diagnostic}")))?;
    Ok(Term::new(expr, format!("CAST({}{manner} AS {})", term.fingerprint, types::name(to))))
}

/// Python has fewer types than SQL, so values are cast once more on their way in and out.
fn python_call(
    function: &FunctionDeclaration,
    built: &PluginFunction,
    arguments: Vec<Term>,
    site: CallSite,
) -> Planned<Term> {
    let (name, (exprs, fingerprints)) = (function.name.key(), split(arguments));
    let returns = function.returns.as_ref().unwrap_or(&built.function.returns);
    let expr = explained(&name, exprs, |exprs| {
        let pairs = exprs.into_iter().zip(&built.function.parameters);
        let inputs = pairs.map(|(it, to)| {
            let given = it.logical.clone();
            cast::convert(it, &to.data_type).map(|it| it.meaning(Form::Widen, [given]))
        });
        let call = built.call(inputs.collect::<Result<_, _>>()?, site);
        cast::convert_for(call, returns, format!("{name}: result"))
    })?;
    Ok(Term::new(expr, format!("{name}({})", fingerprints.join(", "))))
}
