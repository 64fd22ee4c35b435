//! Calls that keep something from row to row: of aggregates, and of plugins' scans.

use arrow::datatypes::Field;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, NullTreatment, Spanned, Value, WindowSpec, WindowType,
};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_functions::builtins::Kind;
use wasmhost_functions::expr::{Expr, Form};

use super::binder::{Binder, canonical_key, explained, operator, value};
use super::call::{has_distinct, split, written_arguments};
use super::catalog::Callee;
use super::flow::Term;
use super::{Planned, refuse};
use crate::plan::{PluginCall, PluginFunction, Scan, signature};

impl Binder<'_, '_> {
    pub fn aggregate(
        &mut self,
        name: &Name,
        callee: &Callee,
        written: &ast::Function,
        is_distinct: bool,
    ) -> Planned<Term> {
        let Some(mut aggregation) = self.aggregation.take() else {
            return Err(Diagnostic::new(format!("an aggregate cannot stand in {}", self.clause)));
        };
        // Its arguments are of single rows, and see only their columns.
        let hidden = (std::mem::take(&mut self.aliases), std::mem::take(&mut self.variables));
        let (clause, touched) =
            (std::mem::replace(&mut self.clause, "another aggregate"), self.touched.len());
        let may_scan = std::mem::take(&mut self.may_scan);
        let windows = self.windows.take();
        std::mem::swap(&mut self.later, &mut aggregation.before);
        let arguments = self.aggregated(name, matches!(callee, Callee::Builtin(_)), written)?;
        let filter = written.filter.as_ref().map(|it| self.filter(it)).transpose()?;
        std::mem::swap(&mut self.later, &mut aggregation.before);
        self.windows = windows;
        ((self.aliases, self.variables), self.clause, self.may_scan) = (hidden, clause, may_scan);
        self.touched.truncate(touched);

        let given =
            Vec::from_iter(arguments.iter().chain(&filter).map(|it| it.expr.logical.clone()));
        let form = Form::Aggregate { name: name.key(), is_distinct, has_filter: filter.is_some() };
        let mut call = aggregation.call(arguments, filter, is_distinct);
        let (key, fingerprint) = (name.key(), call.fingerprint(&name.key()));
        let expr = match callee {
            Callee::Builtin(Kind::Aggregate(function)) => {
                explained(&key, call.exprs(), |exprs| function(exprs, &mut call))?
            }
            Callee::Plugin(callee) if !is_distinct => {
                if written.filter.is_some()
                    && callee.function.parameters.iter().all(|it| it.is_optional())
                {
                    return Err(Diagnostic::unsupported(
                        "FILTER on an aggregate that is called for NULL too",
                    ));
                }
                call.fold(callee, &fingerprint, self.coerced(name, callee, call.exprs())?)
            }
            _ => return Err(Diagnostic::unsupported("DISTINCT with a plugin's aggregate")),
        };
        let expr = aggregation.note(form, given, expr);
        (self.aggregation, self.totals_used) = (Some(aggregation), self.totals_used + 1);
        Ok(Term::new(expr, fingerprint))
    }

    /// The arguments of an aggregate.
    pub fn aggregated(
        &mut self,
        name: &Name,
        is_builtin: bool,
        written: &ast::Function,
    ) -> Planned<Vec<Term>> {
        let is_distinct = has_distinct(written);
        let counts_rows = name.key() == "count"
            && !is_distinct
            && matches!(
                written_arguments(written),
                [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
            );
        let mut arguments = match counts_rows {
            true => vec![value(&Value::Number("1".into(), false))?],
            false => self.arguments(written)?.into_iter().map(|(term, _)| term).collect(),
        };
        arguments = self.with_order(written, arguments, is_distinct)?;
        if let Some(treatment) = written.null_treatment {
            let picks = ["first", "first_value", "last", "last_value", "any_value"];
            let is_pick = is_builtin && picks.contains(&&*name.key());
            refuse(&[(!is_pick, &format!("{treatment} with `{name}`"))])?;
            arguments.push(value(&Value::Boolean(treatment == NullTreatment::IgnoreNulls))?);
        }
        Ok(arguments)
    }

    /// The condition of a FILTER.
    fn filter(&mut self, written: &ast::Expr) -> Planned<Term> {
        let term = self.term(written)?;
        let truth = operator("AND", vec![term.clone()]).map_err(|it| it.at(written.span()))?;
        Ok(Term { expr: truth.expr, ..term })
    }

    /// `function(arguments) OVER (PARTITION BY keys)`.
    pub fn scan(
        &mut self,
        name: &Name,
        callee: &PluginFunction,
        written: &ast::Function,
    ) -> Planned<Term> {
        let refuse = |problem| {
            Diagnostic::new(format!("`{name}` {problem}"))
                .help(format!("it is {}", signature(&callee.function)))
        };
        let keys = match &written.over {
            _ if written_arguments(written).len() != callee.function.parameters.len() => {
                return Err(refuse("has another number of parameters"));
            }
            Some(WindowType::WindowSpec(WindowSpec {
                window_name: None,
                partition_by,
                order_by,
                window_frame: None,
            })) if order_by.is_empty() => partition_by,
            Some(_) => {
                return Err(refuse(
                    "takes records as they arrive, so its OVER has only PARTITION BY",
                ));
            }
            None => return Err(refuse("keeps a state for each key, so it needs OVER")),
        };
        if !self.may_scan || !self.variables.is_empty() {
            let diagnostic = Diagnostic::new("OVER can stand only in the columns of a SELECT");
            return Err(diagnostic.help("select it in a view, and use that column here"));
        }
        let (arguments, of_arguments) =
            split(self.arguments(written)?.into_iter().map(|(term, _)| term));
        let (keys, of_keys) =
            split(keys.iter().map(|key| self.term(key)).collect::<Planned<Vec<_>>>()?);
        let fingerprint = format!(
            "{}({}) OVER (PARTITION BY {})",
            name.key(),
            of_arguments.join(", "),
            of_keys.join(", ")
        );
        let result = |slot| {
            Term::new(Expr::column(slot, callee.function.returns.clone()), fingerprint.clone())
        };
        if let Some(earlier) = self.later.scans.iter().find(|it| it.call.fingerprint == fingerprint)
        {
            return Ok(result(earlier.result));
        }
        let field = |(key, name): (&Expr, String)| Field::new(name, key.data_type.clone(), true);
        let key_fields = keys.iter().zip(of_keys).map(field).collect();
        let keys = keys.into_iter().map(|key| canonical_key("PARTITION BY", key));
        let keys = keys.collect::<Planned<_>>()?;
        let [arguments, keys] = [self.coerced(name, callee, arguments)?, keys].map(|exprs| {
            exprs.into_iter().map(|it| self.later.slot_of(it, &self.planner.slots)).collect()
        });
        let call =
            PluginCall { function: callee.clone(), fingerprint: fingerprint.clone(), arguments };
        let (slot, branch) = (self.planner.slots.next(), self.planner.branch());
        self.later.scans.push(Scan { call, keys, result: slot, key_fields, timers: None, branch });
        self.later.scanned.extend(of_arguments);
        self.totals_used += usize::from(self.is_trial);
        result(slot).describe(&self.planner.slots);
        Ok(result(slot))
    }
}
