//! What a guest can and cannot read of the folder that `GRANT (files = …)` gives it.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use serde_json::json;

use super::toolchains::{in_each_language, specimen};
use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish};

const GRANT: &str = "GRANT (files = 'data')";

fn job(plugin: &str, grant: &str) -> String {
    format!(
        "CREATE PLUGIN '{plugin}' {grant};
         CREATE SOURCE orders USING text OPTIONS (path = 'in');
         CREATE SINK obeyed USING json OPTIONS (path = 'out');
         INSERT INTO obeyed SELECT obey(value) AS v FROM orders"
    )
}

fn reasons(scratch: &Scratch) -> Vec<String> {
    let reasons = scratch.column("ckpt/rejected", "reason").into_iter();
    reasons.map(|reason| reason.as_str().unwrap().into()).collect()
}

/// The specimen `plugin` reads a file with a grant, and without one is told what to add.
pub fn check_reading(plugin: &str) {
    let run = |grant: &str| {
        let scratch = Scratch::with_job(&job(plugin, grant));
        scratch.put("data/deep/model", "wëights");
        scratch.put("in/a", "read /data/deep/model\nread /data/../job.sql\n");
        let mut job = scratch.with_toolchains(BINARY);
        job.args(["run", "job.sql", "--checkpoint", "ckpt", "--once"]);
        finish(&mut job, b"").exits(SOME_REJECTED);
        (scratch.column("out", "v"), reasons(&scratch))
    };
    let (found, reasons) = run(GRANT);
    assert_eq!((found, reasons.len()), (vec![json!("wëights")], 1), "{reasons:?}");
    let (found, reasons) = run("");
    assert!(found.is_empty());
    assert!(
        reasons[0].contains("the sandbox") && reasons[0].contains("GRANT (files"),
        "{reasons:?}"
    );
}

fn a_project_reads_only_its_granted_folder(language: &str) {
    check_reading(specimen(language));
}
in_each_language!(a_project_reads_only_its_granted_folder);

#[test]
fn links_work_within_the_folder_and_nothing_leads_out_or_writes() {
    let scratch = Scratch::with_job(&job(specimen("python"), GRANT));
    scratch.put("data/..2024/model", "weights");
    scratch.put("data-private/key", "secret");
    for (link, target) in [
        ("..data", "..2024".into()),
        ("model", "..data/model".into()),
        ("whole", scratch.path("data/model")),
        ("around", "../data/model".into()),
        ("again", ".".into()),
        ("self", "self".into()),
        ("dangling", "gone".into()),
        ("up", "..".into()),
        ("key", "../data-private/key".into()),
        ("private", scratch.path("data-private")),
    ] {
        symlink(target, scratch.path("data").join(link)).unwrap();
    }
    finish(scratch.command("mkfifo").arg("data/pipe"), b"").exits(DONE);
    let within = ["model", "..data/model", "whole", "around", "..data/../model"];
    let beyond = ["key", "private/key", "up/job.sql", "../data-private/key", "self", "pipe"];
    let reads = within.iter().chain(&beyond).map(|path| format!("read /data/{path}\n"));
    scratch.put("in/a", String::from_iter(reads) + "write /data/model\nwrite /data/new\n");

    scratch.once().exits(SOME_REJECTED).says("data/key\" leads out of a granted folder");
    assert_eq!(scratch.column("out", "v"), vec![json!("weights"); within.len()]);
    let reasons = reasons(&scratch);
    let (unread, unwritten) = reasons.split_at(beyond.len());
    assert!(unread.iter().all(|it| it.contains("FileNotFoundError")), "{unread:?}");
    assert!(unwritten.iter().all(|it| it.contains("Read-only")) && unwritten.len() == 2);
    assert_eq!(scratch.read("data/model"), "weights");
    assert!(!scratch.path("data/new").exists());
}

#[test]
fn a_source_lists_its_folder_at_its_top_level_in_a_job_and_outside_one() {
    let scratch = Scratch::new();
    let source = "import os\nNAMES = os.listdir('/data') + os.listdir('/data/empty')\n\
                  def names(_: str) -> list[str]:\n    return NAMES\n";
    scratch.put("p.py", source);
    scratch.put("data/a", "");
    fs::create_dir(scratch.path("data/empty")).unwrap();
    let called = scratch.plugin(&["call", "p.py", "names", "", "--grant", "files=data"]);
    assert_eq!(called.exits(DONE).stdout, "[\"a\",\"empty\"]\n");
    scratch.plugin(&["inspect", "p.py"]).exits(UNUSABLE).says("GRANT (files");

    scratch.put("new.py", source.replace("return NAMES", "return NAMES[:1]"));
    scratch.put("in/a", "x\n");
    let query = "CREATE SOURCE s USING text OPTIONS (path = 'in'); SELECT names(value) AS n FROM s";
    scratch.put("job.sql", format!("CREATE PLUGIN 'p.py' {GRANT}; {query}"));
    let rows = scratch.plugin(&["diff", "p.py", "new.py", "job.sql"]).exits(DONE).rows();
    assert_eq!(
        (&rows[0]["old"][0]["n"], &rows[0]["new"][0]["n"]),
        (&json!(["a", "empty"]), &json!(["a"]))
    );
}

#[test]
fn typescript_gets_bytes_and_errors_as_node_gives_them() {
    let scratch = Scratch::new();
    scratch.put("data/bytes", [0xff, 0x01]);
    scratch.put(
        "p.ts",
        "import fs from 'fs';
         export function read(path: string): string {
           try {
             return `${fs.readFileSync(path).readUInt16BE(0)} ${fs.readFileSync(path, 'hex')}`;
           } catch (error: any) {
             return error.code;
           }
         }",
    );
    let job = format!("CREATE PLUGIN 'p.ts' {GRANT}; SELECT read(value) AS v FROM input");
    let outcome = scratch.run_source(&["--sql", &job], "/data/bytes\n/data/gone\n");
    assert_eq!(outcome.exits(DONE).rows(), [json!({"v": "65281 ff01"}), json!({"v": "ENOENT"})]);
}

#[test]
fn a_folder_past_a_limit_is_refused_at_the_start() {
    let scratch = Scratch::with_job(&job("strlen.wasm", GRANT));
    scratch.put("data/model", "");
    File::create(scratch.path("data/model")).unwrap().set_len((1 << 30) + 1).unwrap();
    scratch.once().exits(UNUSABLE).says("over the limit of 1 GiB");

    // Each level doubles the ways to the last.
    for level in 0..20 {
        fs::create_dir(scratch.path(format!("data/{level}"))).unwrap();
        for name in ["a", "b"] {
            symlink(format!("../{}", level + 1), scratch.path(format!("data/{level}/{name}")))
                .unwrap();
        }
    }
    scratch.once().exits(UNUSABLE).says("over the limit of 10000 files and folders");
}

#[test]
fn a_job_may_not_write_to_a_granted_folder() {
    let scratch = Scratch::with_job(&job(specimen("c"), "GRANT (files = '.')"));
    scratch.put("in/a", "");
    let outcome = scratch.run(&["job.sql", "--once"], "").exits(UNUSABLE);
    outcome.says("would read what the job writes to out").says("writes to .wasmhost");
}
