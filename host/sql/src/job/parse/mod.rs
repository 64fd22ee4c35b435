//! The statements of a job file. The queries within them are sqlparser's to parse.

mod function;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use wasmhost_core::connector::METADATA;
use wasmhost_core::declaration::{
    Declaration, Kind, Name, OutputMode, Setting, Span, Watermark, one_of, substitute,
};
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_functions::syntax::dialect::{Spark, as_of, within_watermark};
use wasmhost_functions::syntax::keywords::{mark_foreign, mark_operands, opens_query};
use wasmhost_functions::syntax::tokens::tokenize;
use wasmhost_functions::syntax::types::from_sql;

use super::parameters::Parameters;
use super::{Job, PluginDeclaration, Statement, Target};

/// A chain of operators nests as deep as it is long, and dropping it takes stack to match.
const MAX_TOKENS: usize = 50_000;

impl Job {
    /// Parses a job. `environment` gives the value of `${NAME}` in an option. A statement that
    /// cannot be parsed is noted in `diagnostics`, and left out.
    pub fn parse(
        text: &str,
        environment: &dyn Fn(&str) -> Option<String>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        Self::parse_with(text, &[], environment, diagnostics)
    }

    /// The same, with the name and the value of each of its `parameters`.
    pub fn parse_with(
        text: &str,
        parameters: &[(String, String)],
        environment: &dyn Fn(&str) -> Option<String>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self> {
        let (tokens, given) = (tokenize(text)?, parameters.to_vec());
        let mut parameters = Parameters::new(text, parameters)?;
        let has = |name: &str| {
            let is_it = |token: &_| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
            tokens.iter().any(|token| is_it(&token.token))
        };
        let names_files = has(METADATA) || has("input_file_name");
        let mut job = Self { names_files, parameters: given, ..Self::default() };
        for tokens in tokens.split(|token| token.token == Token::SemiColon) {
            let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { continue };
            let parsed = if tokens.len() > MAX_TOKENS {
                let message = format!("a statement may have at most {MAX_TOKENS} words and signs");
                Err(Diagnostic::new(message).at(first.span))
            } else {
                parameters.fill(tokens).and_then(|tokens| {
                    let mut tokens = within_watermark(&tokens);
                    as_of(&mut tokens);
                    mark_foreign(&mut tokens);
                    let mut marked = tokens.clone();
                    mark_operands(&mut marked);
                    let mut add = |tokens| {
                        let parser = Parser::new(&Spark).with_tokens_with_locations(tokens);
                        StatementParser { parser, environment, last: last.span }.add_to(&mut job)
                    };
                    // Which keywords are operands is a guess, which must cost no query that parses without.
                    let has_operands = |it: &TokenWithSpan| match &it.token {
                        Token::Word(word) if word.keyword == Keyword::RETURN => true,
                        other => opens_query(other),
                    };
                    if marked != tokens && tokens.iter().any(has_operands) {
                        add(marked).or_else(|_| add(tokens))
                    } else {
                        add(tokens)
                    }
                })
            };
            if diagnostics.check(parsed.map_err(|diagnostic| diagnostic.at(last.span))).is_none() {
                job.unparsed.extend(tokens.iter().map(|it| match &it.token {
                    Token::Word(word) => word.value.to_lowercase(),
                    other => other.to_string(),
                }));
            }
        }
        let declarations = std::mem::take(&mut job.declarations);
        job.declare_first(declarations);
        job.add_one_row()?;
        parameters.finish(diagnostics);
        Ok(job)
    }
}

struct StatementParser<'a> {
    parser: Parser<'static>,
    environment: &'a dyn Fn(&str) -> Option<String>,
    last: Span,
}

impl StatementParser<'_> {
    fn add_to(&mut self, job: &mut Job) -> Result<(), Diagnostic> {
        let span = self.parser.peek_token_ref().span;
        let (statements, functions) = (job.statements.len(), job.functions.len());
        if self.take("CREATE") {
            // Spark's habits. Nothing outlives a job, so there is nothing to replace and all is
            // temporary.
            if self.take("OR") {
                self.word(&["REPLACE"])?;
            }
            let _ = self.take("TEMPORARY") || self.take("TEMP");
            match self.word(&["SOURCE", "TABLE", "SINK", "VIEW", "PLUGIN", "FUNCTION"])? {
                "SOURCE" => job.declarations.push(self.declaration(Kind::Source)?),
                "TABLE" => job.declarations.push(self.declaration(Kind::Table)?),
                "SINK" => job.declarations.push(self.declaration(Kind::Sink)?),
                "VIEW" => {
                    let name = self.name()?;
                    let is_bracketed = self.take("(");
                    let watermark = self.watermark()?.map(Box::new);
                    if is_bracketed {
                        self.word(&[if watermark.is_some() { ")" } else { "WATERMARK" }])?;
                    }
                    self.word(&["AS"])?;
                    job.statements.push(self.query(name.span, Target::View(name, watermark))?);
                }
                "FUNCTION" => job.functions.push(self.function()?),
                _ => job.plugins.push(self.plugin()?),
            }
        } else if self.take("INSERT") {
            self.word(&["INTO"])?;
            let name = self.name()?;
            job.statements.push(self.query(name.span, Target::Sink(name))?);
        } else if self.at("SELECT") || self.at("WITH") || self.at("(") {
            job.statements.push(self.query(span, Target::StandardOutput)?);
        } else {
            self.word(&["CREATE", "INSERT", "SELECT"])?;
        }
        if self.parser.peek_token_ref().token == Token::EOF {
            return Ok(());
        }
        // A query that was cut short would have mistakes that its author did not make.
        job.statements.truncate(statements);
        job.functions.truncate(functions);
        Err(self.expected("the end of the statement").help("statements end with `;`"))
    }

    fn plugin(&mut self) -> Result<PluginDeclaration, Diagnostic> {
        let file = self.quoted("the plugin's file in quotes")?;
        let mut plugin =
            PluginDeclaration { file, sha256: None, options: Vec::new(), grants: Vec::new() };
        loop {
            if plugin.sha256.is_none() && self.take("SHA256") {
                plugin.sha256 = Some(self.quoted("the hash in quotes")?);
            } else if plugin.options.is_empty() && self.at("OPTIONS") {
                plugin.options = self.options()?;
            } else if plugin.grants.is_empty() && self.take("GRANT") {
                plugin.grants = self.list(Self::setting)?;
                distinct("grant", plugin.grants.iter().map(|setting| &setting.key))?;
            } else {
                return Ok(plugin);
            }
        }
    }

    fn declaration(&mut self, kind: Kind) -> Result<Declaration, Diagnostic> {
        let name = self.name()?;
        let mut declaration = Declaration::new(kind, name, Name::new(""));
        if self.at("(") {
            self.columns(&mut declaration)?;
        }
        self.word(&["USING"])?;
        declaration.connector = self.name()?;
        let modes: Vec<_>;
        (modes, declaration.options) = self.options()?.into_iter().partition(|setting| {
            kind == Kind::Sink && setting.key.text.eq_ignore_ascii_case(OutputMode::OPTION)
        });
        if let Some(mode) = modes.first() {
            declaration.mode = Some(mode.parse(&declaration, one_of(OutputMode::NAMES))?);
        }
        Ok(declaration)
    }

    /// Columns, and among them perhaps a source's watermark or a primary key. A sink has only the key.
    fn columns(&mut self, of: &mut Declaration) -> Result<(), Diagnostic> {
        let columns = self.list(|this| {
            let span = this.parser.peek_token_ref().span;
            let misplaced = |rule: &str| Err(Diagnostic::new(rule).at(span));
            if let Some(watermark) = this.watermark()? {
                let is_wrong = of.watermark.replace(watermark).is_some() || of.kind != Kind::Source;
                return if is_wrong {
                    misplaced("only a source or a view has a watermark, and only one")
                } else {
                    Ok(None)
                };
            } else if this.take_both("PRIMARY", "KEY") {
                of.primary_key = this.list(Self::name)?;
                this.take_both("NOT", "ENFORCED");
                return Ok(None);
            } else if of.kind == Kind::Sink {
                let diagnostic = this.expected("`PRIMARY KEY`");
                return Err(diagnostic.help("a sink has the columns of its query"));
            }
            let (name, data_type) = (this.name()?, this.data_type()?);
            if this.take_both("PRIMARY", "KEY") {
                of.primary_key.push(name.clone());
            }
            Ok(Some((name, data_type)))
        })?;
        if of.kind == Kind::Sink {
            return distinct("column", of.primary_key.iter());
        }
        let columns: Vec<_> = columns.into_iter().flatten().collect();
        distinct("column", columns.iter().map(|(name, _)| name))?;
        let is_unknown = |key: &&Name| columns.iter().all(|(name, _)| name.key() != key.key());
        if let Some(key) = of.primary_key.iter().find(is_unknown) {
            return Err(Diagnostic::new(format!("there is no column `{key}`")).at(key.span));
        }
        let fields: Vec<_> =
            columns.into_iter().map(|(name, of)| Field::new(name.text, of, true)).collect();
        of.columns = (!fields.is_empty()).then(|| Arc::new(Schema::new(fields)));
        Ok(())
    }

    fn data_type(&mut self) -> Result<DataType, Diagnostic> {
        let span = self.parser.peek_token_ref().span;
        from_sql(&self.parser.parse_data_type()?).map_err(|diagnostic| diagnostic.at(span))
    }

    fn watermark(&mut self) -> Result<Option<Watermark>, Diagnostic> {
        if !self.take_both("WATERMARK", "FOR") {
            return Ok(None);
        }
        let column = self.name()?;
        self.word(&["AS"])?;
        let (time, delay) = match self.parser.parse_expr()? {
            Expr::BinaryOp { left, op: BinaryOperator::Minus, right } => (*left, Some(*right)),
            time => (time, None),
        };
        if !matches!(time, Expr::Identifier(name) if name.value.to_lowercase() == column.key()) {
            let diagnostic =
                Diagnostic::new("a watermark is its column, less a delay").at(column.span);
            return Err(diagnostic.help(format!(
                "write `WATERMARK FOR {column} AS {column} - INTERVAL 10 MINUTES`"
            )));
        }
        Ok(Some(Watermark { column, delay }))
    }

    fn options(&mut self) -> Result<Vec<Setting>, Diagnostic> {
        let options = if self.take("OPTIONS") { self.list(Self::setting)? } else { Vec::new() };
        distinct("option", options.iter().map(|setting| &setting.key))?;
        Ok(options)
    }

    /// `key = value`. As in Spark the sign may be left out, and the key may be quoted or dotted.
    fn setting(&mut self) -> Result<Setting, Diagnostic> {
        let mut key = self.name()?;
        while self.take(".") {
            let part = self.name()?;
            key = Name { text: format!("{key}.{part}"), span: key.span.union(&part.span) };
        }
        self.take("=");
        let TokenWithSpan { token, span } = self.parser.peek_token();
        let text = match token {
            Token::SingleQuotedString(text) => substitute(&text, span, self.environment)?,
            Token::Number(digits, _) => digits,
            _ if self.at("true") || self.at("false") => token.to_string(),
            _ => return Err(self.expected("a value in quotes, a number, `true` or `false`")),
        };
        self.parser.advance_token();
        Ok(Setting { key, value: Name { text, span } })
    }

    fn query(&mut self, span: Span, target: Target) -> Result<Statement, Diagnostic> {
        Ok(Statement { target, query: *self.parser.parse_query()?, span })
    }

    /// Items in brackets, with commas between them and perhaps one after the last.
    fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        self.word(&["("])?;
        let mut items = vec![item(self)?];
        while self.word(&[",", ")"])? == "," && !self.take(")") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn name(&mut self) -> Result<Name, Diagnostic> {
        let TokenWithSpan { token, span } = self.parser.peek_token();
        let text = match token {
            Token::Word(word) => word.value,
            Token::SingleQuotedString(text) => text,
            _ => return Err(self.expected("a name")),
        };
        self.parser.advance_token();
        Ok(Name { text, span })
    }

    fn word(&mut self, choices: &[&'static str]) -> Result<&'static str, Diagnostic> {
        choices
            .iter()
            .copied()
            .find(|word| self.take(word))
            .ok_or_else(|| self.expected(&format!("`{}`", choices.join("` or `"))))
    }

    fn at(&self, word: &str) -> bool {
        self.parser.peek_token_ref().token.to_string().eq_ignore_ascii_case(word)
    }

    fn take(&mut self, word: &str) -> bool {
        let found = self.at(word);
        if found {
            self.parser.advance_token();
        }
        found
    }

    fn take_both(&mut self, first: &str, second: &str) -> bool {
        let is_next =
            self.parser.peek_nth_token_ref(1).token.to_string().eq_ignore_ascii_case(second);
        is_next && self.take(first) && self.take(second)
    }

    fn quoted(&mut self, what: &str) -> Result<Name, Diagnostic> {
        match self.parser.peek_token_ref().token {
            Token::SingleQuotedString(_) => self.name(),
            _ => Err(self.expected(what)),
        }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        match self.parser.peek_token_ref() {
            TokenWithSpan { token: Token::EOF, .. } => {
                Diagnostic::new(format!("expected {what} after this")).at(self.last)
            }
            found => Diagnostic::new(format!("expected {what}, found `{found}`")).at(found.span),
        }
    }
}

/// Refuses a name that is given twice. `what` is their kind, such as "option".
pub fn distinct<'a>(
    what: &str,
    mut names: impl Iterator<Item = &'a Name>,
) -> Result<(), Diagnostic> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.key())) {
        Some(name) => Err(Diagnostic::new(format!("{what} `{name}` is given twice")).at(name.span)),
        None => Ok(()),
    }
}
