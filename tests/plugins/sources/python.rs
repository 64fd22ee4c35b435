//! What is particular to Python.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish};

super::promises::keeps_the_promises!("py");

fn with_source(source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.put("p.py", source);
    scratch
}

const TYPES: &str = r#"
import functools
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal, NamedTuple, NewType, NotRequired, Optional, TypedDict

class Colour(Enum):
    RED = "red"
    BLUE = 2

class Point(NamedTuple):
    x: float
    y: float

class Labels(TypedDict):
    userName: str
    note: NotRequired[str]

@dataclass(frozen=True, kw_only=True)
class Box:
    corner: Point
    colour: "Colour"
    area: int = field(init=False, default=0)

type Prices = dict[str, Decimal]
Days = NewType("Days", int)

def doubled(prices: Prices) -> Prices:
    return {item: price * 2 for item, price in prices.items()}
def shown(price: Decimal) -> str: return str(price)
def third(price: Decimal) -> Decimal: return price / 3
def later(day: date, days: Days) -> date: return date.fromordinal(day.toordinal() + days)
def naive(at: datetime) -> datetime: return at.replace(tzinfo=None)
def same_box(box: Optional[Box]) -> Box | None: return box
def same_labels(labels: Labels) -> Labels: return labels
def pair(side: Literal["left", "right"], *, unused: int = 0) -> tuple[str, bool]: return side, True
def letters(text: str) -> Counter[str]: return Counter(text)
@functools.cache
def cached(text: str) -> tuple[str, ...]: return tuple(text)
def grown(items: list[int]) -> int:
    items.append(0)
    return len(items)
BUFFER: list[str] = []
def reused(text: str) -> tuple[bool, list[str]]:
    BUFFER[:] = text
    return True, BUFFER
"#;

#[test]
fn it_gets_its_own_types() {
    let scratch = with_source(TYPES);
    scratch.plugin(&["build", "p.py"]).exits(DONE);
    crate::plugins::conformance::check_calls(
        &scratch,
        "p.wasm",
        r#"
doubled | {"tea":1234567890123456.78} => {"tea":2469135780246913.560000000000000000}
shown | 100 => "100"
shown | -1.50 => "-1.5"
third | -2 => -0.666666666666666667
later | "1969-12-31" | 1 => "1970-01-01"
naive | "2024-02-29T01:02:03.456Z" => "2024-02-29T01:02:03.456Z"
same_box | {"corner":{"x":1,"y":2},"colour":"BLUE","area":4} => {"corner":{"x":1.0,"y":2.0},"colour":"BLUE","area":4}
same_labels | {"user_name":"a"} => {"user_name":"a"}
pair | "left" => {"_1":"left","_2":true}
pair | "up" ! argument `side`: "up" is not one of left, right
letters | "aba" => {"a":2,"b":1}
cached | "ab" => ["a","b"]"#,
    );
    let rows = scratch.select("p.wasm", "grown(array(7)) AS n", "a\nb\n").exits(DONE).rows();
    assert_eq!(rows, [json!({"n": 2}), json!({"n": 2})], "rows share no list");
    let rows = scratch.select("p.wasm", "reused(value)._2 AS l", "a\nb\n").exits(DONE).rows();
    assert_eq!(rows, [json!({"l": ["a"]}), json!({"l": ["b"]})], "a result is as it was returned");
}

#[test]
fn a_time_that_python_cannot_hold_costs_its_record_alone() {
    let input = format!("{0}300000000000\n{0}", "0\n".repeat(100));
    let outcome =
        with_source(TYPES).select("p.py", "naive(timestamp_seconds(bigint(value))) AS t", input);
    assert_eq!(
        outcome.exits(SOME_REJECTED).says("naive: argument: OverflowError").rows().len(),
        200
    );
}

#[test]
fn a_wrong_result_or_an_exception_names_the_function_and_the_line() {
    let scratch = with_source(
        "from dataclasses import dataclass\nfrom decimal import Decimal\nimport json, sys\n\
         @dataclass\nclass R:\n  n: int\n  text: str | None = None\n  price: Decimal = Decimal(0)\n\
         def f(code: str) -> R:\n  return eval(code)\n",
    );
    for (code, reason) in [
        ("None", "returned None where its type hint says R (p.py:9)"),
        ("R('1')", "returned str where its type hint says int, in `n` (p.py:9)"),
        ("R(1.0)", "returned float where its type hint says int, in `n` (p.py:9)"),
        ("R(2**63)", "returned an int that is out of range for BIGINT, in `n` (p.py:9)"),
        ("R(1, chr(0xD800))", "returned a str with half a surrogate pair, in `text` (p.py:9)"),
        ("R(1, None, 0.1)", "returned float where its type hint says Decimal, in `price` (p.py:9)"),
        ("R(1, None, Decimal('1e20'))", "returned 1e+20, which DECIMAL(38,18) cannot hold"),
        (
            "json.loads('{')",
            "JSONDecodeError: Expecting property name enclosed in double quotes: line 1 column 2 (char 1) (p.py:10)",
        ),
        ("next(iter([]))", "StopIteration (p.py:10)"),
        ("sys.exit(chr(0xD800))", "SystemExit: ? (p.py:10)"),
    ] {
        let outcome = scratch.select("p.py", "f(value).n AS n", format!("R(1)\n{code}\nR(3)\n"));
        let outcome = outcome.exits(SOME_REJECTED).says(&format!("f: {reason}"));
        assert_eq!(outcome.rows(), [json!({"n": 1}), json!({"n": 3})]);
    }
}

#[test]
fn a_function_that_sql_cannot_call_is_listed_with_the_reason() {
    let scratch = with_source(
        "from os.path import join\nfrom dataclasses import dataclass\n\
         def bare(x) -> str: ...\ndef loose(x: list) -> str: ...\ndef _private(x: str) -> str: ...\n\
         @dataclass\nclass Tree:\n  below: 'list[Tree]'\ndef tree() -> Tree: ...\n\
         class Half:\n  def step(self, n: int | None) -> int: ...\n",
    );
    let shown = scratch.plugin(&["build", "p.py"]).exits(DONE).stdout;
    assert_eq!(
        Vec::from_iter(shown.lines()),
        [
            "bare  [unusable: parameter `x` has no type hint (p.py:3)]",
            "loose  [unusable: parameter `x` uses `list`, which has no SQL form; say what it holds, as in list[str] (p.py:4)]",
            "tree  [unusable: its result uses `Tree`, which contains itself (p.py:9)]",
            "half  [unusable: an aggregate needs step(state: S | None, …) -> S, merge(a: S, b: S) -> S and finish(state: S) -> R]",
        ]
    );
}

#[test]
fn a_file_is_read_as_python_reads_it_whatever_its_name() {
    let scratch = Scratch::new();
    let source = "import json\r\ndef f(x: str) -> str:\r\n\treturn json.dumps(x) + 'é'\r\n";
    let latin =
        [&b"# coding: latin-1\n"[..], &source.chars().map(|it| it as u8).collect::<Vec<_>>()];
    for (name, bytes) in
        [("my udf-2.py", latin.concat()), ("json.py", format!("\u{feff}{source}").into_bytes())]
    {
        scratch.put(name, bytes);
        assert_eq!(scratch.plugin(&["call", name, "f", "a"]).exits(DONE).rows(), ["\"a\"é"]);
    }
}

const PACKAGES: &str = r#"
from datetime import datetime, UTC
from zoneinfo import ZoneInfo
import dateutil.tz, phonenumbers, pycountry, pytz

def look_up(number: str) -> str:
    region = phonenumbers.region_code_for_number(phonenumbers.parse(number))
    zone, at = pytz.country_timezones[region][0], datetime(2024, 7, 1, 12, tzinfo=UTC)
    hours = [at.astimezone(find(zone)).hour for find in (ZoneInfo, pytz.timezone, dateutil.tz.gettz)]
    return f"{pycountry.countries.get(alpha_2=region).name} {hours}"
"#;

#[test]
fn packages_work_with_their_data_and_late_imports_in_a_project_too() {
    let scratch = with_source(PACKAGES);
    scratch.plugin(&["new", "look-up", "--lang", "python", "--wit"]).exits(DONE);
    let class = "class Functions:\n    def look_up(self, text): return look_up(text)\n";
    scratch.put("look-up/plugin.py", format!("{PACKAGES}{class}"));
    for plugin in ["p.py", "look-up"] {
        let outcome = scratch.select(plugin, "look_up(value) AS v", "+4722123456\n+81312345678\n");
        assert_eq!(
            outcome.exits(DONE).rows(),
            [json!({"v": "Norway [14, 14, 14]"}), json!({"v": "Japan [21, 21, 21]"})]
        );
    }
}

#[test]
fn a_package_that_is_native_or_missing_is_named_as_the_cause() {
    for (package, cause) in [
        ("numpy", "numpy needs native code (numpy._core._multiarray_umath)"),
        ("nowhere", "No module named 'nowhere' (p.py:1)"),
    ] {
        with_source(&format!("import {package}\n"))
            .select("p.py", "1", "")
            .exits(UNUSABLE)
            .says(cause);
    }
}

#[test]
fn a_folder_brings_its_data_and_nothing_else_is_in_reach() {
    let scratch = Scratch::new();
    scratch.put("secret", "gold");
    scratch.put("p/.env", "gold");
    scratch.put("p/data/words", "one");
    scratch.put("p/data-2", "two");
    scratch
        .put("p/plugin.py", "import os, random\ndef f(code: str) -> str: return str(eval(code))\n");
    let call = |code: &str| scratch.plugin(&["call", "p", "f", code]);
    for (code, answer) in [
        ("open('data/words').read()", "one"),
        ("open('/../plugin/data/../data-2').read()", "two"),
        ("sorted(os.listdir(os.path.dirname(__file__)))", "['data', 'data-2', 'plugin.py']"),
    ] {
        assert_eq!(call(code).exits(DONE).rows(), [answer]);
    }
    for path in [".env", "../secret", scratch.path("secret").to_str().unwrap()] {
        call(&format!("open('{path}')")).exits(SOME_REJECTED).says("FileNotFoundError");
    }
    let inside = scratch.run_source(&["--plugin", "p", "--to", "p/out"], "1\n");
    inside.exits(UNUSABLE).says("the build of plugin p would read what the job writes to p/out");
    call("open('data/words', 'a')").exits(SOME_REJECTED).says("Read-only");
    assert_ne!(call("random.random()").stdout, call("random.random()").stdout);
}

#[test]
fn saving_a_module_that_it_imports_is_a_swap_too() {
    let scratch = with_source("from lib.names import NAME\ndef f(x: str) -> str: return NAME\n");
    scratch.put("lib/names.py", "NAME = 'old'");
    scratch.put("in/0", "x\n");
    let mut command = scratch.with_toolchains(BINARY);
    command.args([
        "run",
        "--plugin",
        "p.py",
        "--from",
        "in",
        "--option",
        "format=text",
        "--to",
        "out",
    ]);
    let job = scratch.start_command(command);
    let long = Duration::from_secs(300);
    scratch.wait_up_to(long, "a row", || scratch.column("out", "f") == ["old"]);
    fs::write(scratch.path("lib/names.py"), "NAME = 'new'").unwrap();
    let mut fed = 0;
    scratch.wait_up_to(long, "the new version", || {
        fed += 1;
        scratch.put(format!("in/{fed}"), "x\n");
        scratch.column("out", "f").last() == Some(&Value::from("new"))
    });
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn a_slow_function_has_the_time_limit_for_each_record() {
    let scratch = with_source(
        "import itertools, time\n_calls = itertools.count(1)\n\
         def f(x: str) -> int:\n  time.sleep(0.01)\n  return next(_calls)\n",
    );
    let query = "SELECT max(f(value)) AS calls FROM input";
    let arguments =
        ["--plugin", "p.py", "--plugin-timeout", "2s", "--once", "--threads", "1", "--sql", query];
    let outcome = scratch.run_source(&arguments, "x\n".repeat(300));
    assert_eq!(outcome.exits(DONE).rows(), [json!({"calls": 300})]);
}

#[test]
fn json_loads_answers_as_the_librarys_own_does() {
    let scratch = with_source(
        r#"
import json, random
def _outcome(loads, text, **options):
    try: return repr(loads(text, **options))
    except Exception as error: return repr(error)
def differences(seed: str) -> int:
    choose = random.Random(seed).choices
    pieces = [*'{}[],: \n\t"\\1-.e\ufeff\x0c', '"a"', '{"a":1}', 'null', 'NaN']
    texts = ["".join(choose(pieces, k=n % 6)) for n in range(20_000)]
    cases = [(it, {}) for it in texts] + [(b"[1]", {}), ("1.5", {"parse_float": str})]
    return sum(_outcome(json.loads, it, **how) != _outcome(json.loads.__wrapped__, it, **how) for it, how in cases)
"#,
    );
    assert_eq!(scratch.plugin(&["call", "p.py", "differences", "18"]).exits(DONE).rows(), [0]);
}

const STATES: &str = r#"
import functools, time
from dataclasses import dataclass
from datetime import datetime

@dataclass
class Price:
    cents: int
    def __post_init__(self): self.cents *= 100

@functools.cache
def price(units: str) -> Price: return Price(int(units))

class Opening:
    def scan(self, first: Price | None, units: str) -> tuple[Price, Price]:
        first = first or Price(int(units))
        return first, first

class Latest:
    def scan(self, last: datetime | None, units: str) -> tuple[datetime, bool]:
        return datetime(2024, 1, 1), True

@dataclass
class Heavy:
    rows: int
    def __getattribute__(self, name):
        if name == "rows": time.sleep(0.1)
        return super().__getattribute__(name)

class Slow:
    def scan(self, heavy: Heavy | None, units: str) -> tuple[Heavy, bool]:
        return heavy or Heavy(0), True
"#;

#[test]
fn a_result_or_a_state_goes_through_its_constructor_once() {
    let columns = "price(value) AS a, opening(value) OVER () AS b";
    let outcome = with_source(STATES).select("p.py", columns, "1\n".repeat(100));
    assert_eq!(
        outcome.exits(DONE).rows(),
        vec![json!({"a": {"cents": 100}, "b": {"cents": 100}}); 100]
    );
}

#[test]
fn a_state_with_a_naive_time_is_refused_from_its_first_row() {
    let outcome =
        with_source(STATES).select("p.py", "latest(value) OVER () AS v", "1\n".repeat(40));
    assert!(
        outcome.exits(SOME_REJECTED).says("a datetime that has no time zone").rows().is_empty()
    );
}

/// With a call for each row, it would take an hour.
#[test]
fn a_state_that_is_slow_to_copy_still_takes_its_rows_in_long_runs() {
    let query = "SELECT slow(value) OVER () AS v FROM input";
    let arguments = ["--plugin", "p.py", "--plugin-timeout", "1900ms", "--sql", query];
    let outcome = with_source(STATES).run_source(&arguments, "1\n".repeat(36_000));
    assert_eq!(outcome.exits(DONE).rows().len(), 36_000);
}

#[test]
fn a_first_attempt_is_told_what_is_wrong() {
    let scratch = with_source("def clean(text): return text\n");
    let run = || scratch.run_source(&["--plugin", "p.py"], "").exits(UNUSABLE);
    run().says("`clean` cannot be called: parameter `text` has no type hint (p.py:1)");
    scratch.put("p.py", "import statistics\n");
    scratch.put("statistics.py", "");
    run().says("statistics.py has the name of a module of Python's standard library");
}

#[test]
fn a_module_that_appears_or_changes_on_the_search_path_is_built_in() {
    let scratch = with_source("from far import NAME\ndef f(x: str) -> str: return NAME\n");
    let call = || {
        let mut command = scratch.with_toolchains(BINARY);
        finish(command.env("PYTHONPATH", "src").args(["plugin", "call", "p.py", "f", "x"]), b"")
    };
    call().exits(UNUSABLE).says("No module named 'far'");
    for name in ["one", "two"] {
        scratch.put("src/far.py", format!("NAME = '{name}'"));
        assert_eq!(call().exits(DONE).rows(), [name]);
    }
}

#[test]
fn a_folder_is_not_built_again_for_an_editors_file_or_the_commands_own_output() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "p", "--lang", "python"]).exits(DONE);
    let builds = || {
        let script = "wasmhost plugin call p p 7 > p/out 2> p/log";
        finish(scratch.with_toolchains("sh").args(["-c", script]), b"").exits(DONE);
        scratch.read("p/log").contains("building p")
    };
    scratch.wait_until("a build that stays", || !builds());
    scratch.put("p/.plugin.py.swp", "");
    assert!(!builds());
    scratch.put("p/data", "");
    assert!(builds());
}
