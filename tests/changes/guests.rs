//! Versions of a small plugin, and a job that shows which of them took each record.

use wasmhost_sandbox::Wasm;

use crate::harness::Scratch;

pub const PLUGIN: [&str; 2] = ["--plugin", "p.wasm"];

pub const JOB: &str = "
    CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false);
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT n, stamp(n) AS version FROM s";

/// `stamp(n)` gives `version`, unless `refusal`, an expression of `$n`, is true or traps.
pub fn stamp(version: i64, refusal: &str) -> Vec<u8> {
    component("s64", &format!("(i64.const {version})"), refusal)
}

pub fn plain(version: i64) -> Vec<u8> {
    stamp(version, "(i32.const 0)")
}

/// It refuses the multiples of `divisor`, saying `not in` and its version's last digit.
pub fn picky(version: i64, divisor: i64) -> Vec<u8> {
    stamp(version, &format!("(i64.eqz (i64.rem_s (local.get $n) (i64.const {divisor})))"))
}

/// Each kind of version that must not take over, with words of the reason.
pub fn bad_versions() -> [(Vec<u8>, &'static str); 5] {
    [
        (plain(90)[..40].to_vec(), "it does not load"),
        (
            component("f64", "(i64.const 91)", "(i32.const 0)"),
            "but the job calls stamp(n BIGINT) -> BIGINT",
        ),
        (
            stamp(92, "(unreachable)"),
            "on a record that the running version handles, `stamp` trapped",
        ),
        (stamp(93, "(i32.const 1)"), "`stamp` rejects all of the records"),
        (wat::parse_str("(component)").unwrap(), "it has no usable function `stamp`"),
    ]
}

fn component(result: &str, value: &str, refusal: &str) -> Vec<u8> {
    let digit = value.trim_end_matches(')').chars().last().unwrap();
    let text = format!(
        r#"(component
             (core module $m
               (memory (export "memory") 1)
               (data (i32.const 16) "\01\00\00\00\00\00\00\00" "\20\00\00\00" "\08\00\00\00" "not in {digit}")
               (func (export "stamp") (param $n i64) (result i32)
                 (i64.store (i32.const 8) {value})
                 (select (i32.const 16) (i32.const 0) {refusal})))
             (core instance $i (instantiate $m))
             (func (export "stamp") (param "n" s64) (result (result {result} (error string)))
               (canon lift (core func $i "stamp") (memory (core memory $i "memory")))))"#
    );
    wat::parse_str(text).unwrap()
}

pub fn sha256(wasm: &[u8]) -> String {
    Wasm::new(wasm.to_vec()).sha256().into()
}

impl Scratch {
    /// Adds a file with `count` numbers that follow those in `in/`, and gives how many there are
    /// now.
    pub fn feed(&self, count: usize) -> usize {
        let fed: usize =
            self.visible("in").iter().map(|file| self.read(file).lines().count()).sum();
        self.put(
            format!("in/{fed:08}.csv"),
            String::from_iter((fed..fed + count).map(|n| format!("{n}\n"))),
        );
        fed + count
    }

    /// Feeds a running job that rejects nothing, and gives the version that took the last record.
    pub fn feed_and_see(&self) -> i64 {
        self.wait_for_rows(self.feed(5));
        self.column("out", "version").last().unwrap().as_i64().unwrap()
    }
}
