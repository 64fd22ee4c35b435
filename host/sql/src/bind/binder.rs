//! From an expression as it was written to a typed one.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, NullArray, StringArray};
use arrow::datatypes::DataType;
use sqlparser::ast::{self, BinaryOperator, CastKind, Spanned, UnaryOperator, Value};
use wasmhost_core::declaration::{Name, Span};
use wasmhost_core::{Diagnostic, Diagnostics, types};
use wasmhost_functions::builtins::{Builtin, Kind};
use wasmhost_functions::compare::canonical;
use wasmhost_functions::expr::{CallSite, Expr, Form, Slot};
use wasmhost_functions::print::literal_text;
use wasmhost_functions::syntax::MAX_EXPRESSION_DEPTH;
use wasmhost_functions::syntax::types::from_sql;
use wasmhost_functions::{Bound, Unfit, cast, exactly, interval, literal};

use super::Planned;
use super::aggregation::Aggregation;
use super::call::split;
use super::flow::{Flow, Term};
use super::later::Later;
use super::names::Prefer;
use super::predicate::negate_if;
use super::query::Planner;
use super::scope::Column;

/// Some functions use an argument twice, so a short text can stand for a vast expression.
const MAX_EXPRESSION_SIZE: usize = 200_000;

/// Binds the expressions of one clause.
pub struct Binder<'a, 'p> {
    pub planner: &'a mut Planner<'p>,
    pub columns: &'a [Column],
    pub clause: &'static str,
    pub file: Option<Expr>,
    /// The columns of the SELECT so far, and the fingerprints of those that have an aggregate in them.
    pub aliases: Vec<Column>,
    pub total_aliases: Vec<String>,
    pub prefer: Prefer,
    /// The parameters of the enclosing lambdas, the innermost last.
    pub variables: Vec<Column>,
    /// Present where an aggregate may stand.
    pub aggregation: Option<Aggregation>,
    /// How often an aggregate has been used, directly or through an alias.
    pub totals_used: usize,
    pub may_scan: bool,
    /// Whether a subquery may stand here.
    pub may_join: bool,
    /// Present where a window function may stand: the windows that its SELECT has named.
    pub windows: Option<Vec<ast::NamedWindowDefinition>>,
    /// Its columns are bound only to find the keys of GROUP BY among them.
    pub is_trial: bool,
    /// That of the rows.
    pub level: usize,
    /// In the WHERE of a subquery, the columns of the query around it, and whether any was named.
    pub outer: Vec<Column>,
    pub reads_outer: bool,
    pub later: Later,
    /// The columns that have been named outside aggregates.
    pub touched: Vec<(Slot, Name)>,
    /// In the body of a function, the calls that have led there, the outermost first.
    pub call_path: Vec<Span>,
    /// How many parameters the lambdas around those calls have.
    pub outer_variables: usize,
    pub depth: usize,
}

impl<'a, 'p> Binder<'a, 'p> {
    pub fn new(planner: &'a mut Planner<'p>, columns: &'a [Column], clause: &'static str) -> Self {
        let (file, aliases, total_aliases, prefer, variables, aggregation) = Default::default();
        let (totals_used, may_scan, later, touched, depth) = Default::default();
        Self {
            planner,
            columns,
            clause,
            file,
            aliases,
            total_aliases,
            prefer,
            variables,
            aggregation,
            totals_used,
            may_scan,
            may_join: false,
            windows: None,
            is_trial: false,
            level: 0,
            outer: Vec::new(),
            reads_outer: false,
            later,
            touched,
            call_path: Vec::new(),
            outer_variables: 0,
            depth,
        }
    }

    /// For the rows of `flow`.
    pub fn reading(self, flow: &Flow) -> Self {
        Self { file: flow.file.clone(), level: flow.level, ..self }
    }

    /// For the body of the function that is called at `call`. It sees only its `parameters`.
    pub fn for_body<'b>(&'b mut self, call: Span, parameters: &'b [Column]) -> Binder<'b, 'p> {
        Binder {
            call_path: self.path_to(call),
            outer_variables: self.outer_variables + self.variables.len(),
            depth: self.depth,
            ..Binder::new(self.planner, parameters, "the body of a function")
        }
    }

    /// What tells the call at `span` from all others, even from itself in another use of its body.
    pub fn path_to(&self, span: Span) -> CallSite {
        [&self.call_path[..], &[span]].concat()
    }

    pub fn term(&mut self, written: &ast::Expr) -> Planned<Term> {
        if self.depth == MAX_EXPRESSION_DEPTH {
            return Err(too_deep());
        }
        if self.planner.catalog.unknown.borrow().len() >= Diagnostics::MAX {
            // Those are told instead of this. Each costs a search for the nearest name.
            return Err(Diagnostic::new("too many names are unknown"));
        }
        self.depth += 1;
        let term = self.bind(written).map_err(|diagnostic| diagnostic.at(written.span()))?;
        self.depth -= 1;
        self.planner
            .catalog
            .budget
            .add_expression(&term.expr)
            .map_err(|it| it.at(written.span()))?;
        if self.depth == 0 {
            self.planner
                .catalog
                .job
                .check_parameters(&term.expr)
                .map_err(|it| it.at(written.span()))?;
        }
        let of = &term.expr.data_type;
        match term.expr.size() {
            MAX_EXPRESSION_SIZE.. => Err(Diagnostic::new("the expression is too large")
                .help("give its parts names in a view")),
            _ if of.is_nested() && types::has(of, types::is_interval) => {
                Err(Diagnostic::unsupported("an interval within an array, a map or a struct"))
            }
            _ => Ok(self.keyed(term)),
        }
        .map_err(|diagnostic| diagnostic.at(written.span()))
    }

    /// What follows WHERE, HAVING or ON.
    pub fn condition(&mut self, written: &ast::Expr) -> Planned<Expr> {
        self.truth(written).map(|term| term.expr)
    }

    /// The same with its fingerprint.
    pub fn truth(&mut self, written: &ast::Expr) -> Planned<Term> {
        let condition = self.term(written).and_then(|term| operator("AND", vec![term]));
        condition.map_err(|diagnostic| diagnostic.at(written.span()))
    }

    /// Notes that a name is unknown, and gives what stands in for it.
    pub fn unknown(&self, diagnostic: Diagnostic) -> Term {
        self.planner.catalog.unknown.borrow_mut().push(diagnostic);
        constant(Arc::new(NullArray::new(1)), Form::Literal("NULL".into()))
    }

    pub fn define(&mut self, term: Term) -> Term {
        self.later.define(term, &self.planner.slots)
    }

    /// What means the same as a key of GROUP BY is that key.
    pub fn keyed(&self, term: Term) -> Term {
        // A constant stays one, unless a grouping set can make it NULL.
        let has_sets = self.aggregation.as_ref().is_some_and(|it| it.sets.is_some());
        match self.aggregation.as_ref().and_then(|it| it.key(&term.fingerprint)) {
            Some(key) if has_sets || term.expr.as_constant().is_none() => {
                Term { expr: key, ..term }
            }
            _ => term,
        }
    }

    fn bind(&mut self, whole: &ast::Expr) -> Planned<Term> {
        use ast::Expr as Sql;
        match whole {
            Sql::Identifier(name) => self.column(std::slice::from_ref(name)),
            Sql::CompoundIdentifier(path) => self.column(path),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Sql::Nested(inner) => self.term(inner),
            Sql::Value(written) => value(&written.value),
            Sql::TypedString(typed) => match (from_sql(&typed.data_type)?, &typed.value.value) {
                (time, Value::SingleQuotedString(text)) if types::is_time(&time) => {
                    let Term { expr, fingerprint } =
                        constant(literal::typed(text, &time)?, Form::Widen);
                    let text = value(&typed.value.value)?.expr.logical;
                    Ok(Term { expr: expr.meaning(Form::Widen, [text]), fingerprint })
                }
                _ => Err(Diagnostic::unsupported(format!("`{whole}`"))),
            },
            Sql::Interval(written) => {
                let text = written.value.to_string();
                let refusal = || {
                    Diagnostic::new(format!("{text} is not an interval"))
                        .help("write one as `INTERVAL 1 DAY 2 HOURS`; months do not mix with days")
                };
                let text = text.trim_matches('\'');
                let value = interval::literal(text).ok_or_else(refusal)?;
                Ok(constant(value, Form::Interval(text.into())))
            }
            Sql::UnaryOp { op, expr } => match (op, expr.as_ref()) {
                (UnaryOperator::Minus, Sql::Value(written))
                    if let Value::Number(digits, _) = &written.value =>
                {
                    value(&Value::Number(format!("-{digits}"), false))
                }
                (UnaryOperator::BangNot, _) => self.operator("NOT", [&**expr]),
                _ => self.operator(&op.to_string(), [&**expr]),
            },
            Sql::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                self.operator(&op.to_string(), chain(whole, op))
            }
            Sql::BinaryOp { left, op, right } => self.operator(&op.to_string(), [&**left, right]),
            Sql::Cast { kind, expr, data_type, format: None } => {
                let (Term { expr, fingerprint }, to) = (self.term(expr)?, from_sql(data_type)?);
                let (name, form, convert): (_, _, fn(Expr, &DataType) -> Bound) = match kind {
                    CastKind::TryCast => ("TRY_CAST", Form::TryCast, cast::try_convert),
                    _ => ("CAST", Form::Cast, cast::convert),
                };
                let expr = applied(form, name, vec![expr], |one| {
                    exactly(one).and_then(|[it]| convert(it, &to))
                })?;
                Ok(Term::new(expr, format!("{name}({fingerprint} AS {})", types::name(&to))))
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                let mut parts = Vec::new();
                for branch in conditions {
                    parts.push(match operand {
                        Some(operand) => self.operator("=", [&**operand, &branch.condition])?,
                        None => self.term(&branch.condition)?,
                    });
                    parts.push(self.term(&branch.result)?);
                }
                parts.push(self.term(else_result.as_deref().unwrap_or(&Sql::value(Value::Null)))?);
                operator("CASE", parts)
            }
            Sql::Function(_)
                if let Some(column) = self.window_column(|it| it.written == *whole) =>
            {
                Ok(self.read(&column, whole.span()))
            }
            Sql::Function(function) => self.function(function),
            Sql::Tuple(parts) => self.syntax("struct", parts),
            Sql::Position { expr, r#in } => self.syntax("position", [&**expr, r#in]),
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let start = Sql::value(Value::Number("1".into(), false));
                let bounds = [substring_from.as_deref().unwrap_or(&start)]
                    .into_iter()
                    .chain(substring_for.as_deref());
                self.syntax("substring", [&**expr].into_iter().chain(bounds))
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.syntax(
                "overlay",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
            ),
            Sql::Subquery(query) => self.scalar_subquery(query),
            Sql::InSubquery { expr, subquery, negated } => {
                negate_if(*negated, self.in_subquery(expr, subquery)?)
            }
            Sql::Exists { subquery, negated } => negate_if(*negated, self.exists(subquery)?),
            _ => self.test(whole),
        }
    }

    pub fn operator<'e>(
        &mut self,
        symbol: &str,
        operands: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Planned<Term> {
        operator(symbol, operands.into_iter().map(|it| self.term(it)).collect::<Planned<_>>()?)
    }
}

pub fn too_deep() -> Diagnostic {
    Diagnostic::new(format!("an expression may be at most {MAX_EXPRESSION_DEPTH} levels deep"))
}

/// Runs `bind`, and turns its refusal into a diagnostic.
pub fn explained<T>(
    name: &str,
    arguments: Vec<Expr>,
    bind: impl FnOnce(Vec<Expr>) -> Bound<T>,
) -> Planned<T> {
    let given = Vec::from_iter(arguments.iter().map(|argument| argument.data_type.clone()));
    bind(arguments).map_err(|unfit| match unfit {
        Unfit::Types => {
            Diagnostic::new(format!("`{name}` cannot take ({})", types::listed(&given)))
        }
        Unfit::Because(reason) => Diagnostic::new(reason),
        Unfit::Within(diagnostic) => diagnostic,
    })
}

/// The same for what is known as `form` of those `arguments`.
pub fn applied(
    form: Form,
    name: &str,
    arguments: Vec<Expr>,
    bind: impl FnOnce(Vec<Expr>) -> Bound,
) -> Planned<Expr> {
    let logical = Vec::from_iter(arguments.iter().map(|argument| argument.logical.clone()));
    Ok(explained(name, arguments, bind)?.meaning(form, logical))
}

/// `key` as `clause` compares it: with one value for all that are equal, such as 0.0 and -0.0.
pub fn canonical_key(clause: &'static str, key: Expr) -> Planned<Expr> {
    applied(Form::Implicit(clause), clause, vec![key], |mut one| canonical(one.remove(0)))
}

pub fn operator(symbol: &str, operands: Vec<Term>) -> Planned<Term> {
    let function = wasmhost_functions::operator(symbol)
        .ok_or_else(|| Diagnostic::unsupported(format!("the operator `{symbol}`")))?;
    let (exprs, fingerprints) = split(operands);
    let fingerprint = match fingerprints.as_slice() {
        [a, b] => format!("({a} {symbol} {b})"),
        _ => format!("{symbol}({})", fingerprints.join(", ")),
    };
    Ok(Term::new(applied(Form::Operator(symbol.into()), symbol, exprs, function)?, fingerprint))
}

/// A call of a built-in scalar function, whatever a plugin has of that name.
pub fn builtin(name: &str, arguments: Vec<Term>) -> Planned<Term> {
    let Some(Kind::Scalar(function)) = builtin_kind(name) else {
        return Err(Diagnostic::unsupported(format!("`{name}`")));
    };
    let (exprs, fingerprints) = split(arguments);
    let expr = applied(Form::Function(name.into()), name, exprs, function)?;
    Ok(Term::new(expr, format!("{name}({})", fingerprints.join(", "))))
}

pub fn builtin_kind(name: &str) -> Option<Kind> {
    Builtin::named(name).map(|it| it.kind)
}

/// The operands of `a OR b OR c …`, which may be too many to nest.
fn chain<'e>(whole: &'e ast::Expr, joiner: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let (mut operands, mut rest) = (Vec::new(), vec![whole]);
    while let Some(next) = rest.pop() {
        match next {
            ast::Expr::BinaryOp { left, op, right } if op == joiner => {
                rest.extend([&**right, left])
            }
            ast::Expr::Nested(inner) => rest.push(inner),
            operand => operands.push(operand),
        }
    }
    operands
}

/// The conditions that AND joins.
pub fn conjuncts(condition: &ast::Expr) -> Vec<&ast::Expr> {
    chain(condition, &BinaryOperator::And)
}

pub fn value(written: &Value) -> Planned<Term> {
    let value: ArrayRef = match written {
        Value::Placeholder(marker) if let Some(name) = marker.strip_prefix(':') => {
            let problem = format!("the parameter `{marker}` has no value");
            return Err(Diagnostic::new(problem).help(format!("pass --param {name}=VALUE")));
        }
        Value::Null => Arc::new(NullArray::new(1)),
        Value::Boolean(truth) => Arc::new(BooleanArray::from(vec![*truth])),
        Value::Number(digits, _) => literal::number(digits)?,
        Value::SingleQuotedString(text) => {
            let value = StringArray::from(vec![text.as_str()]);
            return Ok(constant(Arc::new(value), Form::Text(text.clone())));
        }
        Value::HexStringLiteral(digits) if let Some(bytes) = literal::unhex(digits) => {
            Arc::new(BinaryArray::from_iter_values([bytes]))
        }
        other => return Err(Diagnostic::unsupported(format!("the literal `{other}`"))),
    };
    Ok(constant(value, Form::Literal(written.to_string())))
}

/// Its fingerprint tells literals apart that print alike, such as `2` and `2L`.
fn constant(value: ArrayRef, form: Form) -> Term {
    let fingerprint = match (value.data_type(), literal_text(&value, 0)) {
        (DataType::Null | DataType::Boolean | DataType::Int32, text) => text,
        (DataType::Utf8, text) => format!("'{}'", text[1..text.len() - 1].replace('\'', "''")),
        (other, text) => format!("{} {text}", types::name(other)),
    };
    Term::new(Expr::literal(value).meaning(form, []), fingerprint)
}
