//! Java's way to give a user and a password, which is the one that Spark's users have at hand.

use std::collections::HashMap;

use regex::{Captures, Regex};

/// A comment, or an option whose value is in either kind of quotes or in none.
const OPTION: &str = r#"(?x) (?s: /\* .*? \*/ ) | // .* | ([\w.$-]+) \s* = \s*
    (?: " ((?: [^"\\] | \\. )*) " | ' ((?: [^'\\] | \\. )*) ' | ([^\s;"']+) )"#;

const ESCAPE: &str = r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))";

/// The `username` and the `password` of `sasl.jaas.config`, as librdkafka's properties.
pub fn login(jaas: &str) -> Option<Vec<(String, String)>> {
    let (option, escape) = (Regex::new(OPTION).ok()?, Regex::new(ESCAPE).ok()?);
    let options = option.captures_iter(jaas).filter_map(|found| {
        let value = found.iter().skip(2).flatten().next()?;
        Some((found.get(1)?.as_str(), value.as_str()))
    });
    let options: HashMap<_, _> = options.collect();
    let property = |name| {
        Some((format!("sasl.{name}"), escape.replace_all(options.get(name)?, unescape).into()))
    };
    ["username", "password"].into_iter().map(property).collect()
}

/// By the rules of Java's `StreamTokenizer`, which Kafka reads the option with.
fn unescape(escape: &Captures) -> String {
    if let Some(code) = escape.get(1).and_then(|octal| u8::from_str_radix(octal.as_str(), 8).ok()) {
        return char::from(code).into();
    }
    let meant = match escape.get(2).map_or("", |letter| letter.as_str()) {
        "a" => "\x07",
        "b" => "\x08",
        "f" => "\x0c",
        "n" => "\n",
        "r" => "\r",
        "t" => "\t",
        "v" => "\x0b",
        itself => itself,
    };
    meant.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_read_as_java_reads_it() {
        for (options, password) in [
            (r#"username="ada" password="a\"b\\c";"#, r#"a"b\c"#),
            (r#"password='it\'s "x"' username='ada';"#, r#"it's "x""#),
            (r#"username="ada" password="\t\101\0609\q\\n";"#, "\tA09q\\n"),
            (r#"password="username='eve' // ;" username=ada;"#, "username='eve' // ;"),
            ("username = ada\n// password=\"old\"\npassword=new /* password=older */;", "new"),
        ] {
            let found = login(&format!("a.b.PlainLoginModule required {options}")).unwrap();
            assert_eq!([&found[0].1, &found[1].1], ["ada", password], "{options}");
        }
        assert_eq!(login(r#"Module required username="ada" password="open\";"#), None);
    }
}
