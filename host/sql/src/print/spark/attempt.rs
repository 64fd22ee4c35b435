//! The operations that may fail, each in a form that gives NULL instead.

use arrow::datatypes::DataType;
use wasmhost_functions::builtins::{Builtin, Kind};
use wasmhost_functions::expr::{Form, Logical};

use super::syntax::{string, type_name};

/// The functions that are casts to the type of their name.
const CONVERSIONS: &str = "boolean tinyint smallint int bigint float double decimal date timestamp";

/// A check costs time, so these are known to need none. Any other operation is taken to.
const NEVER_FAIL: &str = "AND OR NOT || concat concat_ws contains endswith get_json_object hash initcap \
    instr isnotnull isnull length lower ltrim md5 named_struct replace reverse rtrim sha1 size startswith string \
    struct trim typeof upper window_time xxhash64";
/// These fail only where a STRING is converted to the type of another operand.
const FAIL_ON_MIXED_TYPES: &str =
    "= <> < <= > >= <=> BETWEEN IN array coalesce greatest ifnull least nullif nvl";
/// And these where a STRING is converted at all.
const FAIL_ON_TEXT: &str =
    "& | ^ ~ << >> >>> date_format day dayofweek hour minute month second year";

/// The aggregates that convert a STRING to a DOUBLE.
const OF_NUMBERS: &str = "approx_percentile avg corr covar_pop covar_samp mean median percentile \
    percentile_approx std stddev stddev_pop stddev_samp sum try_avg try_sum var_pop var_samp variance";

pub struct Attempt {
    /// Its result, or NULL if it fails.
    pub value: String,
    /// Whether it does.
    pub has_failed: String,
    /// Why, if so.
    pub reason: String,
}

impl Attempt {
    /// How to try `expr`, if it may fail. It has been printed as `sql`, of these `arguments`.
    pub fn of(expr: &Logical, sql: &str, arguments: &[String]) -> Option<Self> {
        let name = match &expr.form {
            _ if is_constant(expr) => return None,
            Form::Cast | Form::Widen => "CAST",
            Form::Function(name) | Form::Operator(name) => name,
            _ => return None,
        };
        let (all, to) = (arguments.join(", "), &expr.data_type);
        let parsed = || Self::conversion(format!("try_{name}({all})"), &arguments[0], to);
        let divided = |function: &str| {
            let reason = format!(
                "if({} = 0, 'division by zero', 'the quotient is too large')",
                arguments[1]
            );
            Self::by_null(format!("{function}({all})"), arguments, reason)
        };
        let are_numbers = || expr.arguments.iter().all(|it| it.data_type.is_numeric());
        match name {
            _ if !may_fail(name, expr) => None,
            _ if (name == "CAST" || is_among(name, CONVERSIONS)) && !to.is_nested() => {
                Some(Self::cast(&arguments[0], to))
            }
            "to_date" | "to_timestamp" | "to_number" => Some(parsed()),
            "/" if are_numbers() => Some(divided("try_divide")),
            "%" if are_numbers() => Some(divided("try_mod")),
            _ => Some(Self {
                value: format!("wasmhost_try({sql})"),
                has_failed: format!("wasmhost_try(array({sql})) IS NULL"),
                reason: match arguments.first() {
                    Some(first) => format!(
                        "concat({}, {})",
                        string(&format!("`{name}` fails on ")),
                        quoted(first)
                    ),
                    None => string(&format!("`{name}` fails")),
                },
            }),
        }
    }

    /// It is NULL otherwise.
    pub fn reason_if_failed(&self) -> String {
        format!("CASE WHEN {} THEN {} END", self.has_failed, self.reason)
    }

    pub fn cast(operand: &str, to: &DataType) -> Self {
        Self::conversion(format!("try_cast({operand} AS {})", type_name(to)), operand, to)
    }

    fn conversion(value: String, operand: &str, to: &DataType) -> Self {
        let problem = string(&format!(" is not a valid {}", type_name(to)));
        let reason = format!("concat({}, {problem})", quoted(operand));
        Self::by_null(value, &[operand.into()], reason)
    }

    /// One that has failed if its `value` is NULL, and none of its `operands` is.
    fn by_null(value: String, operands: &[String], reason: String) -> Self {
        let given = operands.join(" IS NOT NULL AND ");
        Self { has_failed: format!("{given} IS NOT NULL AND {value} IS NULL"), value, reason }
    }
}

/// The type to which Spark would convert `argument`, the one at `place` of a call that cannot be tried as a whole.
pub fn conversion_of(call: &Form, place: usize, argument: &Logical) -> Option<DataType> {
    match call {
        _ if !is_variable_text(argument) => None,
        Form::Aggregate { name, .. } if is_among(name, OF_NUMBERS) => Some(DataType::Float64),
        Form::Function(name) if name.ends_with("window") && place == 0 => {
            Some(wasmhost_core::types::timestamp())
        }
        _ => None,
    }
}

fn may_fail(name: &str, expr: &Logical) -> bool {
    let types = || expr.arguments.iter().map(|it| &it.data_type);
    let has_text = expr.arguments.iter().any(|it| is_variable_text(it));
    let is_safe_divisor = |it: &Logical| matches!(&it.form, Form::Literal(number) if number.parse().is_ok_and(|it: f64| it != 0.0));
    let kind = Builtin::named(name).map(|it| it.kind);
    match name {
        _ if matches!(kind, Some(Kind::Generator(_) | Kind::Window(_))) => false,
        "CAST" if expr.form == Form::Widen => has_text && !expr.data_type.is_string(),
        "CAST" => !expr.data_type.is_string() && types().any(|it| *it != expr.data_type),
        "IS NULL" => false,
        _ if is_among(name, NEVER_FAIL) => false,
        "CASE" | "if" => has_text && !expr.data_type.is_string(),
        _ if is_among(name, FAIL_ON_MIXED_TYPES) => {
            has_text && types().any(|it| !it.is_string() && !it.is_null())
        }
        _ if is_among(name, FAIL_ON_TEXT) => has_text,
        "+" | "-" | "*" => has_text || !expr.data_type.is_floating(),
        "/" | "%" => {
            has_text || !expr.data_type.is_floating() || !is_safe_divisor(&expr.arguments[1])
        }
        _ => true,
    }
}

/// The beginning of a value as text, in quotes.
fn quoted(value: &str) -> String {
    format!(r"coalesce(concat('\'', left(string({value}), 80), '\''), 'NULL')")
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

fn is_variable_text(expr: &Logical) -> bool {
    expr.data_type.is_string() && !is_constant(expr)
}

/// A constant may have to stay one, and fails for all rows or none.
fn is_constant(expr: &Logical) -> bool {
    expr.reads().is_empty() && !expr.may_vary()
}
