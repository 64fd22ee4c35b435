//! The name of a selected column that has no alias, as Spark would give it.

use sqlparser::ast::{
    AccessExpr, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    Subscript, Value,
};

use super::time::SESSION;

pub fn label(expr: &Expr) -> String {
    match expr {
        Expr::Cast { expr: inner, .. }
            if matches!(**inner, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) =>
        {
            text(inner)
        }
        Expr::Function(function)
            if let name @ ("window" | SESSION) = &*function.name.to_string().to_lowercase() =>
        {
            name.into()
        }
        _ => text(expr),
    }
}

/// The name of the column or the field that it is.
pub fn name_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(path) => Some(path.last()?.value.clone()),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(name) => name_of(name),
            AccessExpr::Subscript(_) => None,
        },
        _ => None,
    }
}

/// The `key` of `map['key']`.
pub fn key_of(expr: &Expr) -> Option<String> {
    let Expr::CompoundFieldAccess { access_chain, .. } = expr else { return None };
    let AccessExpr::Subscript(Subscript::Index { index: Expr::Value(key) }) =
        access_chain.last()?
    else {
        return None;
    };
    key.clone().into_string()
}

fn text(expr: &Expr) -> String {
    match expr {
        _ if let Some(name) = name_of(expr) => name,
        Expr::Nested(inner) => text(inner),
        Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => {
            text.clone()
        }
        Expr::BinaryOp { left, op, right } => format!("({} {op} {})", text(left), text(right)),
        Expr::Function(function) if let FunctionArguments::List(list) = &function.args => {
            let arguments = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => text(argument),
                _ => "1".into(),
            });
            let name = function.name.to_string().to_lowercase();
            let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
            let distinct = if is_distinct { "DISTINCT " } else { "" };
            let filter = function.filter.iter().map(|it| format!(" FILTER (WHERE {})", text(it)));
            let keys = Vec::from_iter(function.within_group.iter().map(ToString::to_string));
            let order =
                (!keys.is_empty()).then(|| format!(" WITHIN GROUP (ORDER BY {})", keys.join(", ")));
            let after: String = order
                .into_iter()
                .chain(filter)
                .chain(function.over.iter().map(|it| format!(" OVER {it}")))
                .collect();
            format!("{name}({distinct}{}){after}", arguments.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
