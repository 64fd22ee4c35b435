//! Tells a keyword from a column of the same name. Spark reserves hardly any, and sqlparser many.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// sqlparser takes these for the syntax of other databases, where a query of Spark's has a name.
const FOREIGN: &[Keyword] = &[
    Keyword::ANALYZE,
    Keyword::EXCLUDE,
    Keyword::EXPLAIN,
    Keyword::FORMAT,
    Keyword::GLOBAL,
    Keyword::OPEN,
    Keyword::OUTPUT,
    Keyword::RETURNING,
    Keyword::SAMPLE,
    Keyword::SETTINGS,
    Keyword::VALUE,
];

/// sqlparser looks for these where an operand may stand, before it looks for that.
const BEFORE_OPERAND: &[Keyword] = &[
    Keyword::ALL,
    Keyword::ANY,
    Keyword::CASE,
    Keyword::CUBE,
    Keyword::DISTINCT,
    Keyword::NOT,
    Keyword::ON,
    Keyword::ROLLUP,
    Keyword::SELECT,
    Keyword::SOME,
    Keyword::UNNEST,
    Keyword::WHEN,
    Keyword::WITH,
];

/// The words that may come right after an operand.
const AFTER_OPERAND: &[Keyword] = &[
    Keyword::AND,
    Keyword::AS,
    Keyword::ASC,
    Keyword::BETWEEN,
    Keyword::DESC,
    Keyword::DIV,
    Keyword::ELSE,
    Keyword::END,
    Keyword::FROM,
    Keyword::GROUP,
    Keyword::HAVING,
    Keyword::ILIKE,
    Keyword::IN,
    Keyword::IS,
    Keyword::LIKE,
    Keyword::LIMIT,
    Keyword::NULLS,
    Keyword::OR,
    Keyword::ORDER,
    Keyword::REGEXP,
    Keyword::RLIKE,
    Keyword::THEN,
    Keyword::UNION,
    Keyword::WHERE,
];

/// Makes plain names of the words that are never keywords in a query of Spark's.
pub fn mark_foreign(tokens: &mut [TokenWithSpan]) {
    mark(tokens, |_, [word, next, after]| match keyword(word) {
        // It stays a keyword where it can be refused by name.
        Keyword::TOP => !matches!(next, Token::Number(..)),
        Keyword::MATCH | Keyword::MEMBER | Keyword::OPERATOR => ends_column(next),
        Keyword::OVERLAPS | Keyword::SIMILAR | Keyword::XOR => ends_column(next),
        Keyword::EXISTS => *next != Token::LParen || !opens_query(after),
        other => FOREIGN.contains(&other),
    });
}

/// The same for the keywords that seem to be operands, by the tokens around them.
pub fn mark_operands(tokens: &mut [TokenWithSpan]) {
    mark(tokens, |before, [word, next, after]| match (keyword(before), keyword(word)) {
        _ if *before == Token::Period || matches!(next, Token::Period | Token::Arrow) => true,
        // The planner knows whether there is such a column.
        (Keyword::BY | Keyword::LIMIT, Keyword::ALL) => *next == Token::Comma || is_operator(next),
        (Keyword::IS | Keyword::NOT, Keyword::DISTINCT) if keyword(next) == Keyword::FROM => false,
        (Keyword::CASE, Keyword::WHEN) if keyword(next) == Keyword::WHEN => true,
        (_, Keyword::ALL | Keyword::DISTINCT) if *next == Token::Mul => {
            matches!(after, Token::Number(..))
        }
        (_, Keyword::NOT) if is_negatable(keyword(next)) => false,
        (_, Keyword::BOTH | Keyword::LEADING | Keyword::TRAILING) => {
            keyword(next) != Keyword::FROM && follows_operand(next, after)
        }
        (_, own) => BEFORE_OPERAND.contains(&own) && follows_operand(next, after),
    });
}

/// `is_name` is given the token before a word, and the word with the two after it.
fn mark(tokens: &mut [TokenWithSpan], is_name: impl Fn(&Token, [&Token; 3]) -> bool) {
    // Backwards, since a word that is a name lets the one before it be a keyword.
    for at in (0..tokens.len()).rev() {
        let token = |at: usize| tokens.get(at).map_or(&Token::EOF, |it| &it.token);
        if is_name(token(at.wrapping_sub(1)), [at, at + 1, at + 2].map(token))
            && let Token::Word(word) = &mut tokens[at].token
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

/// Whether `token` may come right after a column of a SELECT.
pub fn ends_column(token: &Token) -> bool {
    *token == Token::Comma || keyword(token) == Keyword::FROM
}

/// Whether `token` is SELECT or WITH.
pub fn opens_query(token: &Token) -> bool {
    [Keyword::SELECT, Keyword::WITH].contains(&keyword(token))
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn is_negatable(keyword: Keyword) -> bool {
    use Keyword::{BETWEEN, ILIKE, IN, LIKE, REGEXP, RLIKE};
    [BETWEEN, ILIKE, IN, LIKE, REGEXP, RLIKE].contains(&keyword)
}

/// Whether `next` can only follow an operand, given the token `after` it. In `NOT end IS NULL` and
/// `DISTINCT like(a, b)`, it begins an operand itself.
fn follows_operand(next: &Token, after: &Token) -> bool {
    let is_operand = match keyword(next) {
        Keyword::NoKeyword => false,
        Keyword::END | Keyword::ASC | Keyword::DESC => true,
        word if is_negatable(word) && word != Keyword::IN && *after == Token::LParen => true,
        _ => may_follow_operand(after) || matches!(after, Token::Plus | Token::Minus | Token::Mul),
    };
    may_follow_operand(next) && !is_operand
}

/// Whether `token` may come right after an operand of an expression.
pub fn may_follow_operand(token: &Token) -> bool {
    matches!(token, Token::Comma | Token::RParen | Token::RBracket | Token::EOF)
        || is_operator(token)
        || AFTER_OPERAND.contains(&keyword(token))
}

/// One that cannot begin an operand, as `-` and `*` can.
fn is_operator(token: &Token) -> bool {
    use Token::{
        Ampersand, Caret, Div, DoubleColon, DoubleEq, Eq, Gt, GtEq, LBracket, Lt, LtEq, Mod, Neq,
        Pipe, ShiftLeft, ShiftRight, Spaceship, StringConcat,
    };
    matches!(token, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq | Spaceship | StringConcat)
        || matches!(token, Div | Mod | Ampersand | Pipe | Caret | ShiftLeft | ShiftRight)
        || matches!(token, DoubleColon | LBracket)
}
