//! The jobs of the campaigns, with their input.

use std::fs;
use std::ops::Range;

use serde_json::json;

use crate::changes::tallies::{Kept, tallies};
use crate::harness::Scratch;
use crate::plugins::toolchains::specimen;

pub const LAKE: &str = include_str!("lake.sql");
pub const REBUILD: &[&str] =
    &["rebuild", "--sink", "rolled", "--sink", "appended", "--sink", "sizes"];
const RUN: &[&str] = &["run", "--once"];

/// A job, and what is done with it.
pub struct Story {
    pub set_up: fn() -> Scratch,
    pub steps: &'static [Step],
}

/// A change to a job or its input, and the command that follows.
pub struct Step {
    pub name: &'static str,
    pub prepare: fn(&Scratch),
    pub command: &'static [&'static str],
}

pub const OF_STATE: Story = Story {
    set_up,
    steps: &[Step { name: "state", prepare: |job| add_input(job, "in", 0..3), command: RUN }],
};

pub const OF_A_LAKE: Story = Story {
    set_up: lake_on_files,
    steps: &[
        Step { name: "lake", prepare: |job| (0..3).for_each(|_| _ = job.feed(10)), command: RUN },
        Step {
            name: "swap",
            prepare: |job| {
                job.put("tallies.wasm", tallies(Kept::Record, Some(Kept::Number)));
                (0..2).for_each(|_| _ = job.feed(5));
            },
            command: RUN,
        },
        Step {
            name: "rebuild",
            prepare: |job| {
                job.put("job.sql", job.read("job.sql").replace("AS rebuilt", "+ 1000 AS rebuilt"))
            },
            command: REBUILD,
        },
        Step { name: "sequel", prepare: |job| _ = job.feed(10), command: RUN },
    ],
};

const ITEMS: [&str; 5] = ["lamp", "pump", "kettle", "rug", "vase"];
const SALES_IN_A_FILE: usize = 12;

/// `job.sql`, with no records yet.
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

/// `lake.sql`, on the numbers in the folder `in`.
pub fn lake_on_files() -> Scratch {
    let source = "CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false, maxFilesPerTrigger = 1);";
    let scratch = Scratch::with_job(&format!("{source}\n{LAKE}"));
    scratch.put("tallies.wasm", tallies(Kept::Number, None));
    scratch
}
