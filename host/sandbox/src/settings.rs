//! What a job tells a plugin, all of which counts as secret.

use std::cmp::Reverse;

/// A shorter value, such as `1` or `no`, turns up everywhere, and hiding it would give it away.
const SHORTEST_SECRET_BYTES: usize = 4;

/// Names and values for a guest's `config` import. They cannot be printed by accident.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// With their names in lower case.
    values: Vec<(String, String)>,
    /// The longest first, since one may hold another.
    secrets: Vec<String>,
}

impl FromIterator<(String, String)> for Settings {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let values: Vec<_> =
            pairs.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
        let lines = values.iter().flat_map(|(_, value)| value.lines());
        // A message that quotes a line may escape some of it, and then has only what is between.
        let is_escaped = |it: char| !matches!(it, ' '..='~') || "\\\"'".contains(it);
        let parts = lines.flat_map(|line| line.split(is_escaped).chain([line])).map(str::trim);
        let mut secrets: Vec<_> =
            parts.filter(|part| part.len() >= SHORTEST_SECRET_BYTES).map(String::from).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self { values, secrets }
    }
}

impl Settings {
    /// Whether the job gave none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The names and values themselves, to hand to a sandbox in another process.
    pub fn reveal(&self) -> &[(String, String)] {
        &self.values
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let name = name.to_lowercase();
        self.values.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value.as_str())
    }

    /// A guest's words without the secrets, which an error message quotes all too easily.
    pub(crate) fn conceal(&self, words: String) -> String {
        self.secrets.iter().fold(words, |words, secret| words.replace(secret, "***"))
    }
}
