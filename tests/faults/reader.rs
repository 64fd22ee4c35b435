//! What a reader finds among a job's outputs. It shares no code with the job.

use std::collections::BTreeSet;
use std::io::read_to_string;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::harness::{Scratch, files, lines};

const LOG: &str = "_delta_log/";

/// Each row after its folder, and each rejected record. Which file a line is in is of no account.
pub fn written(scratch: &Scratch) -> Vec<String> {
    let all = ["out", "ckpt/rejected"].map(|it| files(&scratch.path(it), |_| true)).concat();
    let names =
        all.iter().map(|it| it.strip_prefix(scratch.path("")).unwrap().display().to_string());
    rows(names.collect(), |name| std::fs::read(scratch.path(name)).unwrap())
}

/// The same for the files with these `names`, which ascend.
pub fn rows(names: Vec<String>, read: impl Fn(&str) -> Vec<u8>) -> Vec<String> {
    let (mut tables, mut live) = (BTreeSet::new(), BTreeSet::new());
    for name in names.iter().filter(|name| name.ends_with(".json")) {
        let Some((table, _)) = name.split_once(LOG) else { continue };
        tables.insert(table);
        for action in lines(&String::from_utf8(read(name)).unwrap()) {
            let path = |kind: &str| Some(format!("{table}{}", action[kind]["path"].as_str()?));
            path("remove").inspect(|path| assert!(live.remove(path), "{name} removes {path}"));
            live.extend(path("add"));
        }
    }
    let is_plain = |name: &&String| {
        let is_hidden = name.split('/').any(|part| part.starts_with(['.', '_']));
        !is_hidden && tables.iter().all(|table| !name.starts_with(table))
    };
    let mut rows = Vec::new();
    for name in names.iter().filter(is_plain).chain(&live) {
        let (folder, _) = name.rsplit_once('/').unwrap();
        rows.extend(
            text(name, read(name)).split_inclusive('\n').map(|it| format!("{folder} {it}")),
        );
    }
    rows.sort();
    rows
}

fn text(name: &str, bytes: Vec<u8>) -> String {
    match name.rsplit('.').next() {
        Some("parquet") => {
            let file = SerializedFileReader::new(Bytes::from(bytes)).unwrap();
            file.get_row_iter(None).unwrap().map(|row| format!("{}\n", row.unwrap())).collect()
        }
        Some("gz") => read_to_string(MultiGzDecoder::new(&bytes[..])).unwrap(),
        _ => String::from_utf8_lossy(&bytes).into(),
    }
}
