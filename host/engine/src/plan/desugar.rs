//! Rewrites every expression as columns and calls, so that DataFusion's meaning of an operator,
//! a cast or a literal is never used in place of Spark's.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullArray, StringArray};
use datafusion_sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, DuplicateTreatment,
    Expr, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident, Spanned,
    Subscript, TrimWhereField, UnaryOperator, Value, WindowSpec, WindowType,
};

use super::call::{Call, Callee};
use super::catalog::Catalog;
use super::select::simple;
use crate::Mistake;
use crate::job::{Name, Span};
use crate::plugins::signature;
use crate::spark::{literal, types};

/// Planning and evaluation both recurse through an expression.
const DEEPEST: usize = 200;

pub struct Desugar<'a> {
    pub catalog: &'a Catalog,
    /// The rewritten query names each call by its place in here.
    pub calls: Vec<Call>,
    /// The tables of the enclosing WITH clauses, and the names of their columns.
    pub common_tables: Vec<(String, Vec<String>)>,
    /// Names that stand for other expressions, outside aggregates.
    pub aliases: Vec<(Expr, Expr)>,
    /// The keys of USING, each with the one of its two columns that the bare name means.
    pub shared_keys: Vec<(Expr, Expr)>,
    pub subqueries: usize,
    depth: usize,
}

type Rewritten = Result<Expr, Mistake>;

/// A name in the form that DataFusion matches exactly.
pub fn fold(name: &Ident) -> Ident {
    Ident::with_quote_and_span('`', name.span, name.value.to_lowercase())
}

impl<'a> Desugar<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let (calls, common_tables, aliases, shared_keys) = Default::default();
        Self { catalog, calls, common_tables, aliases, shared_keys, subqueries: 0, depth: 0 }
    }

    pub fn expr(&mut self, expr: &Expr) -> Rewritten {
        if self.depth == DEEPEST {
            return Err(Mistake::new(format!(
                "an expression may be at most {DEEPEST} levels deep"
            )));
        }
        self.depth += 1;
        let rewritten = self.rewrite(expr).map_err(|mistake| mistake.at(expr.span()));
        self.depth -= 1;
        rewritten
    }

    fn rewrite(&mut self, whole: &Expr) -> Rewritten {
        let span = whole.span();
        match whole {
            Expr::Identifier(name) => {
                let column = Expr::Identifier(fold(name));
                let alias = self
                    .aliases
                    .iter()
                    .chain(&self.shared_keys)
                    .find(|(alias, _)| *alias == column);
                Ok(alias.map_or(column, |(_, expr)| expr.clone()))
            }
            Expr::CompoundIdentifier(path) => {
                Ok(Expr::CompoundIdentifier(path.iter().map(fold).collect()))
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, span)
            }
            Expr::Nested(inner) => self.expr(inner),
            Expr::Value(written) => Ok(self.literal(value(&written.value)?)),
            Expr::TypedString(typed) => {
                match (types::from_sql(&typed.data_type)?, &typed.value.value) {
                    (time, Value::SingleQuotedString(text)) if time.is_temporal() => {
                        Ok(self.literal(literal::typed(text, &time)?))
                    }
                    _ => Err(Mistake::unsupported(format!("`{whole}`"))),
                }
            }
            Expr::UnaryOp { op, expr } => match (op, expr.as_ref()) {
                (UnaryOperator::Minus, Expr::Value(written))
                    if let Value::Number(digits, _) = &written.value =>
                {
                    Ok(self.literal(literal::number(&format!("-{digits}"))?))
                }
                (UnaryOperator::BangNot, _) => self.operator("NOT", span, [&**expr]),
                _ => self.operator(&op.to_string(), span, [&**expr]),
            },
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                self.operator(&op.to_string(), span, chain(whole, op))
            }
            Expr::BinaryOp { left, op, right } => {
                self.operator(&op.to_string(), span, [&**left, right])
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                let (to, or_null) = (types::from_sql(data_type)?, *kind == CastKind::TryCast);
                let name =
                    format!("{}CAST AS {}", if or_null { "TRY_" } else { "" }, types::name(&to));
                let value = self.expr(expr)?;
                Ok(self
                    .call(Call { name, span, callee: Callee::Cast { to, or_null } }, vec![value]))
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let mut arguments = Vec::new();
                for branch in conditions {
                    arguments.push(match operand {
                        Some(operand) => {
                            self.operator("=", span, [&**operand, &branch.condition])?
                        }
                        None => self.expr(&branch.condition)?,
                    });
                    arguments.push(self.expr(&branch.result)?);
                }
                arguments
                    .push(self.expr(else_result.as_deref().unwrap_or(&Expr::value(Value::Null)))?);
                Ok(self.call(Call::operator("CASE", span)?, arguments))
            }
            Expr::Function(function) => self.function(function),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let bounds = substring_from.iter().chain(substring_for).map(AsRef::as_ref);
                self.named("substring", span, [&**expr].into_iter().chain(bounds))
            }
            Expr::Trim { expr, trim_where, trim_what: None, trim_characters: None } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.named(name, span, [&**expr])
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.named("ceil", span, [&**expr])
            }
            Expr::Floor {
                expr,
                field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            } => self.named("floor", span, [&**expr]),
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
                let mistake = Mistake::unsupported("a subquery within an expression");
                Err(mistake.help("use LEFT SEMI JOIN or LEFT ANTI JOIN"))
            }
            _ => self.test(whole, span),
        }
    }

    /// The tests that can be written with NOT inside them.
    fn test(&mut self, whole: &Expr, span: Span) -> Rewritten {
        let [yes, no] = [true, false].map(|truth| Expr::value(Value::Boolean(truth)));
        let (name, operands, negated): (_, Vec<&Expr>, _) = match whole {
            Expr::IsNull(value) => ("IS NULL", vec![value], false),
            Expr::IsNotNull(value) => ("IS NULL", vec![value], true),
            Expr::IsTrue(value) => ("<=>", vec![value, &yes], false),
            Expr::IsNotTrue(value) => ("<=>", vec![value, &yes], true),
            Expr::IsFalse(value) => ("<=>", vec![value, &no], false),
            Expr::IsNotFalse(value) => ("<=>", vec![value, &no], true),
            Expr::IsNotDistinctFrom(a, b) => ("<=>", vec![a, b], false),
            Expr::IsDistinctFrom(a, b) => ("<=>", vec![a, b], true),
            Expr::Between { expr, low, high, negated } => {
                ("BETWEEN", vec![expr, low, high], *negated)
            }
            Expr::InList { expr, list, negated } => {
                ("IN", [&**expr].into_iter().chain(list).collect(), *negated)
            }
            Expr::Like { expr, pattern, negated, any: false, escape_char: None } => {
                ("LIKE", vec![expr, pattern], *negated)
            }
            Expr::ILike { expr, pattern, negated, any: false, escape_char: None } => {
                ("ILIKE", vec![expr, pattern], *negated)
            }
            other => return Err(Mistake::unsupported(format!("`{other}`"))),
        };
        let test = self.operator(name, span, operands)?;
        Ok(if negated { self.call(Call::operator("NOT", span)?, vec![test]) } else { test })
    }

    /// What follows WHERE, HAVING or ON. As the one operand of AND it is checked to be BOOLEAN.
    pub fn condition(&mut self, condition: &Expr) -> Rewritten {
        self.operator("AND", condition.span(), [condition])
    }

    /// The generator of a LATERAL VIEW.
    pub fn generator(&mut self, written: &Expr, outer_view: bool) -> Rewritten {
        let expr = self.expr(written)?;
        match self.calls.last_mut() {
            Some(Call { callee: Callee::Explode { outer }, .. }) => *outer |= outer_view,
            _ => return Err(Mistake::new("LATERAL VIEW takes `explode(…)`").at(written.span())),
        }
        Ok(expr)
    }

    fn function(&mut self, function: &ast::Function) -> Rewritten {
        let call = self.catalog.function(&simple(&function.name)?)?;
        let is_aggregate = call.callee.is_aggregate();
        let list = match &function.args {
            FunctionArguments::List(list)
                if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) =>
            {
                return Err(Mistake::unsupported(format!("`{}(DISTINCT …)`", call.name)));
            }
            FunctionArguments::List(list)
                if list.clauses.is_empty()
                    && function.within_group.is_empty()
                    && function.null_treatment.is_none()
                    && (is_aggregate || function.filter.is_none()) =>
            {
                list
            }
            _ => return Err(Mistake::unsupported(format!("`{function}`"))),
        };

        let keys = partition(&call, function, list.args.len())?;
        if let (Some(_), Callee::Plugin(callee)) = (&function.filter, &call.callee)
            && callee.function.parameters.iter().all(|parameter| parameter.is_optional())
        {
            return Err(Mistake::unsupported("FILTER on an aggregate that is called for NULL too"));
        }

        let hidden = if is_aggregate { std::mem::take(&mut self.aliases) } else { Vec::new() };
        let (one, null) = (Expr::value(Value::Number("1".into(), false)), Expr::value(Value::Null));
        let mut arguments = Vec::new();
        for argument in &list.args {
            let argument = match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => expr,
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if call.name == "count" => &one,
                other => return Err(Mistake::unsupported(format!("the argument `{other}`"))),
            };
            arguments.push(match &function.filter {
                // Every aggregate passes over NULLs.
                Some(filter) => {
                    self.operator("CASE", filter.span(), [&**filter, argument, &null])?
                }
                None => self.expr(argument)?,
            });
        }
        for key in keys {
            arguments.push(self.expr(key)?);
        }
        self.aliases.extend(hidden);
        Ok(self.call(call, arguments))
    }

    /// `root.a[0].b`, where `root.a` may be a column of a table as well as a field of a column.
    fn access(&mut self, root: &Expr, mut steps: &[AccessExpr], span: Span) -> Rewritten {
        let mut path = Vec::new();
        if let Expr::Identifier(first) = root {
            path.push(first.clone());
            while let [AccessExpr::Dot(Expr::Identifier(next)), rest @ ..] = steps {
                path.push(next.clone());
                steps = rest;
            }
        }
        let mut whole = match path.len() {
            2.. => self.expr(&Expr::CompoundIdentifier(path))?,
            _ => self.expr(root)?,
        };
        for step in steps {
            whole = match step {
                AccessExpr::Dot(Expr::Identifier(name)) => {
                    self.call(Call::field(&name.value, name.span), vec![whole])
                }
                AccessExpr::Subscript(Subscript::Index { index }) => {
                    let index = self.expr(index)?;
                    self.call(Call::operator("[]", span)?, vec![whole, index])
                }
                other => return Err(Mistake::unsupported(format!("`{other}`"))),
            };
        }
        Ok(whole)
    }

    fn operator<'e>(
        &mut self,
        name: &str,
        span: Span,
        operands: impl IntoIterator<Item = &'e Expr>,
    ) -> Rewritten {
        self.apply(Call::operator(name, span)?, operands)
    }

    /// A function that sqlparser has a syntax of its own for.
    fn named<'e>(
        &mut self,
        name: &str,
        span: Span,
        arguments: impl IntoIterator<Item = &'e Expr>,
    ) -> Rewritten {
        self.apply(self.catalog.function(&Name { text: name.into(), span })?, arguments)
    }

    fn apply<'e>(
        &mut self,
        call: Call,
        arguments: impl IntoIterator<Item = &'e Expr>,
    ) -> Rewritten {
        let arguments = arguments.into_iter().map(|argument| self.expr(argument));
        let arguments = arguments.collect::<Result<_, _>>()?;
        Ok(self.call(call, arguments))
    }

    fn literal(&mut self, value: ArrayRef) -> Expr {
        let call =
            Call { name: String::new(), span: Span::empty(), callee: Callee::Literal(value) };
        self.call(call, Vec::new())
    }

    fn call(&mut self, call: Call, arguments: Vec<Expr>) -> Expr {
        let name = Ident::with_span(call.span, self.calls.len().to_string());
        self.calls.push(call);
        let args =
            arguments.into_iter().map(|expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)));
        let list = FunctionArgumentList {
            duplicate_treatment: None,
            args: args.collect(),
            clauses: Vec::new(),
        };
        Expr::Function(ast::Function {
            name: vec![name].into(),
            args: FunctionArguments::List(list),
            parameters: FunctionArguments::None,
            uses_odbc_syntax: false,
            within_group: Vec::new(),
            filter: None,
            null_treatment: None,
            over: None,
        })
    }
}

/// The keys in the OVER clause of a call with this many `arguments`. Only a scan has one.
fn partition<'e>(
    call: &Call,
    written: &'e ast::Function,
    arguments: usize,
) -> Result<&'e [Expr], Mistake> {
    let Callee::Scan(callee) = &call.callee else {
        return if written.over.is_some() { Err(Mistake::unsupported("OVER")) } else { Ok(&[]) };
    };
    let problem = match &written.over {
        _ if arguments != callee.function.parameters.len() => "has another number of parameters",
        Some(WindowType::WindowSpec(WindowSpec {
            window_name: None,
            partition_by,
            order_by,
            window_frame: None,
        })) if order_by.is_empty() => return Ok(partition_by),
        Some(_) => "takes records as they arrive, so its OVER has only PARTITION BY",
        None => "keeps a state for each key, so it needs OVER",
    };
    let help = format!("it is {}", signature(&callee.function));
    Err(Mistake::new(format!("`{}` {problem}", call.name)).help(help))
}

/// The operands of `a OR b OR c …`, which may be too many to nest.
fn chain<'e>(mut whole: &'e Expr, joiner: &BinaryOperator) -> Vec<&'e Expr> {
    let mut operands = Vec::new();
    while let Expr::BinaryOp { left, op, right } = whole
        && op == joiner
    {
        operands.push(&**right);
        whole = left;
    }
    operands.push(whole);
    operands.reverse();
    operands
}

fn value(written: &Value) -> Result<ArrayRef, Mistake> {
    match written {
        Value::Null => Ok(Arc::new(NullArray::new(1))),
        Value::Boolean(truth) => Ok(Arc::new(BooleanArray::from(vec![*truth]))),
        Value::Number(digits, _) => literal::number(digits),
        Value::SingleQuotedString(text) => Ok(Arc::new(StringArray::from(vec![text.as_str()]))),
        other => Err(Mistake::unsupported(format!("the literal `{other}`"))),
    }
}
