//! `:name` in a query, which stands for a value that is given when the job is started.
//!
//! A value replaces its name as one token, after the text has been cut into those, so it is never read as SQL.

use std::collections::BTreeMap;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use wasmhost_core::{Diagnostic, Diagnostics};
use wasmhost_functions::expr::{Expr, Node};
use wasmhost_functions::literal::constant_text;

use super::Job;
use super::lines::Lines;

pub(super) struct Parameters<'a> {
    text: &'a str,
    lines: Lines<'a>,
    /// Each value, and whether it has been used, by its name in lower case.
    values: BTreeMap<String, (&'a str, bool)>,
}

impl<'a> Parameters<'a> {
    pub fn new(text: &'a str, given: &'a [(String, String)]) -> Result<Self, Diagnostic> {
        let mut values = BTreeMap::new();
        for (name, value) in given {
            if values.insert(name.to_lowercase(), (value.as_str(), false)).is_some() {
                return Err(Diagnostic::new(format!("parameter `{name}` is given twice")));
            }
        }
        Ok(Self { text, lines: Lines::of(text), values })
    }

    /// The `tokens` of a statement, with the values in them if it has a query.
    pub fn fill(&mut self, tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>, Diagnostic> {
        if is_declaration(tokens) {
            return Ok(tokens.to_vec());
        }
        let mut filled: Vec<TokenWithSpan> = Vec::new();
        for token in tokens {
            self.refuse_variable(token, tokens)?;
            let (Token::Word(name), [before @ .., colon]) = (&token.token, &filled[..]) else {
                filled.push(token.clone());
                continue;
            };
            // In `STRUCT<a:INT>` the colon belongs to what stands before it.
            let is_free = before.last().is_none_or(|last| {
                last.span.end != colon.span.start
                    || !matches!(last.token, Token::Word(_) | Token::RParen | Token::RBracket)
            });
            let is_marker =
                colon.token == Token::Colon && colon.span.end == token.span.start && is_free;
            let given = self.values.get_mut(&name.value.to_lowercase()).filter(|_| is_marker);
            let Some((value, is_used)) = given else {
                filled.push(token.clone());
                continue;
            };
            *is_used = true;
            let (span, literal) = (colon.span.union(&token.span), literal(value, before.last()));
            filled.pop();
            filled.extend(literal.into_iter().map(|token| TokenWithSpan { token, span }));
        }
        Ok(filled)
    }

    /// Options take `${NAME}` from the environment. In a query it would stay as it is, which is seldom meant.
    fn refuse_variable(
        &self,
        TokenWithSpan { token, span }: &TokenWithSpan,
        statement: &[TokenWithSpan],
    ) -> Result<(), Diagnostic> {
        let Token::SingleQuotedString(text) = token else { return Ok(()) };
        let references = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let mut names = references.map(|it| it.split_once(":-").map_or(it, |(name, _)| name));
        let is_name = |name: &&str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        // As in `regexp_replace(s, '(?<year>…)', '${year}')`.
        let is_a_group = |name: &str| {
            let group = format!("(?<{name}>");
            statement.iter().any(
                |it| matches!(&it.token, Token::SingleQuotedString(text) if text.contains(&group)),
            )
        };
        match names.find(|name| is_name(name) && !is_a_group(name)) {
            Some(name) if !self.text[self.lines.range(*span)].starts_with(['r', 'R']) => {
                let problem = format!("a query does not take `${{{name}}}` from the environment");
                Err(Diagnostic::new(problem).at(*span).help(format!(
                    "write `:{name}` and pass --param {name}=VALUE; or for this very text, put an `r` before its quote"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Refuses those that no query has, since their names may be misspelt.
    pub fn finish(self, diagnostics: &mut Diagnostics) {
        for (name, _) in self.values.iter().filter(|(_, (_, is_used))| !is_used) {
            diagnostics.push(
                Diagnostic::new(format!("no query has the parameter `:{name}`")).echo_if(true),
            );
        }
    }
}

impl Job {
    /// Refuses an expression that a parameter's value would make fail for every record.
    pub(crate) fn check_parameters(&self, expr: &Expr) -> Result<(), Diagnostic> {
        let texts = expr.inputs.iter().filter_map(constant_text);
        let mut given = texts.filter_map(|text| self.parameters.iter().find(|it| it.1 == text));
        if let Some((name, _)) = given.next()
            && let Some(reason) = expr.certain_failure()
        {
            let help = format!("it is a STRING, so to choose its type write CAST(:{name} AS …)");
            return Err(Diagnostic::new(format!("parameter `{name}`: {reason}")).help(help));
        }
        // A constant may guard what follows it, as in `:min = '' OR qty > :min`.
        let is_lazy = matches!(expr.node, Node::Case | Node::Coalesce | Node::Until(_));
        let mut reached =
            expr.inputs.iter().take_while(|it| !is_lazy || it.as_constant().is_none());
        reached.try_for_each(|input| self.check_parameters(input))
    }
}

fn is_declaration(tokens: &[TokenWithSpan]) -> bool {
    let mut words = tokens.iter().map(|it| it.token.to_string().to_uppercase());
    let is_modifier =
        |word: &String| ["OR", "REPLACE", "TEMP", "TEMPORARY"].contains(&word.as_str());
    words.next().is_some_and(|first| first == "CREATE")
        && words
            .find(|word| !is_modifier(word))
            .is_none_or(|kind| kind != "VIEW" && kind != "FUNCTION")
}

/// It is a STRING. Brackets keep that from passing for a name, where the grammar allows them.
fn literal(value: &str, before: Option<&TokenWithSpan>) -> Vec<Token> {
    use Keyword::{DATE, ESCAPE, INTERVAL, LIMIT, OFFSET, TIMESTAMP};
    let text = Token::SingleQuotedString(value.into());
    match before
        .and_then(|it| if let Token::Word(word) = &it.token { Some(word.keyword) } else { None })
    {
        Some(LIMIT | OFFSET) if value.parse::<u32>().is_ok() => {
            vec![Token::Number(value.into(), false)]
        }
        Some(DATE | ESCAPE | INTERVAL | TIMESTAMP) => vec![text],
        _ => vec![Token::LParen, text, Token::RParen],
    }
}
