//! Folders named `key=value`, escaped as Hive and Spark do it.

use std::fmt::Write;
use std::path::Path;

use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The folder for a value. It is one name, whatever the value holds. An empty value is NULL.
pub fn folder(key: &str, value: &str) -> String {
    format!("{}={}", escape(key), escape(if value.is_empty() { NULL } else { value }))
}

/// The keys and values in the folders of a file's relative path, the outermost first.
pub fn values(file: &Path) -> Vec<(String, Option<String>)> {
    let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.parent().into_iter().flatten().map(|name| name.to_string_lossy());
    let pairs = folders.filter_map(|name| {
        let (key, value) = name.split_once('=')?;
        Some((unescape(key), (value != NULL && !value.is_empty()).then(|| unescape(value))))
    });
    pairs.collect()
}

fn escape(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
            let _ = write!(escaped, "%{:02X}", c as u8);
        } else {
            escaped.push(c);
        }
        escaped
    })
}
