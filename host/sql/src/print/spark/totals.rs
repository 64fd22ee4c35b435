//! The aggregates whose results may fail, each in a form that gives NULL instead.

use wasmhost_functions::expr::{Form, Logical};

use super::attempt::Attempt;

/// How to try an aggregate `call` of these `arguments`, among which is its FILTER, if it may fail.
pub fn attempt(call: &Logical, arguments: &[String]) -> Option<Attempt> {
    let Form::Aggregate { name, is_distinct: false, has_filter } = &call.form else { return None };
    let (values, filter) = arguments.split_at(arguments.len() - usize::from(*has_filter));
    let filter = filter.first().map(|it| format!(" FILTER (WHERE {it})")).unwrap_or_default();
    let of = |function: &str, values: &str| format!("{function}({values}){filter}");
    let (value, fewest, reason) = match (name.as_str(), values) {
        ("sum" | "avg" | "mean", [x]) if !call.data_type.is_floating() => {
            (of(if name == "sum" { "try_sum" } else { "try_avg" }, x), 1, "arithmetic overflow")
        }
        ("corr", [x, y]) => {
            let spread = |own, other| of("var_pop", &format!("if({other} IS NULL, NULL, {own})"));
            let (both, of_x, of_y) =
                (of("covar_pop", &values.join(", ")), spread(x, y), spread(y, x));
            (format!("try_divide({both}, sqrt({of_x} * {of_y}))"), 2, "division by zero")
        }
        _ => return None,
    };
    let has_failed = format!("{} >= {fewest} AND {value} IS NULL", of("count", &values.join(", ")));
    Some(Attempt { value, has_failed, reason: format!("'{reason} in `{name}`'") })
}
