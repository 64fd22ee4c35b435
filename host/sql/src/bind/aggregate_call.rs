//! One call of an aggregate function, and the totals that it asks its aggregation for.

use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::accumulators::Accumulator;
use wasmhost_functions::builtins::Kind;
use wasmhost_functions::compare::canonical;
use wasmhost_functions::expr::Expr;
use wasmhost_functions::{AggregateBuilder, Bound, exact_sum};
use wasmhost_state::Column;

use super::Planned;
use super::aggregation::{Aggregation, Kept, only_if};
use super::binder::{builtin_kind, explained};
use super::flow::Term;
use super::weights::{is_positive, presence};
use crate::plan::{Fold, PluginCall, PluginFunction};

/// A call of an aggregate, with what stands around its arguments.
pub struct Call<'a> {
    aggregation: &'a mut Aggregation,
    pub arguments: Vec<Term>,
    filter: Option<Term>,
    is_distinct: bool,
}

impl Aggregation {
    /// The arguments are computed once, and only for the rows that pass the filter.
    pub fn call(
        &mut self,
        arguments: Vec<Term>,
        filter: Option<Term>,
        is_distinct: bool,
    ) -> Call<'_> {
        let filter = filter.map(|it| Term { expr: self.once(it.expr), ..it });
        let argument = |Term { expr, fingerprint }| match expr.as_constant() {
            Some(_) => Term { expr, fingerprint },
            None => Term {
                expr: self.once(only_if(filter.as_ref().map(|it| &it.expr), expr)),
                fingerprint,
            },
        };
        let arguments = arguments.into_iter().map(argument).collect();
        Call { aggregation: self, arguments, filter, is_distinct }
    }

    /// The built-in aggregate of this name, of one `argument`.
    pub fn builtin(&mut self, name: &str, argument: Term) -> Planned<Term> {
        let Some(Kind::Aggregate(function)) = builtin_kind(name) else {
            return Err(Diagnostic::unsupported(format!("`{name}`")));
        };
        let mut call = self.call(vec![argument], None, false);
        let fingerprint = call.fingerprint(name);
        Ok(Term::new(explained(name, call.exprs(), |it| function(it, &mut call))?, fingerprint))
    }
}

impl Call<'_> {
    fn condition(&self) -> Option<&Expr> {
        self.filter.as_ref().map(|filter| &filter.expr)
    }

    pub fn exprs(&self) -> Vec<Expr> {
        self.arguments.iter().map(|argument| argument.expr.clone()).collect()
    }

    /// The fingerprint that the call would have if its function were `name`.
    pub fn fingerprint(&self, name: &str) -> String {
        let arguments: Vec<_> = self.arguments.iter().map(|it| it.fingerprint.as_str()).collect();
        let filter =
            self.filter.as_ref().map(|filter| format!(" FILTER (WHERE {})", filter.fingerprint));
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        // Or the `count(*)` of groups would pass for the `count(*)` within them.
        let level = " of groups".repeat(self.aggregation.level);
        format!("{name}({distinct}{}){}{level}", arguments.join(", "), filter.unwrap_or_default())
    }

    /// Keeps the state of a plugin's aggregate, which is given `arguments`, and gives its result.
    pub fn fold(
        &mut self,
        callee: &PluginFunction,
        fingerprint: &str,
        arguments: Vec<Expr>,
    ) -> Expr {
        let arguments = arguments.into_iter().map(|it| only_if(self.condition(), it)).collect();
        let Aggregation { folds, slots, .. } = &mut *self.aggregation;
        let (function, fingerprint) = (callee.clone(), fingerprint.to_owned());
        let call = PluginCall { function, fingerprint: fingerprint.clone(), arguments: Vec::new() };
        let (fold, _) =
            folds.entry(fingerprint).or_insert((Fold { call, output: slots.next() }, arguments));
        callee.call(vec![Expr::column(fold.output, fold.call.state_type())], Vec::new())
    }

    /// Notes the values that DISTINCT tells apart, and gives their name.
    fn distinct_values(&mut self) -> Bound<String> {
        let values = wasmhost_functions::structure(self.exprs().into_iter().map(|it| ("", it)))?;
        let data_type = types::listed(self.exprs().iter().map(|it| &it.data_type));
        let column = Column { fingerprint: self.fingerprint("values"), data_type };
        let (name, values) = (column.to_string(), self.aggregation.once(canonical(values)?));
        let values = only_if(self.condition(), values);
        self.aggregation.distinct.entry(name.clone()).or_insert((column, values));
        Ok(name)
    }
}

impl AggregateBuilder for Call<'_> {
    fn keep(&mut self, name: &str, total: Accumulator, input: Expr) -> Bound {
        // Once its last value is taken back, a sum is NULL and not 0.
        let is_corrected = self.aggregation.is_corrected;
        if (is_corrected || self.aggregation.weight.is_some()) && name == "sum" {
            let count = self.keep("count", Accumulator::Sum, presence(input.clone()))?;
            let sum = match is_corrected && input.data_type.is_floating() {
                true => {
                    let state = exact_sum::of(input)?;
                    exact_sum::value(self.keep("exact sum", Accumulator::ExactSum, state)?)?
                }
                false => self.keep("signed sum", total, input)?,
            };
            return Ok(only_if(Some(&is_positive(count)), sum));
        }
        let distinct = self.is_distinct.then(|| self.distinct_values()).transpose()?;
        let id = (
            Term::new(input.clone(), self.fingerprint(name)).fingerprint,
            types::name(&input.data_type),
        );
        let kept =
            Kept { input: only_if(self.condition(), input), slot: self.aggregation.slots.next() };
        Ok(self.aggregation.totals.entry(id).or_insert((kept, total, distinct)).0.read())
    }

    fn values_end_at(&mut self, count: usize) {
        self.arguments.truncate(count);
    }
}
