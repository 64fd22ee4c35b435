//! Calls of functions: built-in ones, and plugins'.

use std::sync::Arc;

use arrow::array::{BooleanArray, Int32Array};
use arrow::datatypes::DataType;
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments, LambdaFunction,
    NullTreatment, WindowSpec, WindowType,
};
use wasmhost_sandbox::Kind as PluginKind;

use super::aggregation::Call;
use super::bind::{Binder, constant, explained};
use super::catalog::Callee;
use super::flow::{Names, Term};
use super::label::name_of;
use super::scope::Column;
use super::{Planned, simple};
use crate::Mistake;
use crate::expr::{Expr, PluginFunction};
use crate::job::Name;
use crate::operators::frame::Slot;
use crate::operators::pipeline::Operation;
use crate::operators::stateful::{Scan, Stateful};
use crate::plugins::signature;
use crate::spark::builtins::Kind;
use crate::spark::compare::canonical;
use crate::spark::{Bound, Lambdas, Unfit, types};

/// An argument, and its name if it has one.
type Argument = (Term, Option<String>);

fn written_arguments(function: &ast::Function) -> &[FunctionArg] {
    if let FunctionArguments::List(list) = &function.args { &list.args } else { &[] }
}

/// Those of a call's arguments that are expressions.
pub fn plain_arguments(function: &ast::Function) -> impl Iterator<Item = &ast::Expr> {
    written_arguments(function).iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    })
}

impl Binder<'_, '_> {
    pub fn function(&mut self, written: &ast::Function) -> Planned<Term> {
        let name = simple(&written.name)?;
        let callee = self.planner.catalog.function(&name)?;
        let is_distinct = match &written.args {
            FunctionArguments::None => false,
            FunctionArguments::List(list)
                if list.clauses.is_empty() && written.within_group.is_empty() =>
            {
                list.duplicate_treatment == Some(DuplicateTreatment::Distinct)
            }
            _ => return Err(Mistake::unsupported(format!("`{written}`"))),
        };
        let is_aggregate = match &callee {
            Callee::Plugin(callee) => callee.function.kind() == PluginKind::Aggregate,
            Callee::Builtin(kind) => matches!(kind, Kind::Aggregate(_)),
        };
        match &callee {
            _ if !is_aggregate
                && (is_distinct
                    || written.filter.is_some()
                    || written.null_treatment.is_some()) =>
            {
                Err(Mistake::new(format!("`{name}` is not an aggregate")))
            }
            Callee::Plugin(callee) if callee.function.kind() == PluginKind::Scan => {
                self.scan(&name, callee, written)
            }
            _ if written.over.is_some() => Err(Mistake::unsupported(format!("OVER with `{name}`"))),
            _ if is_aggregate => self.aggregate(&name, &callee, written, is_distinct),
            Callee::Builtin(Kind::Higher(function)) => self.higher(&name, *function, written),
            _ => {
                self.arguments(written).and_then(|arguments| self.apply(&name, &callee, arguments))
            }
        }
        .map_err(|mistake| mistake.at(name.span))
    }

    /// A call that has a syntax of its own.
    pub fn syntax<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Planned<Term> {
        let arguments =
            arguments.into_iter().map(|it| self.argument(it)).collect::<Planned<_>>()?;
        let name = Name::new(name);
        self.apply(&name, &self.planner.catalog.function(&name)?, arguments)
    }

    fn argument(&mut self, written: &ast::Expr) -> Planned<Argument> {
        match written {
            ast::Expr::Named { expr, name } => Ok((self.term(expr)?, Some(name.value.clone()))),
            _ => Ok((self.term(written)?, name_of(written))),
        }
    }

    fn arguments(&mut self, written: &ast::Function) -> Planned<Vec<Argument>> {
        let mut all = Vec::new();
        for argument in written_arguments(written) {
            let columns = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => {
                    all.push(self.argument(expr)?);
                    continue;
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => self.star(None)?,
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(owner)) => {
                    self.star(Some(owner))?
                }
                other => return Err(Mistake::unsupported(format!("the argument `{other}`"))),
            };
            all.extend(columns.into_iter().map(|column| (column.term, Some(column.name.text))));
        }
        Ok(all)
    }

    fn apply(&mut self, name: &Name, callee: &Callee, arguments: Vec<Argument>) -> Planned<Term> {
        let (terms, names): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let (key, (exprs, meanings)) = (name.key(), split(terms));
        let mut meaning = format!("{key}({})", meanings.join(", "));
        let expr = match callee {
            Callee::Plugin(callee) => Expr::plugin(callee, coerced(&key, callee, exprs)?),
            Callee::Builtin(Kind::Scalar(function)) => explained(&key, exprs, function)?,
            Callee::Builtin(Kind::Named(function)) => {
                let expr = explained(&key, exprs, |exprs| function(exprs, names))?;
                meaning += &format!(" AS {}", types::name(&expr.data_type));
                expr
            }
            Callee::Builtin(Kind::Random(function)) => {
                let randoms = &mut self.planner.randoms;
                let number =
                    randoms.iter().position(|span| *span == name.span).unwrap_or(randoms.len());
                randoms.extend((number == randoms.len()).then_some(name.span));
                meaning += &format!(" #{}", number + 1);
                explained(&key, exprs, function)?
            }
            Callee::Builtin(Kind::OfFile(function)) if exprs.is_empty() => {
                let file = self.file.clone().inspect(|file| self.touch(file, name.clone()));
                explained(&key, Vec::from_iter(file), function)?
            }
            Callee::Builtin(Kind::Window(_)) => {
                let term = Term::new(Expr::null(&DataType::Null), meaning);
                let window = self.columns.iter().find(|column| column.term.meaning == term.meaning);
                let rule = format!(
                    "`{name}` must be a key of GROUP BY or a whole column, and a SELECT can have only one"
                );
                return window
                    .map(|column| self.read(column, name.span))
                    .ok_or_else(|| Mistake::new(rule));
            }
            Callee::Builtin(Kind::Generator(_)) => {
                let message =
                    format!("`{name}` must be a whole column of SELECT, or stand in LATERAL VIEW");
                return Err(Mistake::new(message));
            }
            Callee::Builtin(_) => explained(&key, exprs, |_| Err(Unfit::Types))?,
        };
        Ok(Term::new(expr, meaning))
    }

    fn aggregate(
        &mut self,
        name: &Name,
        callee: &Callee,
        written: &ast::Function,
        is_distinct: bool,
    ) -> Planned<Term> {
        let Some(mut aggregation) = self.aggregation.take() else {
            return Err(Mistake::new(format!("an aggregate cannot stand in {}", self.clause)));
        };
        // Its arguments are of single rows, and see only their columns.
        let hidden = (std::mem::take(&mut self.aliases), std::mem::take(&mut self.variables));
        let (clause, touched) =
            (std::mem::replace(&mut self.clause, "another aggregate"), self.touched.len());
        let counts_rows = name.key() == "count"
            && !is_distinct
            && matches!(
                written_arguments(written),
                [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
            );
        let mut arguments = match counts_rows {
            true => vec![constant(Arc::new(Int32Array::from(vec![1])))],
            false => self.arguments(written)?.into_iter().map(|(term, _)| term).collect(),
        };
        if let Some(treatment) = written.null_treatment {
            super::refuse(&[(
                !["first", "last", "any_value"].iter().any(|it| name.key().starts_with(it)),
                &format!("{treatment} with `{name}`"),
            )])?;
            arguments.push(constant(Arc::new(BooleanArray::from(vec![
                treatment == NullTreatment::IgnoreNulls,
            ]))));
        }
        let filter = written
            .filter
            .as_ref()
            .map(|it| Ok::<_, Mistake>(Term { expr: self.condition(it)?, ..self.term(it)? }));
        let filter = filter.transpose()?;
        ((self.aliases, self.variables), self.clause) = (hidden, clause);
        self.touched.truncate(touched);

        let mut call: Call = aggregation.call(arguments, filter, is_distinct);
        let (key, meaning) = (name.key(), call.meaning(&name.key()));
        let expr = match callee {
            Callee::Builtin(Kind::Aggregate(function)) => {
                explained(&key, call.exprs(), |exprs| function(exprs, &mut call))?
            }
            Callee::Plugin(callee) if !is_distinct => {
                if written.filter.is_some()
                    && callee.function.parameters.iter().all(|it| it.is_optional())
                {
                    return Err(Mistake::unsupported(
                        "FILTER on an aggregate that is called for NULL too",
                    ));
                }
                call.fold(callee, &meaning, coerced(&key, callee, call.exprs())?)
            }
            _ => return Err(Mistake::unsupported("DISTINCT with a plugin's aggregate")),
        };
        (self.aggregation, self.totals_used) = (Some(aggregation), self.totals_used + 1);
        Ok(Term::new(expr, meaning))
    }

    /// `function(arguments) OVER (PARTITION BY keys)`.
    fn scan(
        &mut self,
        name: &Name,
        callee: &PluginFunction,
        written: &ast::Function,
    ) -> Planned<Term> {
        let refuse = |problem| {
            Mistake::new(format!("`{name}` {problem}"))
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
            let mistake = Mistake::new("OVER can stand only in the columns of a SELECT");
            return Err(mistake.help("select it in a view, and use that column here"));
        }
        let (arguments, of_arguments) =
            split(self.arguments(written)?.into_iter().map(|(term, _)| term));
        let (keys, of_keys) =
            split(keys.iter().map(|key| self.term(key)).collect::<Planned<Vec<_>>>()?);
        let meaning = format!(
            "{}({}) OVER (PARTITION BY {})",
            name.key(),
            of_arguments.join(", "),
            of_keys.join(", ")
        );
        let result =
            |slot| Term::new(Expr::column(slot, callee.function.returns.clone()), meaning.clone());
        if let Some((earlier, _)) = self.later.scans.iter().find(|(_, earlier)| *earlier == meaning)
        {
            return Ok(result(earlier.result));
        }
        // Keys of another type are packed differently, and would find no state.
        let store =
            format!("{meaning} by ({})", types::listed(keys.iter().map(|key| &key.data_type)));
        let call = Stateful::new(callee.clone(), self.planner.stores.claim(store));
        let keys = explained("PARTITION BY", keys, |keys| {
            keys.into_iter().map(canonical).collect::<Bound<Vec<_>>>()
        })?;
        let [arguments, keys] = [coerced(&name.key(), callee, arguments)?, keys].map(|exprs| {
            exprs.into_iter().map(|it| self.later.slot_of(it, &self.planner.slots)).collect()
        });
        let slot = self.planner.slots.next();
        self.later.scans.push((Scan { call, arguments, keys, result: slot }, meaning.clone()));
        Ok(result(slot))
    }

    fn higher(
        &mut self,
        name: &Name,
        function: fn(Vec<Expr>, &mut dyn Lambdas) -> Bound,
        written: &ast::Function,
    ) -> Planned<Term> {
        let (mut terms, mut lambdas) = (Vec::new(), Vec::new());
        for argument in plain_arguments(written) {
            match argument {
                ast::Expr::Lambda(lambda) => lambdas.push(lambda),
                plain => terms.push(self.term(plain)?),
            }
        }
        let (exprs, meanings) = split(terms);
        let mut written = Written { binder: self, lambdas, meanings };
        let expr = explained(&name.key(), exprs, |exprs| function(exprs, &mut written))?;
        Ok(Term::new(expr, format!("{}({})", name.key(), written.meanings.join(", "))))
    }

    /// If `written` is a call of a function of windows: its name, the array of them, and its time.
    pub fn windows(&mut self, written: &ast::Expr) -> Planned<Option<(Name, Term, Term)>> {
        let Some((name, Kind::Window(function), written)) = self.builtin(written)? else {
            return Ok(None);
        };
        let arguments = self.arguments(written)?;
        let time = arguments.first().map(|(time, _)| time.clone());
        let windows = self.apply(&name, &Callee::Builtin(Kind::Scalar(function)), arguments)?;
        Ok(time.map(|time| (Name { text: name.key(), ..name }, windows, time)))
    }

    fn builtin<'e>(
        &self,
        written: &'e ast::Expr,
    ) -> Planned<Option<(Name, Kind, &'e ast::Function)>> {
        let ast::Expr::Function(written) = written else { return Ok(None) };
        let name = simple(&written.name)?;
        let Callee::Builtin(kind) = self.planner.catalog.function(&name)? else { return Ok(None) };
        Ok(Some((name, kind, written)))
    }

    /// If `written` is a call of a generator, the columns that it gives.
    pub fn generator(
        &mut self,
        written: &ast::Expr,
        outer: bool,
        brought: &mut Names,
    ) -> Planned<Option<Vec<Column>>> {
        let Some((name, Kind::Generator(function), written)) = self.builtin(written)? else {
            return Ok(None);
        };
        let arguments = self.arguments(written)?;
        let rows = self
            .apply(&name, &Callee::Builtin(Kind::Scalar(function)), arguments)
            .map_err(|it| it.at(name.span))?;

        let slots = &self.planner.slots;
        let (item, column) = slots
            .reserve(&types::item(&rows.expr.data_type).unwrap_or(rows.expr.data_type.clone()));
        let (array, outer) =
            (self.later.slot_of(rows.expr, slots), outer || name.key().ends_with("_outer"));
        if self.later.explosion.replace((Operation::Explode { array, item, outer }, item)).is_some()
        {
            return Err(Mistake::new("a SELECT can have only one generator")
                .help("use LATERAL VIEW")
                .at(name.span));
        }
        let columns = self.fields(Term::new(column, brought.claim(rows.meaning)))?.into_iter();
        Ok(Some(
            columns
                .map(|it| Column::new(Name { span: name.span, ..it.name }, self.define(it.term)))
                .collect(),
        ))
    }
}

/// The lambdas of one call.
struct Written<'b, 'a, 'p> {
    binder: &'b mut Binder<'a, 'p>,
    lambdas: Vec<&'b LambdaFunction>,
    /// Of the call's arguments so far.
    meanings: Vec<String>,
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
        for ((number, parameter), expr) in (outer + 1..).zip(lambda.params.iter()).zip(parameters) {
            let term = Term::new(expr, format!("${number}"));
            self.binder.variables.push(Column::new(parameter.name.clone().into(), term));
        }
        let body = self.binder.term(&lambda.body).map_err(Unfit::Within)?;
        self.binder.variables.truncate(outer);
        self.meanings.push(format!("-> {}", body.meaning));
        Ok(body.expr)
    }
}

fn split(terms: impl IntoIterator<Item = Term>) -> (Vec<Expr>, Vec<String>) {
    terms.into_iter().map(|term| (term.expr, term.meaning)).unzip()
}

/// The arguments of a plugin's function, in the types of its parameters.
fn coerced(name: &str, callee: &PluginFunction, arguments: Vec<Expr>) -> Planned<Vec<Expr>> {
    let wanted: Vec<_> = callee.function.parameters.iter().map(|it| &it.data_type).collect();
    let coerce = |arguments: Vec<Expr>| match arguments.len() == wanted.len() {
        true => arguments.into_iter().zip(&wanted).map(|(it, to)| types::coerce(it, to)).collect(),
        false => Err(Unfit::Types),
    };
    explained(name, arguments, coerce)
        .map_err(|mistake| mistake.help(format!("it takes ({})", types::listed(wanted))))
}
