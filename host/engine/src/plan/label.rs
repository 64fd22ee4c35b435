//! The name of a selected column that has no alias, as Spark would give it.

use datafusion_sql::sqlparser::ast::{
    AccessExpr, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value,
};

pub fn label(expr: &Expr) -> String {
    match expr {
        Expr::Cast { expr: inner, .. }
            if matches!(**inner, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) =>
        {
            text(inner)
        }
        Expr::Function(function)
            if function.name.to_string().to_lowercase().starts_with("explode") =>
        {
            "col".into()
        }
        _ => text(expr),
    }
}

fn text(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(path) if let Some(name) = path.last() => name.value.clone(),
        Expr::CompoundFieldAccess { access_chain, .. }
            if let Some(AccessExpr::Dot(name)) = access_chain.last() =>
        {
            text(name)
        }
        Expr::Nested(inner) => text(inner),
        Expr::Value(literal) if let Value::SingleQuotedString(text) = &literal.value => {
            text.clone()
        }
        Expr::BinaryOp { left, op, right } => format!("({} {op} {})", text(left), text(right)),
        Expr::Function(function)
            if let (FunctionArguments::List(list), None) = (&function.args, &function.filter) =>
        {
            let arguments = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => text(argument),
                _ => "1".into(),
            });
            let name = function.name.to_string().to_lowercase();
            let over = function.over.as_ref().map(|over| format!(" OVER {over}"));
            format!(
                "{name}({}){}",
                arguments.collect::<Vec<_>>().join(", "),
                over.unwrap_or_default()
            )
        }
        other => other.to_string(),
    }
}
