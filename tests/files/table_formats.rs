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
        ("t/_spark_metadata/0", "t", "_spark_metadata"),
    ] {
        let scratch = copying(&format!("USING text OPTIONS (path = 'in/{path}')"));
        scratch.put("in/t/data/day=1/a.txt", "a\n");
        scratch.put(format!("in/{log}"), "{}\n");
        scratch.once().exits(UNUSABLE).says(name);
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
