//! Names, as they go into statements.

use std::fmt;

use postgres_protocol::escape::escape_identifier;

/// PostgreSQL cuts a longer name short without a word.
const MAX_BYTES: usize = 63;

pub fn quoted(name: &str) -> String {
    escape_identifier(name)
}

pub fn check(name: &str) -> Result<(), String> {
    match (1..=MAX_BYTES).contains(&name.len()) && !name.contains('\0') {
        true => Ok(()),
        false => Err(format!("a name in PostgreSQL has 1 to {MAX_BYTES} bytes, and no NUL")),
    }
}

/// It is shown as a statement has it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// `name` or `schema.name`. As in SQL, a plain word is taken in lower case unless it has double quotes.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut is_quoted = false;
        let parts = text.split(|it| {
            is_quoted ^= it == '"';
            it == '.' && !is_quoted
        });
        let mut parts = Vec::from_iter(parts.map(|part| {
            match part.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
                Some(inner) => inner.replace("\"\"", "\""),
                None if part.chars().all(|it| it.is_alphanumeric() || it == '_') => {
                    part.to_ascii_lowercase()
                }
                None => part.into(),
            }
        }));
        parts.iter().try_for_each(|part| check(part))?;
        match (parts.pop(), parts.pop(), parts.pop()) {
            (Some(name), schema, None) => Ok(Self { schema, name }),
            _ => Err("expected 'name' or 'schema.name'".into()),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{}.", quoted(schema)))?;
        f.write_str(&quoted(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_one_name_or_two() {
        for (text, statement) in [
            ("Orders", r#""orders""#),
            (r#"Shop."Big ""A.B"" Orders""#, r#""shop"."Big ""A.B"" Orders""#),
            ("t; DROP TABLE u", r#""t; DROP TABLE u""#),
            (r#"t"; --"#, r#""t""; --""#),
        ] {
            assert_eq!(TableName::parse(text).unwrap().to_string(), statement);
        }
        assert!(
            ["", "a.", "a.b.c", &"é".repeat(32)].iter().all(|it| TableName::parse(it).is_err())
        );
    }
}
