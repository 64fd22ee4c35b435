//! A logical expression in Spark's SQL. What may fail adds a check or a lateral view to its SELECT.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use wasmhost_core::types;
use wasmhost_functions::builtins::{Builtin, Kind};
use wasmhost_functions::expr::{Callee, Form, Logical, Slot};

use super::attempt::{Attempt, conversion_of};
use super::printer::{Printer, not_on_spark};
use super::select::{Check, Select};
use super::syntax::{self, name, string, type_name};
use super::totals;
use crate::bind::Planned;

/// Which rows an expression is computed for, and so what can be done when it fails.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    /// Those of its SELECT. Unless they are a table's, one that fails is rejected.
    Rows,
    /// The pairs of a join, whose other side has these columns.
    On(&'a BTreeMap<Slot, String>),
    /// The items of an array, which no lateral view can reach. The call that has the lambda is tried as a whole.
    Lambda,
}

impl Stage<'_> {
    /// Whether `expr` reads columns that the lateral views of its SELECT cannot see.
    pub fn is_of_other_side(self, expr: &Logical) -> bool {
        matches!(self, Self::On(other) if expr.reads().iter().any(|slot| other.contains_key(slot)))
    }
}

impl Printer<'_> {
    pub fn expression(
        &mut self,
        expr: &Logical,
        select: &mut Select,
        stage: Stage,
    ) -> Planned<String> {
        let arguments = self.arguments(expr, select, stage)?;
        let sql = self.operation(expr, arguments.clone(), select, stage)?;
        let attempt = match stage {
            // Spark must see the bound of a join as it is, to know when to drop a row.
            Stage::On(_) if moves_a_time(expr) => None,
            Stage::Rows | Stage::On(_) if select.record.is_some() => {
                Attempt::of(expr, &sql, &arguments)
            }
            _ => None,
        };
        Ok(attempt.map_or(sql, |attempt| self.check(attempt, select)))
    }

    /// A call of an aggregate, and what gives the reason if it fails for a group.
    pub fn total(
        &mut self,
        call: &Logical,
        rows: &mut Select,
    ) -> Planned<(String, Option<String>)> {
        let arguments = self.arguments(call, rows, Stage::Rows)?;
        Ok(match totals::attempt(call, &arguments).filter(|_| self.tries_totals) {
            Some(attempt) => (attempt.value.clone(), Some(attempt.reason_if_failed())),
            None => (self.operation(call, arguments, rows, Stage::Rows)?, None),
        })
    }

    /// The root of `expr`, whose `arguments` have been printed.
    fn operation(
        &mut self,
        expr: &Logical,
        arguments: Vec<String>,
        select: &mut Select,
        stage: Stage,
    ) -> Planned<String> {
        let of = || type_name(&expr.data_type);
        let all = arguments.join(", ");
        Ok(match &expr.form {
            Form::Column(slot) => match select.column(*slot) {
                Some(name) => name,
                // It was pruned, since its value decides nothing, as in `typeof(x)`.
                None if self.needs.definition(*slot).is_none() => format!("CAST(NULL AS {})", of()),
                None => return Err(not_on_spark("a column of this query")),
            },
            Form::Literal(sql) => format!("({sql})"),
            Form::Text(text) => string(text),
            Form::Interval(text) => syntax::interval(text),
            Form::Folded(_) => {
                return Err(not_on_spark("a constant that builds so much on others"));
            }
            Form::Operator(symbol) => syntax::operator(symbol, &arguments),
            Form::Field(key) if types::map_parts(&expr.arguments[0].data_type).is_some() => {
                format!("{all}[{}]", string(key))
            }
            Form::Field(field) => format!("({all}).{}", name(field)),
            Form::Widen if !needs_cast(expr) => all,
            Form::Cast | Form::Widen => format!("CAST({all} AS {})", of()),
            Form::TryCast => format!("TRY_CAST({all} AS {})", of()),
            Form::Implicit(_) | Form::ByName => all,
            Form::Function(function) => call(function, expr, arguments)?,
            // As a column it is drawn once, however often guards and attempts repeat it.
            Form::Random(function, _) if matches!(stage, Stage::Rows) => {
                let column = self.fresh_name();
                select.add(&column, format!("{function}()"));
                select.visible(column)
            }
            Form::Random(function, _) => format!("{function}()"),
            Form::Aggregate { name, is_distinct: true, has_filter } => {
                if name != "count" || arguments.len() > 1 + usize::from(*has_filter) {
                    return Err(not_on_spark(
                        "DISTINCT within an aggregate other than `count` of one value",
                    ));
                }
                format!("bigint(size({}))", aggregate("collect_set", *has_filter, expr, arguments))
            }
            Form::Aggregate { name, has_filter, .. } => {
                aggregate(name, *has_filter, expr, arguments)
            }
            Form::WithinGroup(directions) => {
                let keys =
                    arguments.iter().zip(directions).map(|(key, it)| format!("{key} {}", it.sql()));
                format!(" WITHIN GROUP (ORDER BY {})", Vec::from_iter(keys).join(", "))
            }
            Form::Plugin(callee, _) => self.plugin(callee, expr, arguments, select, stage)?,
            Form::Routine(function, _) => return Err(not_on_spark(format!("`{function}`"))),
            Form::Lambda(variables) => {
                let variables = Vec::from_iter(variables.clone().map(|it| format!("v{it}")));
                match variables.as_slice() {
                    [only] => format!("{only} -> {all}"),
                    several => format!("({}) -> {all}", several.join(", ")),
                }
            }
            Form::Variable(number) => format!("v{number}"),
        })
    }

    /// Each under the guards that the arguments before it make.
    fn arguments(
        &mut self,
        expr: &Logical,
        select: &mut Select,
        stage: Stage,
    ) -> Planned<Vec<String>> {
        let stage = if matches!(expr.form, Form::Lambda(_)) { Stage::Lambda } else { stage };
        let (outer, mut printed) = (self.guards.len(), Vec::new());
        let (mut arguments, mut filter) = (expr.arguments.as_slice(), None);
        if let Form::Aggregate { has_filter: true, .. } = expr.form
            && let Some((condition, values)) = arguments.split_last()
        {
            let condition = self.expression(condition, select, stage)?;
            self.guards.push(is(&condition, true));
            (arguments, filter) = (values, Some(condition));
        }
        for argument in arguments {
            let sql = self.expression(argument, select, stage)?;
            printed.push(match conversion_of(&expr.form, printed.len(), argument) {
                Some(to) if select.record.is_some() => self.check(Attempt::cast(&sql, &to), select),
                _ => sql,
            });
            if !(expr.form == Form::Operator("AND".into()) && stage.is_of_other_side(argument)) {
                self.guard_next(&expr.form, &printed, arguments.len());
            }
        }
        self.guards.truncate(outer);
        printed.extend(filter);
        Ok(printed)
    }

    /// Notes what holds of the rows that reach the argument after those `printed`, of so many in all.
    fn guard_next(&mut self, form: &Form, printed: &[String], count: usize) {
        let (Form::Operator(name) | Form::Function(name)) = form else { return };
        let (last, has_branch) = (&printed[printed.len() - 1], printed.len().is_multiple_of(2));
        let guard = match name.as_str() {
            _ if printed.len() == count => return,
            "CASE" | "if" | "nvl2" if has_branch => {
                format!("NOT {}", self.guards.pop().unwrap_or_default())
            }
            "CASE" | "if" => is(last, true),
            "nvl2" => format!("({last} IS NOT NULL)"),
            "AND" => format!("NOT {}", is(last, false)),
            "OR" => format!("NOT {}", is(last, true)),
            "coalesce" | "ifnull" | "nvl" => format!("({last} IS NULL)"),
            _ => return,
        };
        self.guards.push(guard);
    }

    /// `sql`, but NULL in the rows that do not pass the guards.
    fn guarded(&self, sql: &str) -> String {
        match self.guards.join(" AND ").as_str() {
            "" => sql.into(),
            guard => format!("CASE WHEN {guard} THEN {sql} END"),
        }
    }

    /// The column of a lateral view for `sql`. Given its name, `array` holds its value, or is empty if
    /// the row is to go.
    fn moved(
        &mut self,
        sql: String,
        select: &mut Select,
        array: impl Fn(&Self, &str) -> String,
    ) -> String {
        let keys = [(sql.clone(), Vec::new()), (sql, self.guards.clone())];
        if let Some(column) = keys.iter().find_map(|key| select.moved.get(key)) {
            return column.clone();
        }
        let (column, [_, key]) = (self.fresh_name(), keys);
        select.lateral_view(&format!("explode({}) {column} AS {column}", array(self, &column)));
        select.moved.insert(key, column.clone());
        column
    }

    fn plugin(
        &mut self,
        callee: &Callee,
        call: &Logical,
        arguments: Vec<String>,
        select: &mut Select,
        stage: Stage,
    ) -> Planned<String> {
        let function = &callee.name;
        check_signature(function, call)?;
        let sql = format!("{function}({})", arguments.join(", "));
        let arguments = arguments.iter().zip(&call.arguments).map(|(sql, argument)| {
            // The sandbox converts any other type, and can then reject the record.
            match argument.data_type {
                DataType::Utf8 => format!("CAST({} AS STRING)", self.guarded(sql)),
                _ => self.guarded(sql),
            }
        });
        let arguments = Vec::from_iter(arguments);
        let Some(record) = &select.record else {
            return Ok(format!("wasmhost_{function}({})", arguments.join(", ")));
        };
        let refuse = |place: &str| {
            let diagnostic = not_on_spark(format!("a call of `{function}` {place}"));
            Err(diagnostic.help("make it a column of a query within this one"))
        };
        match stage {
            Stage::Lambda => return refuse("in a lambda"),
            _ if stage.is_of_other_side(call) => {
                return refuse("in ON, on a column of the joined side,");
            }
            _ => {}
        }
        let all = [vec![self.guarded(record)], arguments].concat().join(", ");
        Ok(self.moved(sql, select, |_, site| format!("wasmhost_each_{function}('{site}', {all})")))
    }

    /// The value of `attempt`. The rows for which that fails are to be rejected.
    fn check(&mut self, attempt: Attempt, select: &mut Select) -> String {
        let reason = self.guarded(&attempt.reason_if_failed());
        if select.checks.iter().all(|it| it.reason != reason) {
            select.checks.push(Check { site: self.fresh_name(), reason });
        }
        attempt.value
    }
}

pub fn moves_a_time(expr: &Logical) -> bool {
    expr.data_type.is_temporal() && matches!(expr.form, Form::Operator(_))
}

/// Whether `condition` has this `truth`. That is never NULL.
pub fn is(condition: &str, truth: bool) -> String {
    format!("({condition} <=> {truth})")
}

fn needs_cast(conversion: &Logical) -> bool {
    let value = &conversion.arguments[0];
    value.data_type != conversion.data_type || matches!(value.form, Form::Literal(_))
}

/// A call of a built-in aggregate, among whose `arguments` are its WITHIN GROUP and its FILTER.
fn aggregate(name: &str, has_filter: bool, call: &Logical, mut arguments: Vec<String>) -> String {
    let filter = arguments.pop_if(|_| has_filter).map(|it| format!(" FILTER (WHERE {it})"));
    let order = match call.arguments.first().map(|it| &it.form) {
        Some(Form::WithinGroup(_)) => arguments.remove(0),
        _ => String::new(),
    };
    format!("{name}({}){order}{}", arguments.join(", "), filter.unwrap_or_default())
}

/// A call of a built-in function.
fn call(function: &str, call: &Logical, mut arguments: Vec<String>) -> Planned<String> {
    if let ("timestampadd" | "timestampdiff", Some(unit)) = (function, call.arguments.first())
        && let Form::Text(unit) = &unit.form
        && unit.chars().all(char::is_alphabetic)
    {
        arguments[0] = unit.clone();
    }
    let sql = format!("{function}({})", arguments.join(", "));
    match Builtin::named(function).map(|it| it.kind) {
        Some(Kind::OfFile(_)) => {
            Err(not_on_spark(format!("`{function}`")).help("use `_metadata.file_path`"))
        }
        Some(Kind::OfSchema(_)) => Err(not_on_spark(format!("`{function}`"))),
        // Spark would name the fields after our columns.
        Some(Kind::Named(_)) => Ok(format!("CAST({sql} AS {})", type_name(&call.data_type))),
        _ => Ok(sql),
    }
}

fn check_signature(function: &str, call: &Logical) -> Planned<()> {
    let is_unfit = |it: &DataType| matches!(it, DataType::Decimal128(..) | DataType::Map(..));
    let mut all = call.arguments.iter().map(|it| &it.data_type).chain([&call.data_type]);
    if all.any(|of| types::has(of, is_unfit)) {
        return Err(not_on_spark(format!(
            "`{function}`, a plugin's function with DECIMAL or MAP in its signature,"
        )));
    } else if call.arguments.iter().any(|argument| argument.form == Form::ByName) {
        let diagnostic = not_on_spark(format!("a STRUCT that `{function}` takes by name"));
        return Err(diagnostic.help("pass just the parameter's fields, in the parameter's order"));
    }
    Ok(())
}
