//! The names of topics.

/// Parses the name of a topic.
pub fn topic(name: &str) -> Result<String, String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.starts_with("__") {
        return Err("topics that begin with `__` are Kafka's own".into());
    }
    if (1..=249).contains(&name.len()) && name.chars().all(is_legal) && name != "." && name != ".."
    {
        return Ok(name.into());
    }
    Err("a topic's name has 1 to 249 letters, digits, dots, dashes or underscores".into())
}
