//! The rest of a statement that begins with `CREATE FUNCTION`.

use arrow::datatypes::DataType;
use sqlparser::ast::Expr;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::Name;
use wasmhost_functions::syntax::dialect::Spark;
use wasmhost_functions::syntax::keywords::opens_query;

use super::{StatementParser, distinct};
use crate::job::{FunctionBody, FunctionDeclaration};

impl StatementParser<'_> {
    pub(super) fn function(&mut self) -> Result<FunctionDeclaration, Diagnostic> {
        if self.take_both("IF", "NOT") {
            self.word(&["EXISTS"])?;
        }
        let name = self.function_name()?;
        let parameters =
            if self.take_both("(", ")") { Vec::new() } else { self.list(Self::parameter)? };
        distinct("parameter", parameters.iter().map(|(name, _)| name))?;
        let returns = self.take("RETURNS").then(|| self.result_type()).transpose()?;
        let body = match self.language()? {
            "SQL" => self.sql_body()?,
            _ if returns.is_none() => {
                let diagnostic = Diagnostic::new("a function in Python needs `RETURNS` and a type");
                return Err(diagnostic.at(name.span));
            }
            _ => self.python_body()?,
        };
        Ok(FunctionDeclaration { name, parameters, returns, body })
    }

    /// Refuses the likes of `not` and `extract`, whose calls would not reach the function.
    fn function_name(&mut self) -> Result<Name, Diagnostic> {
        let call = vec![
            self.parser.peek_token().token,
            Token::LParen,
            Token::make_word("x", None),
            Token::RParen,
        ];
        let name = self.name()?;
        if self.at(".") {
            return Err(Diagnostic::unsupported("a dotted name for a function").at(name.span));
        }
        match Parser::new(&Spark).with_tokens(call).parse_expr() {
            Ok(Expr::Function(_)) => Ok(name),
            _ => {
                let diagnostic =
                    Diagnostic::new(format!("`{name}` has a meaning of its own in SQL"));
                Err(diagnostic.at(name.span).help("give the function another name"))
            }
        }
    }

    fn parameter(&mut self) -> Result<(Name, DataType), Diagnostic> {
        let name = self.name()?;
        if self.at(",") || self.at(")") {
            return Err(self.expected(&format!("the type of `{name}`")));
        }
        let data_type = self.data_type()?;
        self.refuse("DEFAULT", "a parameter's DEFAULT")?;
        self.comment()?;
        Ok((name, data_type))
    }

    fn result_type(&mut self) -> Result<DataType, Diagnostic> {
        self.refuse("TABLE", "a function that returns a table")
            .map_err(|diagnostic| diagnostic.help("return an ARRAY, and `explode` it"))?;
        self.data_type()
    }

    /// Reads the clauses ahead of the body. All but `LANGUAGE` only describe the function.
    fn language(&mut self) -> Result<&'static str, Diagnostic> {
        let mut language = "SQL";
        loop {
            if self.take("LANGUAGE") {
                language = self.word(&["SQL", "PYTHON"])?;
            } else if !(self.take("DETERMINISTIC")
                || self.take_both("NOT", "DETERMINISTIC")
                || self.take_both("CONTAINS", "SQL")
                || self.comment()?)
            {
                return Ok(language);
            }
        }
    }

    fn comment(&mut self) -> Result<bool, Diagnostic> {
        let text = self.take("COMMENT").then(|| self.quoted("the comment in quotes"));
        Ok(text.transpose()?.is_some())
    }

    fn sql_body(&mut self) -> Result<FunctionBody, Diagnostic> {
        self.word(&["RETURN"]).map_err(|diagnostic| {
            diagnostic.help("write `RETURN expression`, or `LANGUAGE PYTHON AS $$ body $$`")
        })?;
        let [first, second] = self.parser.peek_tokens_ref();
        if opens_query(&first.token) && second.token != Token::EOF {
            let diagnostic =
                Diagnostic::unsupported("a query as the body of a function").at(first.span);
            return Err(diagnostic.help("return an expression of the parameters"));
        }
        Ok(FunctionBody::Sql(self.parser.parse_expr()?.into()))
    }

    fn python_body(&mut self) -> Result<FunctionBody, Diagnostic> {
        self.word(&["AS"])?;
        let TokenWithSpan { token: Token::DollarQuotedString(code), span } =
            self.parser.peek_token()
        else {
            return Err(self.expected("the body between `$$` and `$$`"));
        };
        self.parser.advance_token();
        Ok(FunctionBody::Python { code: code.value, line: span.start.line })
    }

    /// Refuses `feature` if `word` comes next.
    fn refuse(&self, word: &str, feature: &str) -> Result<(), Diagnostic> {
        let span = self.parser.peek_token_ref().span;
        if self.at(word) { Err(Diagnostic::unsupported(feature).at(span)) } else { Ok(()) }
    }
}
