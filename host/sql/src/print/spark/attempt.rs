//! The operations that Spark has a second form of, which gives NULL where the first would fail.

use wasmhost_functions::expr::{Form, Logical};

use super::syntax::{string, type_name};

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

pub struct Attempt {
    /// It has failed if none of these is NULL, and its result is.
    pub operands: Vec<String>,
    function: &'static str,
    /// What follows the operands.
    rest: String,
    /// The type that the first operand must be a valid value of. `None` for a division.
    target: Option<String>,
}

impl Attempt {
    /// How to try `expr`, whose `arguments` have been printed, if it is one that may fail.
    pub fn of(expr: &Logical, arguments: &[String]) -> Option<Self> {
        let to = type_name(&expr.data_type);
        let is_cast = match &expr.form {
            Form::Cast => !expr.data_type.is_nested() && !expr.data_type.is_string(),
            Form::Function(name) => CONVERSIONS.contains(&name.as_str()),
            _ => false,
        };
        let pattern = || arguments[1..].iter().map(|it| format!(", {it}")).collect();
        let (function, count, rest) = match &expr.form {
            _ if is_cast => ("try_cast", 1, format!(" AS {to}")),
            Form::Function(name) if name == "to_date" => ("try_to_date", 1, pattern()),
            Form::Function(name) if name == "to_timestamp" => ("try_to_timestamp", 1, pattern()),
            Form::Function(name) if name == "to_number" => ("try_to_number", 1, pattern()),
            Form::Operator(symbol) if symbol == "/" => ("try_divide", 2, String::new()),
            Form::Operator(symbol) if symbol == "%" => ("try_mod", 2, String::new()),
            _ => return None,
        };
        // A constant may have to stay one, and a constant divisor fails for all rows or none.
        let is_variable = !is_constant(&expr.arguments[count - 1]);
        let (operands, target) = (arguments[..count].into(), (count == 1).then_some(to));
        is_variable.then_some(Self { operands, function, rest, target })
    }

    /// The second form, of these `operands`.
    pub fn sql(&self, operands: &[String]) -> String {
        format!("{}({}{})", self.function, operands.join(", "), self.rest)
    }

    /// Why it has failed for this `first` operand, in SQL.
    pub fn reason(&self, first: &str) -> String {
        let Some(target) = &self.target else { return string("division by zero") };
        let reason = string(&format!("is not a valid {target}"));
        format!(r"concat('\'', left(string({first}), 80), '\' ', {reason})")
    }
}

fn is_constant(expr: &Logical) -> bool {
    expr.reads().is_empty() && !expr.may_vary()
}
