//! Java's way to give a login, which is the one that Spark's users have at hand.

use std::collections::BTreeMap;

use regex::{Captures, Regex};

/// A comment, or an option whose value is in either kind of quotes or in none.
const OPTION: &str = r#"(?x) (?s: /\* .*? \*/ ) | // .* | ([\w.$-]+) \s* = \s*
    (?: " ((?: [^"\\] | \\. )*) " | ' ((?: [^'\\] | \\. )*) ' | ([^\s;"']+) )"#;

const ESCAPE: &str = r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))";

/// The user and the password in `sasl.jaas.config`, or its client credentials, as librdkafka's properties.
pub fn login(jaas: &str) -> Option<Vec<(String, String)>> {
    let (option, escape) = (Regex::new(OPTION).ok()?, Regex::new(ESCAPE).ok()?);
    let options = option.captures_iter(jaas).filter_map(|found| {
        let value = found.iter().skip(2).flatten().next()?;
        Some((found.get(1)?.as_str(), value.as_str()))
    });
    let options: BTreeMap<_, _> =
        options.map(|(name, value)| (name, escape.replace_all(value, unescape))).collect();
    let property =
        |(java, ours): (&str, &str)| Some((format!("sasl.{ours}"), options.get(java)?.to_string()));
    if !options.contains_key("clientId") {
        return [("username", "username"), ("password", "password")]
            .into_iter()
            .map(property)
            .collect();
    }
    let credentials =
        [("clientId", "oauthbearer.client.id"), ("clientSecret", "oauthbearer.client.secret")];
    let mut properties: Vec<_> = credentials.into_iter().map(property).collect::<Option<_>>()?;
    properties.extend(property(("scope", "oauthbearer.scope")));
    let extensions = options
        .iter()
        .filter_map(|(name, it)| Some(format!("{}={it}", name.strip_prefix("extension_")?)));
    let extensions = Some(Vec::from_iter(extensions).join(",")).filter(|it| !it.is_empty());
    properties.extend(extensions.map(|all| ("sasl.oauthbearer.extensions".into(), all)));
    Some(properties)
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
