//! Calls of functions: built-in ones, plugins' and the job's own.

use arrow::datatypes::DataType;
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};
use wasmhost_core::declaration::Name;
use wasmhost_core::{Diagnostic, types};
use wasmhost_functions::builtins::Kind;
use wasmhost_functions::by_name::Projection;
use wasmhost_functions::expr::{Expr, Form};
use wasmhost_functions::{Unfit, coercion};
use wasmhost_sandbox::Kind as PluginKind;

use super::binder::{Binder, applied, explained};
use super::catalog::Callee;
use super::flow::{Names, Term};
use super::label::{key_of, name_of};
use super::over::is_window_function;
use super::scope::Column;
use super::time::Window;
use super::{Planned, simple, within_group};
use crate::plan::{Operation, PluginFunction};

/// An argument, and its name if it has one.
type Argument = (Term, Option<String>);

pub fn written_arguments(function: &ast::Function) -> &[FunctionArg] {
    if let FunctionArguments::List(list) = &function.args { &list.args } else { &[] }
}

/// Those of a call's arguments that are expressions.
pub fn plain_arguments(function: &ast::Function) -> impl Iterator<Item = &ast::Expr> {
    written_arguments(function).iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    })
}

/// Whether a call has DISTINCT before its arguments.
pub fn has_distinct(function: &ast::Function) -> bool {
    matches!(&function.args, FunctionArguments::List(list)
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
}

/// Whether a call has more than arguments in its brackets, such as DISTINCT or ORDER BY.
pub fn has_inner_clauses(function: &ast::Function) -> bool {
    matches!(&function.args, FunctionArguments::List(list)
        if list.duplicate_treatment.is_some() || !list.clauses.is_empty())
}

impl Binder<'_, '_> {
    pub fn function(&mut self, written: &ast::Function) -> Planned<Term> {
        let name = simple(&written.name)?;
        // Without brackets, `current_date` is a column if there is one.
        let mut named = self.variables.iter().chain(self.columns);
        if written.args == FunctionArguments::None && named.any(|column| column.is(&name.text)) {
            return self.column(&[ast::Ident::with_span(name.span, name.text)]);
        }
        let callee = match self.planner.catalog.function(&name) {
            Ok(callee) => callee,
            Err(_) if is_window_function(&name.key()) => {
                return self.window_function(&name, written).map_err(|it| it.at(name.span));
            }
            Err(_) if let key @ ("grouping" | "grouping_id") = &*name.key() => {
                return self.grouping(key, written).map_err(|it| it.at(name.span));
            }
            Err(diagnostic) => {
                // They may have unknown names of their own.
                _ = self.arguments(written);
                return Ok(self.unknown(diagnostic));
            }
        };
        within_group::check(&name, &callee, written)?;
        let is_distinct = match &written.args {
            FunctionArguments::None => false,
            FunctionArguments::List(list) if list.clauses.is_empty() => has_distinct(written),
            _ => return Err(Diagnostic::unsupported(format!("`{written}`"))),
        };
        let is_aggregate = match &callee {
            Callee::Plugin(callee) => callee.function.kind() == PluginKind::Aggregate,
            Callee::Builtin(kind) => matches!(kind, Kind::Aggregate(_)),
            Callee::Routine(_) => false,
        };
        match &callee {
            _ if !is_aggregate
                && (is_distinct
                    || written.filter.is_some()
                    || written.null_treatment.is_some()) =>
            {
                Err(Diagnostic::new(format!("`{name}` is not an aggregate")))
            }
            Callee::Plugin(callee) if callee.function.kind() == PluginKind::Scan => {
                self.scan(&name, callee, written)
            }
            Callee::Builtin(Kind::Aggregate(function)) if written.over.is_some() => {
                self.window_aggregate(&name, *function, written)
            }
            _ if written.over.is_some() => {
                Err(Diagnostic::new(format!("OVER is not supported for `{name}`")))
            }
            _ if is_aggregate => self.aggregate(&name, &callee, written, is_distinct),
            Callee::Builtin(Kind::Higher(function)) => self.higher(&name, *function, written),
            _ => {
                self.arguments(written).and_then(|arguments| self.apply(&name, &callee, arguments))
            }
        }
        .map_err(|diagnostic| diagnostic.at(name.span))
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
            _ => Ok((self.term(written)?, name_of(written).or_else(|| key_of(written)))),
        }
    }

    pub fn arguments(&mut self, written: &ast::Function) -> Planned<Vec<Argument>> {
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
                other => return Err(Diagnostic::unsupported(format!("the argument `{other}`"))),
            };
            all.extend(columns.into_iter().map(|column| (column.term, Some(column.name.text))));
        }
        Ok(all)
    }

    fn apply(&mut self, name: &Name, callee: &Callee, arguments: Vec<Argument>) -> Planned<Term> {
        let (terms, names): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let (key, (exprs, fingerprints)) = (name.key(), split(terms));
        let mut fingerprint = format!("{key}({})", fingerprints.join(", "));
        let form = Form::Function(key.clone());
        let expr = match callee {
            Callee::Plugin(callee) => {
                callee.call(self.coerced(name, callee, exprs)?, self.path_to(name.span))
            }
            Callee::Routine(routine) => {
                let terms = exprs.into_iter().zip(fingerprints);
                let terms = terms.map(|(expr, fingerprint)| Term { expr, fingerprint }).collect();
                return self.routine(name, routine, terms);
            }
            Callee::Builtin(Kind::Scalar(function)) => applied(form, &key, exprs, function)?,
            Callee::Builtin(Kind::Named(function)) => {
                let expr = applied(form, &key, exprs, |exprs| function(exprs, names))?;
                fingerprint += &format!(" AS {}", types::name(&expr.data_type));
                expr
            }
            Callee::Builtin(Kind::OfSchema(function)) => {
                applied(form, &key, exprs, |exprs| function(exprs, &self.planner.catalog.base))?
            }
            Callee::Builtin(Kind::Random(function)) => {
                let (path, randoms) = (self.path_to(name.span), &mut self.planner.randoms);
                let number = randoms.iter().position(|it| *it == path).unwrap_or(randoms.len());
                randoms.extend((number == randoms.len()).then(|| path.clone()));
                fingerprint += &format!(" #{}", number + 1);
                applied(Form::Random(key.clone(), path), &key, exprs, function)?
            }
            Callee::Builtin(Kind::OfFile(_)) if !self.call_path.is_empty() => {
                let diagnostic =
                    Diagnostic::new(format!("`{name}` cannot stand in {}", self.clause));
                return Err(diagnostic.help("pass its result as an argument"));
            }
            Callee::Builtin(Kind::OfFile(function)) if exprs.is_empty() => {
                let file = self.file.clone().inspect(|file| self.touch(file, name.clone()));
                applied(form, &key, Vec::from_iter(file), function)?
            }
            Callee::Builtin(Kind::Window(_)) => {
                let term = Term::new(Expr::null(&DataType::Null), fingerprint);
                let earlier =
                    self.columns.iter().find(|it| it.term.fingerprint == term.fingerprint);
                let own = self.window_column(|it| it.fingerprint == term.fingerprint);
                let window = own.or(earlier.cloned());
                let rule = format!(
                    "`{name}` must be a key of GROUP BY or a whole column, and a SELECT can have \
                     only one"
                );
                return window
                    .map(|column| self.read(&column, name.span))
                    .ok_or_else(|| Diagnostic::new(rule));
            }
            Callee::Builtin(Kind::Generator(_)) => {
                let message =
                    format!("`{name}` must be a whole column of SELECT, or stand in LATERAL VIEW");
                return Err(Diagnostic::new(message));
            }
            Callee::Builtin(_) => explained(&key, exprs, |_| Err(Unfit::Types))?,
        };
        Ok(Term::new(expr, fingerprint))
    }

    /// The arguments of a plugin's function, in the types of its parameters.
    pub fn coerced(
        &self,
        name: &Name,
        callee: &PluginFunction,
        arguments: Vec<Expr>,
    ) -> Planned<Vec<Expr>> {
        let wanted: Vec<_> = callee.function.parameters.iter().map(|it| &it.data_type).collect();
        let coerce = |(argument, to): (Expr, &&DataType)| {
            let projection = Projection::between(&argument.data_type, to)?;
            let form = match projection {
                Projection::Identity => Form::Implicit("call"),
                _ => Form::ByName,
            };
            let given = argument.logical.clone();
            Ok(coercion::coerce(projection.apply(argument)?, to)?.meaning(form, [given]))
        };
        let coerce_all = |arguments: Vec<Expr>| match arguments.len() == wanted.len() {
            true => arguments.into_iter().zip(&wanted).map(coerce).collect(),
            false => Err(Unfit::Types),
        };
        explained(&name.key(), arguments, coerce_all)
            .map_err(|diagnostic| diagnostic.help(format!("it takes ({})", types::listed(wanted))))
    }

    /// The column of its SELECT's window, if that passes `test`.
    pub fn window_column(&self, test: impl Fn(&Window) -> bool) -> Option<Column> {
        let window = self.planner.window.as_ref()?;
        (self.call_path.is_empty() && test(window)).then(|| window.column.clone())
    }

    /// If `written` is a call of a function of windows: its name, the array of them, and its arguments.
    pub fn windows(&mut self, written: &ast::Expr) -> Planned<Option<(Name, Term, Vec<Term>)>> {
        let Some((name, Kind::Window(function), written)) = self.builtin(written)? else {
            return Ok(None);
        };
        let arguments = self.arguments(written)?;
        let terms = arguments.iter().map(|(term, _)| term.clone()).collect();
        let windows = self.apply(&name, &Callee::Builtin(Kind::Scalar(function)), arguments)?;
        Ok(Some((Name { text: name.key(), ..name }, windows, terms)))
    }

    fn builtin<'e>(
        &self,
        written: &'e ast::Expr,
    ) -> Planned<Option<(Name, Kind, &'e ast::Function)>> {
        let ast::Expr::Function(written) = written else { return Ok(None) };
        let name = simple(&written.name)?;
        let Ok(Callee::Builtin(kind)) = self.planner.catalog.function(&name) else {
            return Ok(None);
        };
        let has_clauses = has_inner_clauses(written)
            || written.filter.is_some()
            || written.over.is_some()
            || written.null_treatment.is_some()
            || !written.within_group.is_empty();
        if has_clauses && matches!(kind, Kind::Generator(_) | Kind::Window(_)) {
            return Err(Diagnostic::unsupported(format!("`{written}`")).at(name.span));
        }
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
        if self
            .later
            .explosion
            .replace((Operation::Explode { array, item, outer, noun: "item" }, item))
            .is_some()
        {
            return Err(Diagnostic::new("a SELECT can have only one generator")
                .help("use LATERAL VIEW")
                .at(name.span));
        }
        let columns = self.fields(Term::new(column, brought.claim(rows.fingerprint)))?.into_iter();
        Ok(Some(
            columns
                .map(|it| Column::new(Name { span: name.span, ..it.name }, self.define(it.term)))
                .collect(),
        ))
    }
}

pub fn split(terms: impl IntoIterator<Item = Term>) -> (Vec<Expr>, Vec<String>) {
    terms.into_iter().map(|term| (term.expr, term.fingerprint)).unzip()
}
