//! The names that log rotation gives to its copies.

use std::path::Path;

use wasmhost_formats::Compression;

const MARKS: [char; 3] = ['.', '-', '_'];
/// How many rotations may have come and gone unseen.
const MAX_MISSED: u32 = 16;

/// The names of the files that one called `copy` may have been made of, the likeliest first.
pub fn originals(copy: &str) -> Vec<String> {
    let (folder, name) = copy.split_at(copy.rfind('/').map_or(0, |slash| slash + 1));
    let decompressed =
        Compression::of(Path::new(name)).and(name.rsplit_once('.')).map(|(name, _)| name);
    let mut names = Vec::from_iter(decompressed.map(String::from));
    // `app.log.1` becomes `app.log.2.gz`.
    if let Some((base, number)) = decompressed.and_then(|name| name.rsplit_once('.'))
        && let Ok(number @ ..1000) = number.parse::<u32>()
    {
        let lower = (0..number).rev().take(MAX_MISSED as usize);
        names.extend(lower.map(|lower| format!("{base}.{lower}")));
    }
    // `app.log` becomes `app.log.1`, `app.log-20240229`, `app.log.old` or `app-2024-02-29.log`.
    let name = decompressed.unwrap_or(name);
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    for (start, end) in [(name, ""), (stem, extension)] {
        let cuts = start.rmatch_indices(MARKS).map(|(at, _)| start.split_at(at));
        let bases = cuts.filter(|(_, tag)| is_tag(&tag[1..]));
        names.extend(bases.map(|(base, _)| format!("{base}{end}")));
    }
    names.into_iter().map(|name| format!("{folder}{name}")).collect()
}

/// Whether it tells one rotation from another, as a number or a time does.
fn is_tag(tag: &str) -> bool {
    let is_time = tag.chars().all(|c| c.is_ascii_digit() || MARKS.contains(&c) || "T:".contains(c));
    is_time && tag.starts_with(|c: char| c.is_ascii_digit()) || ["old", "bak"].contains(&tag)
}

#[cfg(test)]
mod tests {
    use super::originals;

    #[test]
    fn a_copy_is_traced_to_its_log_and_not_to_a_neighbour() {
        let is_copy = |copy: &str, of: &str| originals(copy).iter().any(|name| name == of);
        for copy in ["app.log.1", "app.log.3.gz", "app.log-20240229", "app-2024-02-29.log.zst"] {
            assert!(is_copy(&format!("in/{copy}"), "in/app.log"), "{copy}");
            assert!(!is_copy(&format!("in/{copy}"), "app.log"), "{copy}");
        }
        assert!(is_copy("app.log.2.gz", "app.log.1"));
        for (copy, of) in [("app2.log", "app.log"), ("app-eu.log", "app.log"), ("a-2", "a-1")] {
            assert!(!is_copy(copy, of), "{copy}");
        }
    }
}
