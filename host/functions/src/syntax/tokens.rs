//! Spark's literals, where sqlparser's idea of them differs.

use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, TokenizerError};
use wasmhost_core::Diagnostic;

use super::dialect::Spark;

/// Fills `tokens`, up to any error. sqlparser takes the `._1` of `f(x)._1` for a bad number unless it
/// follows a word, so closing brackets pass for words meanwhile.
pub fn read_tokens(
    mut tokenizer: Tokenizer,
    tokens: &mut Vec<TokenWithSpan>,
) -> Result<(), TokenizerError> {
    let disguises = [(Token::RParen, ")"), (Token::RBracket, "]")]
        .map(|(bracket, word)| (bracket, Token::make_word(word, None)));
    let outcome =
        tokenizer.tokenize_with_location_into_buf_with_mapper(tokens, |it| {
            match disguises.iter().find(|(bracket, _)| *bracket == it.token) {
                Some((_, word)) => TokenWithSpan::new(word.clone(), it.span),
                None => it,
            }
        });
    for TokenWithSpan { token, .. } in tokens {
        if let Some((bracket, _)) = disguises.iter().find(|(_, word)| word == token) {
            *token = bracket.clone();
        }
    }
    outcome
}

/// The tokens of `text`, without white space. A number keeps its suffix, as in `2.5D`, and every
/// kind of string becomes a single-quoted one that holds its value.
pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, Diagnostic> {
    let mut raw = Vec::new();
    if let Err(error) = read_tokens(Tokenizer::new(&Spark, text).with_unescape(false), &mut raw) {
        let message = error.message.to_lowercase();
        let is_unclosed = message.starts_with("unterminated string");
        let at = if is_unclosed { unclosed_string(&raw) } else { None };
        let at = at.unwrap_or(error.location);
        return Err(Diagnostic::new(message).at(at.span_to(at)));
    }
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    for TokenWithSpan { token, mut span } in raw {
        let touching = tokens.last().filter(|last| last.span.end == span.start);
        let (token, joins) = match (touching.map(|last| &last.token), token) {
            (_, Token::Whitespace(_)) => continue,
            (_, Token::Number(digits, true)) => (Token::Number(digits + "L", false), false),
            (Some(Token::Number(digits, _)), Token::Word(suffix)) => {
                (Token::Number(format!("{digits}{suffix}"), false), true)
            }
            (
                Some(Token::Word(prefix)),
                Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw),
            ) if prefix.value.eq_ignore_ascii_case("r") => (Token::SingleQuotedString(raw), true),
            (_, Token::SingleQuotedString(raw)) => (unescape(&raw, '\''), false),
            (_, Token::DoubleQuotedString(raw)) => (unescape(&raw, '"'), false),
            (_, Token::Word(word)) if word.quote_style.is_some() => {
                (Token::make_word(&word.value.replace("``", "`"), word.quote_style), false)
            }
            (_, token) => (token, false),
        };
        if let Some(first) = tokens.pop_if(|_| joins) {
            span = span.union(&first.span);
        }
        tokens.push(TokenWithSpan { token, span });
    }
    Ok(tokens)
}

/// The first string that seems to end where another was to begin. The last quote is the one that is
/// left over, but it is seldom the one that lacks its mate.
fn unclosed_string(tokens: &[TokenWithSpan]) -> Option<Location> {
    tokens.windows(2).find_map(|pair| match (&pair[0].token, &pair[1].token) {
        (_, Token::Whitespace(_) | Token::Comma | Token::RParen | Token::SemiColon) => None,
        (Token::SingleQuotedString(text) | Token::DoubleQuotedString(text), _) => {
            (text.len() > 2 && text.ends_with([' ', '=', '(', ','])).then_some(pair[0].span.start)
        }
        _ => None,
    })
}

fn unescape(raw: &str, quote: char) -> Token {
    // UTF-16, since a character may be spelled as two `\u` halves.
    let mut units: Vec<u16> = Vec::new();
    let mut rest = raw.chars();
    while let Some(c) = rest.next() {
        let ahead = rest.as_str();
        let code = |skip: usize, digits: usize, radix: u32| {
            let text = ahead.get(skip..skip + digits).filter(|text| !text.starts_with('+'))?;
            Some((u32::from_str_radix(text, radix).ok()?, skip + digits))
        };
        let (value, length) = match (c, ahead.chars().next()) {
            ('\\', Some(next)) => match next {
                'u' => code(1, 4, 16),
                'U' => code(1, 8, 16),
                '0' => code(0, 3, 8).or(Some((0, 1))),
                '1' => code(0, 3, 8),
                'b' => Some((0x08, 1)),
                'n' => Some((0x0A, 1)),
                'r' => Some((0x0D, 1)),
                't' => Some((0x09, 1)),
                'Z' => Some((0x1A, 1)),
                // These keep their backslash, for LIKE to see.
                '%' | '_' => Some((c.into(), 0)),
                _ => None,
            }
            .unwrap_or((next.into(), next.len_utf8())),
            (_, Some(next)) if c == quote && next == quote => (c.into(), 1),
            _ => (c.into(), 0),
        };
        match char::from_u32(value) {
            Some(c) => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
            None => units.push(u16::try_from(value).unwrap_or(0xFFFD)),
        }
        rest = ahead[length..].chars();
    }
    Token::SingleQuotedString(String::from_utf16_lossy(&units))
}
