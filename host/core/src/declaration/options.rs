//! The `OPTIONS` of a declaration.

use super::secrets::{MASK, is_public, without_value};
use super::{Declaration, Kind, Name, OutputMode, Span};
use crate::{Diagnostic, Diagnostics};

/// One option. Its value may be a secret, so diagnostics point at it and do not repeat it.
#[derive(Clone)]
pub struct Setting {
    /// The option's name.
    pub key: Name,
    /// Its value, with environment variables filled in.
    pub value: Name,
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = …", self.key)
    }
}

/// Reads a declaration's options. Any that nobody has asked for by the end is refused.
#[derive(Debug)]
pub struct OptionReader<'a> {
    declaration: &'a Declaration,
    known: Vec<&'a str>,
    diagnostics: &'a mut Diagnostics,
}

impl<'a> OptionReader<'a> {
    /// Lets `read` ask for the options of `declaration`, and notes what is wrong in `diagnostics`.
    /// It must ask for all that it knows, even once it has found one to be wrong.
    pub fn read<T>(
        declaration: &'a Declaration,
        diagnostics: &'a mut Diagnostics,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let known = (declaration.kind == Kind::Sink).then_some(OutputMode::OPTION);
        let mut reader = Self { declaration, known: known.into_iter().collect(), diagnostics };
        let result = read(&mut reader);
        reader.note_unknown();
        result
    }

    /// The value of an option, unless it is absent or `parse` says what is wrong with it.
    pub fn get<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.known.push(name);
        let setting = self.declaration.option(name)?;
        self.diagnostics.check(setting.parse(self.declaration, parse))
    }

    /// As [`get`](Self::get), but its absence is refused too.
    pub fn require<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        if self.declaration.option(name).is_none() {
            self.refuse(Diagnostic::new(format!("{} needs the option `{name}`", self.declaration)));
        }
        self.get(name, parse)
    }

    /// How many of these options are given, well or badly.
    pub fn count_of(&self, names: &[&str]) -> usize {
        names.iter().filter(|name| self.declaration.option(name).is_some()).count()
    }

    /// The values of all options whose names begin with `prefix`. `parse` is given the rest of the
    /// name too.
    pub fn all_under<T>(
        &mut self,
        prefix: &str,
        parse: impl Fn(&str, &str) -> Result<T, String>,
    ) -> Vec<T> {
        let mut values = Vec::new();
        for setting in &self.declaration.options {
            if let Some(name) = setting.key.key().strip_prefix(prefix) {
                self.known.push(&setting.key.text);
                values.extend(
                    self.diagnostics
                        .check(setting.parse(self.declaration, |value| parse(name, value))),
                );
            }
        }
        values
    }

    /// Notes what is wrong with the declaration as a whole.
    pub fn refuse(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic.at(self.declaration.name.span));
    }

    /// Gives the value, or [refuses](Self::refuse) the declaration.
    pub fn check<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.refuse(diagnostic)).ok()
    }

    /// As [`refuse`](Self::refuse), when the options are not worth judging.
    pub fn abandon(&mut self, diagnostic: Diagnostic) {
        self.refuse(diagnostic);
        self.known.extend(self.declaration.options.iter().map(|it| it.key.text.as_str()));
    }

    fn note_unknown(mut self) {
        self.known.sort_unstable();
        self.known.dedup();
        for Setting { key, .. } in &self.declaration.options {
            if !self.known.iter().any(|name| name.eq_ignore_ascii_case(&key.text)) {
                let diagnostic =
                    Diagnostic::new(format!("{} has no option `{key}`", self.declaration));
                self.diagnostics
                    .push(diagnostic.at(key.span).suggest(&key.text, self.known.clone()));
            }
        }
    }
}

impl Setting {
    /// An option that comes from elsewhere than the job's text.
    pub fn new(key: &str, value: &str) -> Self {
        Self { key: Name::new(key), value: Name::new(value) }
    }

    /// Its value as `parse` reads it. A refusal names `owner`, and repeats no secret.
    pub fn parse<T>(
        &self,
        owner: &Declaration,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, Diagnostic> {
        parse(&self.value.text).map_err(|mut problem| {
            if !is_public(&self.key.text) {
                problem = without_value(&problem, &self.value.text, MASK);
            }
            Diagnostic::new(format!("option `{}` of {owner}: {problem}", self.key))
                .at(self.value.span)
        })
    }
}

/// Parses `true` or `false`.
pub fn flag(text: &str) -> Result<bool, String> {
    one_of(&[("true", true), ("false", false)])(text)
}

/// Parses a whole number above zero.
pub fn count(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|count| *count > 0).ok_or("expected a whole number above 0".into())
}

/// Parses one of a few words, in any letter case.
pub fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
        Some((_, choice)) => Ok(*choice),
        None => {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
            Err(format!("expected `{}`", words.join("` or `")))
        }
    }
}

/// Fills in `${NAME}` and `${NAME:-default}`, as a shell does.
pub fn substitute(
    value: &str,
    span: Span,
    environment: &dyn Fn(&str) -> Option<String>,
) -> Result<String, Diagnostic> {
    let (mut filled, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once("${") {
        let (reference, after) =
            after.split_once('}').ok_or_else(|| Diagnostic::new("`${` has no `}`").at(span))?;
        filled += before;
        filled += &match reference.split_once(":-") {
            Some((name, default)) => {
                environment(name).filter(|value| !value.is_empty()).unwrap_or(default.into())
            }
            None => environment(reference).ok_or_else(|| {
                // What is no name may well be part of a password.
                if !reference.chars().all(|c| c.is_alphanumeric() || c == '_') {
                    return Diagnostic::new("`${…}` must hold the name of a variable").at(span);
                }
                Diagnostic::new(format!("the environment variable `{reference}` is not set"))
                    .at(span)
                    .help(format!("set it, or give a default: `${{{reference}:-default}}`"))
            })?,
        };
        rest = after;
    }
    Ok(filled + rest)
}
