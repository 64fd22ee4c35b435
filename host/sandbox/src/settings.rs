//! What a job tells a plugin, all of which counts as secret.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::error::shorten;
use crate::locks::lock;

/// A shorter value, such as `1` or `no`, turns up everywhere, and hiding it would give it away.
const MIN_SECRET_BYTES: usize = 4;

/// A guest chooses the names that it asks for, and may take them from records.
const MAX_MISSED_NAMES: usize = 8;
const MAX_NAME_BYTES: usize = 60;

/// Names and values for a guest's environment and its `config` import. They cannot be printed by
/// accident.
#[derive(Clone, Default)]
pub struct Settings {
    values: Vec<(String, String)>,
    /// The longest first, since one may hold another.
    secrets: Vec<String>,
    /// Shared by all clones, and so by all instances and versions of a plugin.
    usage: Arc<Mutex<Usage>>,
}

/// What guests have asked for. Only they know which names they read.
#[derive(Default)]
struct Usage {
    /// The names that were given, and neither asked for nor warned of.
    unread: BTreeSet<String>,
    /// The names that were asked for, and not given.
    missed: BTreeSet<String>,
    was_called: bool,
    has_asked: bool,
    /// A guest takes its whole environment at once, which does not show what it looks at.
    has_environment: bool,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl FromIterator<(String, String)> for Settings {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let values = Vec::from_iter(pairs);
        let lines = values.iter().flat_map(|(_, value)| value.lines());
        // A message that quotes a line may escape some of it, and then has only what is between.
        let is_escaped = |it: char| !matches!(it, ' '..='~') || "\\\"'".contains(it);
        let parts = lines.flat_map(|line| line.split(is_escaped).chain([line])).map(str::trim);
        let parts = parts.filter(|part| part.len() >= MIN_SECRET_BYTES);
        // An HTTP client's error may quote a URL, with a key in its query.
        let in_query = |part: &str| url::form_urlencoded::byte_serialize(part.as_bytes()).collect();
        let mut secrets = Vec::from_iter(parts.flat_map(|part| [part.to_owned(), in_query(part)]));
        secrets.dedup();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let unread = values.iter().map(|(name, _)| name.to_lowercase()).collect();
        Self { values, secrets, usage: Arc::new(Mutex::new(Usage { unread, ..Usage::default() })) }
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

    /// Warns of those that `plugin` has not asked for, if it has been called. For a run's end.
    pub fn warn_of_unread(&self, plugin: &str) {
        let mut usage = self.usage();
        if usage.was_called && (usage.has_asked || !usage.has_environment) {
            usage.warn(plugin);
        }
    }

    /// Notes that a guest has run. If it missed one name and left another unread, that is most
    /// likely a misspelling, and the warning does not wait for an end that may never come.
    pub(crate) fn note_call(&self, plugin: &str) {
        let mut usage = self.usage();
        usage.was_called = true;
        if !usage.missed.is_empty() {
            usage.warn(plugin);
        }
    }

    /// Notes that a guest imports its environment.
    pub(crate) fn note_environment(&self) {
        self.usage().has_environment = true;
    }

    pub(crate) fn get(&self, asked: &str) -> Option<&str> {
        let name = asked.to_lowercase();
        let found = self.values.iter().rfind(|(known, _)| known.to_lowercase() == name);
        let mut usage = self.usage();
        usage.has_asked = true;
        usage.unread.remove(&name);
        if found.is_none() && !usage.unread.is_empty() && usage.missed.len() < MAX_MISSED_NAMES {
            usage.missed.insert(shorten(&self.conceal(asked.into()), MAX_NAME_BYTES));
        }
        found.map(|(_, value)| value.as_str())
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        lock(&self.usage)
    }

    /// A guest's words without the secrets, which an error message quotes all too easily.
    pub(crate) fn conceal(&self, words: String) -> String {
        self.secrets.iter().fold(words, |words, secret| words.replace(secret, "***"))
    }
}

impl Usage {
    fn warn(&mut self, plugin: &str) {
        for name in std::mem::take(&mut self.unread) {
            let missed = Vec::from_iter(self.missed.iter().map(|it| it.escape_debug().to_string()));
            let instead = match missed.join("`, `").as_str() {
                "" => String::new(),
                names => format!("; it found no `{names}`"),
            };
            tracing::warn!(plugin, "{plugin} has not asked for its setting `{name}`{instead}");
        }
    }
}
