//! Keeps secrets out of messages.
//!
//! An option's value counts as secret unless its name is known to be harmless, since the name may
//! be misspelt.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Match, Regex};

/// What is shown in place of a secret.
pub const MASK: &str = "***";

/// A shorter value turns up everywhere, and masking it would give it away.
const MIN_SECRET_BYTES: usize = 4;

/// The options whose values may be shown.
const PUBLIC_OPTIONS: &str = "address assign cleanSource comment compression concurrency \
    dateFormat decimalEncoding delimiter delivery encoding enforceSchema escape escapeFormulas \
    failOnDataLoss files format header hosts idleTimeout ignoreNullFields includeHeaders lineSep \
    locale maxCompressionRatio maxFilesPerTrigger maxNestingDepth maxOffsetsPerTrigger \
    maxRecordBytes multiLine nullPadding nullValue numRows onReplace outputMode partitionBy path \
    pathGlobFilter prefix quote replaceNullWithDefault replicaIdentity sep skipRows \
    ignoreDeletes mergeSchema readChangeFeed rollInterval rollSize skipChangeCommits \
    startingVersion txnAppId sourceArchiveDir startingOffsets startingOffsetsByTimestamp startingTimestamp subscribe \
    subscribePattern timestampFormat timestampNTZFormat timestampUnit timeZone topic trialCalls \
    truncate wholetext keyFormat keyMessageName keySchemaFile keySubject messageName recordName \
    refreshInterval schemaFile schemaRegistryCaFile subject table useLatestVersion \
    endingOffsets endingOffsetsByTimestamp endingTimestamp rescuedDataColumn";
/// The same for `kafka.*`, by their last words.
const PUBLIC_PROPERTIES: &str = "acks algorithm bytes codec commit crcs debug id idempotence \
    kbytes level location mechanism mechanisms messages ms partitioner protocol rack reset retries \
    servers size strategy type verification";

/// The ends of the names that secrets go by.
pub const SECRET_NAMES: &str =
    "password|passwd|passphrase|pwd|secret|token|credentials?|jaas.config";

/// Whether the value of a connector's option may be shown.
pub fn is_public(option: &str) -> bool {
    let (list, word) = match option.split_once('.') {
        Some((first, rest)) if first.eq_ignore_ascii_case("kafka") => {
            (PUBLIC_PROPERTIES, rest.rsplit('.').next().unwrap_or(rest))
        }
        parts => (PUBLIC_OPTIONS, parts.map_or(option, |(first, _)| first)),
    };
    list.split(' ').any(|public| public.eq_ignore_ascii_case(word))
}

/// `text` without the logins of its URLs and addresses, and without the likes of `?token=…`.
pub fn mask_credentials(text: &str) -> Cow<'_, str> {
    match credentials(text).as_slice() {
        [] => text.into(),
        found => masked(text, found).into(),
    }
}

/// Where `text` has such credentials. None holds a double quote or a backslash, so a line of JSON
/// is still JSON once they are masked.
pub fn credentials(text: &str) -> Vec<Range<usize>> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let in_url = r#"://(?:[^\s"'\\/:@]*:([^\s"\\]+)|([^\s"'\\/]+))@"#;
        // What follows the `@` is a host, and not a version as in `wasi:io/poll@0.2.0`.
        let in_address = r#"[a-z0-9]:([^\s"'\\/][^\s"\\]*)@(?:[a-z\[]|(?:[0-9]+\.){3})"#;
        let named =
            format!(r#"(?:{SECRET_NAMES}|[?&][a-z_-]*(?:key|sig|signature))=([^\s"'\\&]+)"#);
        Regex::new(&format!("(?i){in_url}|{in_address}|{named}")).ok()
    });
    if !text.contains(['@', '=']) {
        return Vec::new();
    }
    let found = PATTERN.iter().flat_map(|pattern| pattern.captures_iter(text));
    // In Azure's URLs, a name with no password is that of a container.
    let is_container =
        |name: Match| ["abfs://", "abfss://"].iter().any(|it| text[..name.start()].ends_with(it));
    let logins = found.filter(|groups| !groups.get(2).is_some_and(is_container));
    logins.filter_map(|groups| Some(groups.iter().flatten().nth(1)?.range())).collect()
}

/// `text` with a mask for each of the ascending `secrets`.
pub fn masked(text: &str, secrets: &[Range<usize>]) -> String {
    let (mut shown, mut done) = (String::new(), 0);
    for secret in secrets {
        shown.extend([&text[done..secret.start], MASK]);
        done = secret.end;
    }
    shown + &text[done..]
}

/// `message` with `instead` wherever it quotes `value`, which is not within a longer word.
pub fn without_value(message: &str, value: &str, instead: &str) -> String {
    if value.len() < MIN_SECRET_BYTES {
        return message.into();
    }
    let (mut shown, mut done) = (String::new(), 0);
    for (at, _) in message.match_indices(value) {
        let (before, after) = (&message[..at], &message[at + value.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            shown.extend([&message[done..at], instead]);
            done = at + value.len();
        }
    }
    shown + &message[done..]
}
