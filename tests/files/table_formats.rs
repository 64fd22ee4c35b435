//! Folders whose own log says which of their files count.

use super::copying;
use crate::harness::{DONE, UNUSABLE};

#[test]
fn a_folder_whose_log_says_which_files_count_is_refused() {
    for (log, path, name) in [
        ("t/_delta_log/0.json", "t", "Delta"),
        ("t/_delta_log/0.json", "t/data/day=1", "Delta"),
        ("t/_delta_log/0.json", "", "Delta"),
        ("t/.hoodie/hoodie.properties", "t", "Hudi"),
        ("t/metadata/v1.metadata.json", "t/data", "Iceberg"),
    ] {
        let scratch = copying(&format!("USING text OPTIONS (path = 'in/{path}')"));
        scratch.put("in/t/data/day=1/a.txt", "a\n");
        scratch.put(format!("in/{log}"), "{}\n");
        scratch.once().exits(UNUSABLE).says(name);
    }
}

#[test]
fn of_the_output_of_sparks_streaming_only_committed_files_are_read() {
    let entry =
        |name| format!("v1\n{{\"path\":\"file:///t/k=x%20y/part-{name}\",\"action\":\"add\"}}");
    for path in ["in", "in/t", "in/t/k=x y"] {
        let scratch = copying(&format!("USING text OPTIONS (path = '{path}')"));
        for name in ["a", "failed", "b"] {
            scratch.put(format!("in/t/k=x y/part-{name}"), format!("{name}\n"));
        }
        scratch.put("in/t/_spark_metadata/9.compact", entry("a"));
        scratch.once().exits(DONE);
        scratch.put("in/t/_spark_metadata/10", entry("b"));
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "value"), ["a", "b"]);
    }
}

#[test]
fn files_beside_a_table_and_one_that_is_named_within_it_are_read() {
    for options in ["path = 'in', pathGlobFilter = '*.txt'", "path = 'in/t/b.log'"] {
        let scratch = copying(&format!("USING text OPTIONS ({options})"));
        for file in ["metadata/a.txt", "t/b.log", "t/_delta_log/0.json"] {
            scratch.put(format!("in/{file}"), "a\n");
        }
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "value"), ["a"]);
    }
}
