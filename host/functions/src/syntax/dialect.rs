//! Spark's grammar, where sqlparser's idea of it differs. Calls that have a syntax of their own
//! become plain calls here.

use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
    Interval, Value,
};
use sqlparser::dialect::{Dialect, Precedence, SparkSqlDialect};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::keywords::{ends_column, may_follow_operand, opens_query};
use crate::interval::Unit;
use crate::syntax::MAX_EXPRESSION_DEPTH;

type Parsed = Result<Expr, ParserError>;

/// Spark's SQL, as a dialect of sqlparser.
#[derive(Debug)]
pub struct Spark;

macro_rules! supports {
    ($($feature:ident),*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Spark {
    supports!(
        supports_aliased_function_args,
        supports_bang_not_operator,
        supports_bitwise_shift_operators,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_lambda_functions,
        supports_long_type_as_bigint,
        supports_map_literal_with_angle_brackets,
        supports_nested_comments,
        supports_order_by_all,
        supports_select_item_multi_column_alias,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_string_literal_concatenation,
        supports_struct_literal,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference
    );

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match parser.peek_token_ref().token {
            Token::StringConcat => Some(Ok(self.prec_value(Precedence::PlusMinus))),
            Token::ShiftLeft | Token::ShiftRight => {
                Some(Ok(self.prec_value(Precedence::PlusMinus) - 1))
            }
            _ => None,
        }
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Parsed> {
        // sqlparser copies all that is to the left of each DIV.
        let mut chain = std::iter::successors(Some(left), |expr| match expr {
            Expr::BinaryOp { left, .. } => Some(&**left),
            _ => None,
        });
        if parser.peek_keyword(Keyword::DIV) && chain.nth(MAX_EXPRESSION_DEPTH).is_some() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        SparkSqlDialect.parse_infix(parser, left, precedence)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        !RESERVED_FOR_COLUMN_ALIAS.contains(keyword)
            || *keyword != Keyword::FROM && ends_column(&parser.peek_token_ref().token)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed> {
        let [first, second, third] = parser.peek_tokens_ref();
        let Token::Word(word) = &first.token else { return None };
        let is_call = second.token == Token::LParen && !opens_query(&third.token);
        let is_bare = !matches!(second.token, Token::LParen | Token::Arrow);
        let parse: fn(&mut Parser, Ident) -> Parsed = match word.value.to_lowercase().as_str() {
            "interval" if word.quote_style.is_none() && second.token != Token::Arrow => interval,
            "array" | "struct" | "trim" if is_bare => |_, name| Ok(Expr::Identifier(name)),
            // sqlparser refuses to select it without quotes.
            "from" if may_follow_operand(&second.token) => {
                |_, name| Ok(Expr::Identifier(Ident { quote_style: Some('`'), ..name }))
            }
            _ if !is_call => return None,
            "array" | "ceil" | "exists" | "floor" | "struct" => {
                |parser, name| parser.parse_function(vec![name].into())
            }
            "extract" => extract,
            "position" => position,
            "trim" => trim,
            "timestampadd" | "dateadd" | "date_add" => {
                |parser, name| by_unit(parser, name, "timestampadd")
            }
            "timestampdiff" | "datediff" | "date_diff" => {
                |parser, name| by_unit(parser, name, "timestampdiff")
            }
            _ => return None,
        };
        let name = word.to_ident(first.span);
        parser.advance_token();
        Some(parse(parser, name))
    }
}

/// What stands for `WITHIN WATERMARK` as the last key of a `DISTINCT ON`.
pub const WITHIN_WATERMARK: &str = "(within watermark)";

/// sqlparser has no place for those words after the keys, so they are moved in among them.
pub fn within_watermark(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut tokens = tokens.to_vec();
    for at in 2..tokens.len() {
        let three = &mut tokens[at - 2..=at];
        if three
            .iter()
            .zip([")", "within", "watermark"])
            .all(|(it, word)| it.token.to_string().eq_ignore_ascii_case(word))
        {
            let moved =
                [Token::Comma, Token::make_word(WITHIN_WATERMARK, Some('`')), Token::RParen];
            three.iter_mut().zip(moved).for_each(|(it, token)| it.token = token);
        }
    }
    tokens
}

/// What stands for `FOR SYSTEM_TIME AS OF` as the first argument of a table, whose second is the time.
pub const AS_OF: &str = "(as of)";

/// sqlparser takes those words only together with others that are common aliases, such as `before`.
pub fn as_of(tokens: &mut [TokenWithSpan]) {
    let words = ["for", "system_time", "as", "of"];
    let is = |(it, word): (&TokenWithSpan, &str)| it.token.to_string().eq_ignore_ascii_case(word);
    let mut at = 0;
    while let Some(four) = tokens.get(at..at + words.len()) {
        if matches!(four[0].token, Token::Word(_)) && four.iter().zip(words).all(is) {
            let mut last = at + words.len();
            while tokens.get(last + 1).is_some_and(|it| it.token == Token::Period) {
                last += 2;
            }
            let Some(column) = tokens.get(at + words.len()..=last) else { return };
            let start = [Token::LParen, Token::make_word(AS_OF, Some('`')), Token::Comma];
            let placed = |token| TokenWithSpan::new(token, four[0].span);
            let moved = [&start.map(placed)[..], column, &[placed(Token::RParen)]].concat();
            tokens[at..=last].clone_from_slice(&moved);
        }
        at += 1;
    }
}

fn call(name: &str, span: Span, arguments: Vec<Expr>) -> Expr {
    let args = arguments
        .into_iter()
        .map(|expr| FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)))
        .collect();
    Expr::Function(Function {
        name: vec![Ident::with_span(span, name)].into(),
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

fn string(Ident { value, span, .. }: Ident) -> Expr {
    Expr::Value(Value::SingleQuotedString(value).with_span(span))
}

/// `extract(field FROM time)`.
fn extract(parser: &mut Parser, name: Ident) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    let field = string(parser.parse_identifier()?);
    parser.expect_keyword_is(Keyword::FROM)?;
    let time = parser.parse_expr()?;
    parser.expect_token(&Token::RParen).map(|_| call("date_part", name.span, vec![field, time]))
}

/// `position(part IN text)`, or with plain arguments. sqlparser would parse the first one twice,
/// and so take time with the power of their nesting.
fn position(parser: &mut Parser, name: Ident) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    let first = parser.parse_subexpr(Spark.prec_value(Precedence::Between))?;
    let parsed = if parser.parse_keyword(Keyword::IN) {
        Expr::Position { expr: first.into(), r#in: parser.parse_expr()?.into() }
    } else {
        parser.expect_token(&Token::Comma)?;
        let others = parser.parse_comma_separated(Parser::parse_expr)?;
        call(&name.value, name.span, [first].into_iter().chain(others).collect())
    };
    parser.expect_token(&Token::RParen).map(|_| parsed)
}

/// `trim([LEADING] [characters] FROM text)`, or with plain arguments.
fn trim(parser: &mut Parser, name: Ident) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    let function =
        match parser.parse_one_of_keywords(&[Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING]) {
            Some(Keyword::LEADING) => "ltrim",
            Some(Keyword::TRAILING) => "rtrim",
            _ => "trim",
        };
    if parser.peek_nth_token_ref(1).token != Token::RParen {
        let _ = parser.parse_keyword(Keyword::FROM);
    }
    let mut arguments = vec![parser.parse_expr()?];
    if parser.parse_keyword(Keyword::FROM) || parser.consume_token(&Token::Comma) {
        arguments.push(parser.parse_expr()?);
    }
    parser.expect_token(&Token::RParen).map(|_| call(function, name.span, arguments))
}

/// With three arguments it is `function`, and the first is a unit without quotes.
fn by_unit(parser: &mut Parser, name: Ident, function: &str) -> Parsed {
    parser.expect_token(&Token::LParen)?;
    let mut arguments = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    let [unit, _, _] = arguments.as_mut_slice() else {
        return Ok(call(&name.value, name.span, arguments));
    };
    let Expr::Identifier(bare) = unit else { return Ok(call(&name.value, name.span, arguments)) };
    *unit = string(bare.clone());
    Ok(call(function, name.span, arguments))
}

/// Gathers the amounts and the units of `INTERVAL 1 DAY '-2' HOURS` into one string.
fn interval(parser: &mut Parser, name: Ident) -> Parsed {
    let is_unit =
        |token: &Token| matches!(token, Token::Word(word) if Unit::named(&word.value).is_some());
    let mut words = Vec::new();
    loop {
        let tokens: [Token; 3] = parser.peek_tokens();
        let (word, used) = match &tokens {
            [Token::Number(amount, _) | Token::SingleQuotedString(amount), unit, _]
                if is_unit(unit) =>
            {
                (format!("{amount} {unit}"), 2)
            }
            [
                sign @ (Token::Minus | Token::Plus),
                Token::Number(amount, _) | Token::SingleQuotedString(amount),
                unit,
            ] if is_unit(unit) => (format!("{sign}{amount} {unit}").replace("--", ""), 3),
            [Token::Word(to), unit, _] if to.keyword == Keyword::TO && is_unit(unit) => {
                (format!("TO {unit}"), 2)
            }
            [Token::SingleQuotedString(whole), ..] if words.is_empty() => (whole.clone(), 1),
            _ => break,
        };
        words.push(word);
        (0..used).for_each(|_| parser.advance_token());
    }
    if words.is_empty() {
        return Ok(Expr::Identifier(name));
    }
    Ok(Expr::Interval(Interval {
        value: string(Ident::with_span(name.span, words.join(" "))).into(),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    }))
}
