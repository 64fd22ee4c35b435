//! What a release has left in an object store resumes in every later one.

use std::fs;

use wasmhost_core::failure_point::VARIABLE;

use super::{COPY, Lake};
use crate::harness::{DONE, SOME_REJECTED, files, finish, repository};

/// Its objects are those of a job that crashed between a commit and its publishing.
const FIXTURE: &str = "tests/stored/objects-1";

fn lake() -> Lake {
    Lake::new(&COPY.replace("SELECT n", "SELECT DISTINCT n"))
}

#[test]
fn a_checkpoint_and_an_output_of_the_first_format_resume() {
    let (lake, fixture) = (lake(), repository(FIXTURE));
    for file in files(&fixture, |_| true) {
        lake.store
            .put(file.strip_prefix(&fixture).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
    lake.feed(5..8);
    lake.once().exits(DONE);
    assert_eq!(lake.numbers(), Vec::from_iter(0..8));
    assert_eq!(lake.status()["rejected"][0]["count"], 1);
}

#[test]
#[ignore = "it writes to the repository"]
fn store_the_format_of_objects() {
    let (lake, fixture) = (lake(), repository(FIXTURE));
    assert!(!fixture.exists(), "a stored format is never changed");
    lake.store.put("in/a.csv", "0\n1\n2\nx\n");
    lake.once().exits(SOME_REJECTED);
    lake.feed(2..6);
    finish(lake.job("run --once").env(VARIABLE, "committed"), b"").crashes();
    for (name, _) in ["ckpt", "in", "out"].into_iter().flat_map(|it| lake.store.list(it)) {
        let file = fixture.join(&name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, lake.store.get_all(&[name])).unwrap();
    }
}
