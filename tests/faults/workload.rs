//! `job.sql` with its input, and all that it has written.

use std::fs;
use std::ops::Range;

use serde_json::json;

use crate::harness::Scratch;
use crate::plugins::toolchains::specimen;

const ITEMS: [&str; 5] = ["lamp", "pump", "kettle", "rug", "vase"];
const SALES_IN_A_FILE: usize = 12;

/// The job, with no records yet.
pub fn set_up() -> Scratch {
    let scratch = Scratch::with_job(include_str!("job.sql"));
    scratch.put("specimen.wasm", fs::read(specimen("c")).unwrap());
    scratch.put("in/shops.csv", "shop,city\n0,Oslo\n1,Lima\n");
    let colour =
        |item| format!("{}\n", json!({"op": "r", "after": {"item": item, "colour": "red"}}));
    scratch.put("in/colours/0.json", colour("lamp") + &colour("rug") + "not JSON\n");
    scratch
}

/// Puts these files of each source under `folder`. Each has a repeat and a bad record among its
/// sales.
pub fn add_input(scratch: &Scratch, folder: &str, files: Range<usize>) {
    let time = |seconds: usize| format!("2024-06-01 09:{:02}:{:02}", seconds / 60, seconds % 60);
    for file in files {
        let ids = file * SALES_IN_A_FILE + 1..=(file + 1) * SALES_IN_A_FILE;
        let sale = |id: usize| {
            format!(
                "{id},{},{},{}.{id:02},{}\n",
                id * id / 5 % 3,
                ITEMS[id % 5],
                id % 7,
                time(id * 15)
            )
        };
        let sales: String = ids.clone().chain([*ids.start()]).map(sale).collect();
        scratch.put(format!("{folder}/sales/{file}.csv"), format!("{sales}bad {file}\n"));

        let refund =
            |id: usize| format!("{}\n", json!({"id": id - id % 5, "at": time(id * 15 + 40)}));
        let returns: String = ids.step_by(4).map(refund).collect();
        scratch.put(format!("{folder}/returns/{file}.json"), returns);

        let row =
            |id: usize, units: usize| json!({"id": id, "item": ITEMS[id % 2], "units": units});
        let created = json!({"op": "c", "after": row(file + 1, 10)});
        let updated = json!({"op": "u", "before": row(file, 10), "after": row(file, file)});
        let changes =
            if file == 0 { format!("{created}\n") } else { format!("{created}\n{updated}\n") };
        scratch.put(format!("{folder}/stock/{file}.json"), changes);
    }
}

/// Each row after its folder, and each rejected record. Which file a line is in is of no account.
pub fn written(scratch: &Scratch) -> Vec<String> {
    let mut lines = Vec::new();
    for file in [scratch.visible("out"), scratch.visible("ckpt/rejected")].concat() {
        let folder = file.parent().unwrap().strip_prefix(scratch.path("")).unwrap().display();
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        lines.extend(text.split_inclusive('\n').map(|line| format!("{folder} {line}")));
    }
    lines.sort();
    lines
}
