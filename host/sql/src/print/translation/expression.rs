//! Rewrites an expression for Spark, and moves what may fail into the lateral views of its scope.

use arrow::datatypes::DataType;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DuplicateTreatment, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, ObjectName, Spanned, Value,
};
use wasmhost_core::types;
use wasmhost_functions::builtins::{Builtin, Kind};
use wasmhost_functions::syntax::types::from_sql;
use wasmhost_sandbox::Kind as PluginKind;

use super::not_on_spark;
use super::query::Translator;
use super::scope::{STAR, Scope, Stage};
use super::syntax::{self, operands, type_name, verbatim};
use crate::bind::Planned;
use crate::bind::call::plain_arguments;
use crate::bind::label::{key_of, name_of};
use crate::plan::PluginFunction;

/// Columns that build on each other can spell out to any size.
const MAX_ALIASES: usize = 10_000;

/// The functions that are casts to the type of their name.
const CONVERSIONS: [&str; 10] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal",
    "date",
    "timestamp",
];

/// Where an expression stands.
#[derive(Clone)]
struct Place {
    stage: Stage,
    /// What holds of the rows that it is computed for, unless that is all of them. Spark computes a
    /// lateral view for the others too.
    guard: Option<String>,
}

impl Place {
    fn when(&self, condition: String) -> Self {
        let guard = self.guard.iter().map(|guard| format!("{guard} AND ")).collect::<String>();
        Self { guard: Some(guard + &condition), ..*self }
    }

    /// For the rows in which `condition` is, or is not, this `truth`.
    fn where_is(&self, condition: &impl std::fmt::Display, truth: bool, is: bool) -> Self {
        self.when(format!("{}(({condition}) <=> {truth})", if is { "" } else { "NOT " }))
    }

    /// `sql`, but NULL for the other rows.
    fn guarded(&self, sql: &impl std::fmt::Display) -> String {
        match &self.guard {
            Some(guard) => format!("CASE WHEN {guard} THEN {sql} END"),
            None => format!("({sql})"),
        }
    }
}

/// An operation that Spark has a second form of, which gives NULL where this one would fail.
struct Attempt {
    operands: Vec<Expr>,
    /// That form, up to its operands and after them.
    around: (&'static str, String),
    /// The reason for a failure, which is told after the first operand if this is true.
    reason: (bool, String),
}

impl<'a> Translator<'a> {
    pub fn expression(
        &mut self,
        written: &Expr,
        scope: &mut Scope<'a>,
        stage: Stage,
    ) -> Planned<String> {
        let mut expr = written.clone();
        self.rewrite(&mut expr, scope, &Place { stage, guard: None })?;
        Ok(expr.to_string())
    }

    /// The kind of built-in function that `expr` is a call of, if any.
    pub fn builtin(&self, expr: &Expr) -> Option<Kind> {
        let Expr::Function(function) = expr else { return None };
        let name = name(function);
        let builtin = Builtin::all().find(|it| it.names().any(|own| own == name));
        builtin.filter(|_| self.plugin(&name).is_none()).map(|it| it.kind)
    }

    /// Whether `expr` calls a function that passes `test`, be it through an alias.
    pub fn calls(&self, expr: &Expr, scope: &Scope<'a>, test: fn(Kind) -> bool) -> bool {
        let mut waiting = vec![expr.clone()];
        for _ in 0..MAX_ALIASES {
            let Some(mut expr) = waiting.pop() else { break };
            if self.builtin(&expr).is_some_and(test) {
                return true;
            }
            waiting.extend(self.alias(&expr, scope));
            match &mut expr {
                Expr::Function(function) => waiting.extend(plain_arguments(function).cloned()),
                Expr::Case { operand, conditions, else_result, .. } => {
                    let branches = conditions.iter().flat_map(|it| [&it.condition, &it.result]);
                    let others = [operand, else_result].map(|it| it.as_deref());
                    waiting.extend(branches.chain(others.into_iter().flatten()).cloned());
                }
                other => waiting.extend(operands(other).into_iter().map(|it| it.clone())),
            }
        }
        false
    }

    fn plugin(&self, name: &str) -> Option<&'a PluginFunction> {
        self.plan.uses.iter().find(|it| it.function.name == name)
    }

    /// What `expr` stands for, if it names an earlier column of its SELECT, or a field of one.
    pub fn alias(&self, expr: &Expr, scope: &Scope<'a>) -> Option<Expr> {
        let path = match expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) => path,
            _ => return None,
        };
        let (first, fields) = path.split_first()?;
        self.query.notes.aliases.get(&first.span)?;
        let (_, meant) =
            scope.aliases.iter().find(|(name, _)| *name == first.value.to_lowercase())?;
        let root = Expr::Nested(Box::new((*meant).clone()));
        let fields = fields.iter().map(|it| AccessExpr::Dot(Expr::Identifier(it.clone())));
        Some(Expr::CompoundFieldAccess { root: root.into(), access_chain: fields.collect() })
    }

    fn rewrite(&mut self, expr: &mut Expr, scope: &mut Scope<'a>, place: &Place) -> Planned<()> {
        // A lateral view cannot see the aliases. But a second call would draw another value.
        if let Some(meant) = self.alias(expr, scope).filter(|it| !self.calls(it, scope, is_random))
        {
            self.aliases += 1;
            if self.aliases > MAX_ALIASES {
                return Err(not_on_spark("a SELECT whose columns build so much on each other"));
            }
            *expr = meant;
        }
        match expr {
            Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => {
                *expr = verbatim(syntax::string(text));
            }
            Expr::Interval(interval) if let Expr::Value(text) = &*interval.value => {
                *expr = verbatim(syntax::interval(&text.clone().into_string().unwrap_or_default()));
            }
            Expr::BinaryOp { left, op: op @ (BinaryOperator::And | BinaryOperator::Or), right } => {
                self.rewrite(left, scope, place)?;
                self.rewrite(
                    right,
                    scope,
                    &place.where_is(left, *op == BinaryOperator::Or, false),
                )?;
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                operand.iter_mut().try_for_each(|operand| self.rewrite(operand, scope, place))?;
                let mut place = place.clone();
                for branch in conditions {
                    self.rewrite(&mut branch.condition, scope, &place)?;
                    let test = match &operand {
                        Some(operand) => format!("({operand}) = ({})", branch.condition),
                        None => branch.condition.to_string(),
                    };
                    self.rewrite(&mut branch.result, scope, &place.where_is(&test, true, true))?;
                    place = place.where_is(&test, true, false);
                }
                else_result.iter_mut().try_for_each(|last| self.rewrite(last, scope, &place))?;
            }
            Expr::Lambda(lambda) => {
                self.rewrite(&mut lambda.body, scope, &Place { stage: Stage::Beyond, guard: None })?
            }
            Expr::InSubquery { .. } => return Err(not_on_spark("IN (SELECT …) at this place")),
            Expr::Function(_) => {
                let span = expr.span();
                self.call(expr, scope, place).map_err(|diagnostic| diagnostic.at(span))?;
            }
            _ => operands(expr).into_iter().try_for_each(|it| self.rewrite(it, scope, place))?,
        }
        if let Some(attempt) = attempt(expr).filter(|_| !self.calls(expr, scope, is_random)) {
            self.check(expr, attempt, scope, place);
        }
        Ok(())
    }

    fn call(&mut self, expr: &mut Expr, scope: &mut Scope<'a>, place: &Place) -> Planned<()> {
        let kind = self.builtin(expr);
        let Expr::Function(function) = expr else { return Ok(()) };
        let (name, mut inner) = (name(function), place.clone());
        let plugin = self.plugin(&name);
        if plugin.is_some_and(|it| it.function.kind() != PluginKind::Scalar) {
            return Err(not_on_spark(format!("`{name}`, a plugin's function with a state,")));
        } else if plugin.is_some_and(has_decimal_or_map) {
            return Err(not_on_spark(format!(
                "`{name}`, a plugin's function with DECIMAL or MAP in its signature,"
            )));
        } else if self.query.notes.by_name.contains(&function.name.span()) {
            let diagnostic = not_on_spark(format!("a STRUCT that `{name}` takes by name"));
            return Err(
                diagnostic.help("pass just the parameter's fields, in the parameter's order")
            );
        } else if matches!(kind, Some(Kind::OfFile(_))) {
            return Err(not_on_spark(format!("`{name}`")).help("use `_metadata.file_path`"));
        } else if matches!(kind, Some(Kind::Aggregate(_))) {
            inner = Place { stage: Stage::Rows, guard: None };
            if let Some(filter) = &mut function.filter {
                self.rewrite(filter, scope, &inner)?;
                inner = inner.where_is(filter, true, true);
            }
        }
        let FunctionArguments::List(list) = &mut function.args else { return Ok(()) };
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
            let diagnostic = not_on_spark("DISTINCT within an aggregate");
            return Err(
                diagnostic.help("count with `size(collect_set(…))` or `approx_count_distinct`")
            );
        }
        let (builtin, mut first) = (kind.map_or("", |_| name.as_str()), String::new());
        for (at, argument) in list.args.iter_mut().enumerate() {
            let FunctionArg::Unnamed(argument) = argument else { continue };
            let written = match argument {
                FunctionArgExpr::Expr(written) => written,
                FunctionArgExpr::Wildcard if builtin == "count" => continue,
                FunctionArgExpr::QualifiedWildcard(owner) => {
                    *argument =
                        FunctionArgExpr::Expr(verbatim(owned_star(owner, scope, Vec::new())));
                    continue;
                }
                _ => {
                    *argument = FunctionArgExpr::Expr(verbatim(STAR.into()));
                    continue;
                }
            };
            match (builtin, at, &*written) {
                ("timestampadd" | "timestampdiff", 0, Expr::Value(unit)) => {
                    *written = verbatim(unit.clone().into_string().unwrap_or_default());
                }
                // A field would be named after the column that takes its expression's place.
                ("struct", _, field) if !matches!(field, Expr::Named { .. }) => {
                    let name = name_of(field).or(key_of(field)).unwrap_or(format!("col{}", at + 1));
                    let name = Ident::new(syntax::name(&name));
                    *written = Expr::Named { expr: field.clone().into(), name };
                }
                _ => {}
            }
            let own = match (builtin, at) {
                ("if", 1..) => inner.where_is(&first, true, at == 1),
                ("nvl2", 1..) => inner.where_is(&format!("({first}) IS NULL"), true, at == 2),
                _ => inner.clone(),
            };
            self.rewrite(written, scope, &own)?;
            if ["coalesce", "ifnull", "nvl"].contains(&builtin) {
                inner = inner.when(format!("({written}) IS NULL"));
            }
            if at == 0 {
                first = written.to_string();
            }
        }
        if let Some(plugin) = plugin {
            *expr = verbatim(self.plugin_call(plugin, function, scope, place)?);
        }
        Ok(())
    }

    /// What is to stand for a call of a plugin, whose arguments have been rewritten.
    fn plugin_call(
        &mut self,
        PluginFunction { function, .. }: &PluginFunction,
        written: &Function,
        scope: &mut Scope<'a>,
        place: &Place,
    ) -> Planned<String> {
        let arguments = plain_arguments(written).zip(&function.parameters).map(|(argument, to)| {
            // The sandbox converts any other type, and can then reject the record.
            match types::name(&to.data_type).as_str() {
                "STRING" => format!("CAST({} AS STRING)", place.guarded(argument)),
                _ => place.guarded(argument),
            }
        });
        let (name, arguments) = (&function.name, Vec::from_iter(arguments));
        let (sql, guard) = (written.to_string(), place.guard.as_deref());
        let varies = plain_arguments(written).any(|it| self.calls(it, scope, is_random));
        if place.stage == Stage::AsItIs {
            return Ok(format!("wasmhost_{name}({})", arguments.join(", ")));
        } else if let Some(column) = scope.find(&sql, guard, place.stage).filter(|_| !varies) {
            return Ok(column);
        }
        let Some(record) = scope.record.as_ref().filter(|_| place.stage != Stage::Beyond) else {
            let what = format!("a call of `{name}` on groups, in a lambda or ahead of the source");
            return Err(
                not_on_spark(what).help("make it a column of a query around or within this one")
            );
        };
        let column = self.fresh_name();
        let all = [vec![syntax::string(&column), place.guarded(record)], arguments].concat();
        scope.add(
            &column,
            &format!("wasmhost_each_{name}({})", all.join(", ")),
            sql,
            guard,
            place.stage,
        );
        Ok(column)
    }

    /// Has the rows rejected for which `expr` would fail, if they can be reached.
    fn check(&mut self, expr: &mut Expr, attempt: Attempt, scope: &mut Scope<'a>, place: &Place) {
        let (sql, guard) = (expr.to_string(), place.guard.as_deref());
        if let Some(column) = scope.find(&sql, guard, place.stage) {
            *expr = verbatim(column);
            return;
        }
        let (Some(record), Stage::Rows | Stage::Keys) = (&scope.record, place.stage) else {
            return;
        };
        let Attempt { operands, around: (before, after), reason: (quotes, reason) } = attempt;
        let operands = Vec::from_iter(operands.iter().map(|it| place.guarded(it)));
        let value = format!("{before}{}{after}", operands.join(", "));
        let failed =
            format!("{} IS NOT NULL AND {value} IS NULL", operands.join(" IS NOT NULL AND "));
        let mut reason = syntax::string(&reason);
        if quotes {
            reason = format!(r"concat('\'', left(string({}), 80), '\' ', {reason})", operands[0]);
        }
        let column = self.fresh_name();
        let keep = format!(
            "wasmhost_keep('{column}', if({failed}, {record}, NULL), if({failed}, {reason}, NULL))"
        );
        scope.add(
            &column,
            &format!("if({keep}, array({value}), array())"),
            sql,
            guard,
            place.stage,
        );
        *expr = verbatim(column);
    }
}

fn has_decimal_or_map(PluginFunction { function, .. }: &PluginFunction) -> bool {
    let mut all = function.parameters.iter().map(|it| &it.data_type).chain([&function.returns]);
    all.any(|of| types::has(of, |it| matches!(it, DataType::Decimal128(..) | DataType::Map(..))))
}

fn is_random(kind: Kind) -> bool {
    matches!(kind, Kind::Random(_))
}

fn name(function: &Function) -> String {
    let last = function.name.0.last().and_then(|part| part.as_ident());
    last.map_or(String::new(), |name| name.value.to_lowercase())
}

/// `owner.*`, which may be the fields of a struct too.
pub fn owned_star(owner: &ObjectName, scope: &Scope, except: Vec<String>) -> String {
    let key = owner.to_string().trim_matches('`').to_lowercase();
    format!("{owner}.{}", scope.star(Some(&key), except))
}

/// How to try an expression whose operands have been rewritten, if it is one that may fail.
fn attempt(expr: &Expr) -> Option<Attempt> {
    let invalid = |of: &str| (true, format!("is not a valid {of}"));
    let cast = |operands, to: &str| Attempt {
        operands,
        around: ("try_cast(", format!(" AS {to})")),
        reason: invalid(to),
    };
    let is_literal = |expr: &Expr| match expr {
        Expr::Identifier(verbatim) => {
            verbatim.quote_style.is_none() && verbatim.value.starts_with('\'')
        }
        other => matches!(other, Expr::Value(_)),
    };
    let attempt = match expr {
        Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, .. } => {
            let to = from_sql(data_type).ok().filter(|to| !to.is_nested() && !to.is_string())?;
            cast(vec![(**expr).clone()], &type_name(&to))
        }
        Expr::BinaryOp { left, op, right } if !is_literal(right) => {
            let function = match op {
                BinaryOperator::Divide => "try_divide(",
                BinaryOperator::Modulo => "try_mod(",
                _ => return None,
            };
            let (operands, reason) =
                (vec![(**left).clone(), (**right).clone()], "division by zero");
            Attempt { operands, around: (function, ")".into()), reason: (false, reason.into()) }
        }
        Expr::Function(function) => {
            let mut operands = Vec::from_iter(plain_arguments(function).cloned());
            let (before, of) = match name(function).as_str() {
                to if CONVERSIONS.contains(&to) => return Some(cast(operands, &to.to_uppercase())),
                "to_date" => ("try_to_date(", "DATE"),
                "to_timestamp" => ("try_to_timestamp(", "TIMESTAMP"),
                _ => return None,
            };
            let pattern: String = operands.drain(1..).map(|it| format!(", {it}")).collect();
            Attempt { operands, around: (before, pattern + ")"), reason: invalid(of) }
        }
        _ => return None,
    };
    // A constant may have to stay one.
    (!attempt.operands.iter().all(is_literal)).then_some(attempt)
}
