//! What is particular to TypeScript and JavaScript.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish, repository};
use crate::plugins::conformance::check_calls;
use crate::plugins::services::server::{Answer, Server};

super::promises::keeps_the_promises!("ts");

#[test]
fn a_new_javascript_file_runs_as_it_is() {
    super::promises::a_new_file_runs_as_it_is("js");
}

/// A folder with `file`, which has been built into `p.wasm`.
fn built(file: &str, source: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.put(file, source);
    scratch.plugin(&["build", file]).exits(DONE);
    scratch
}

/// A folder with the published packages that `./dev` pins.
fn with_packages() -> Scratch {
    let folder = finish(Command::new(repository("dev")).arg("node_modules"), b"").exits(DONE);
    let scratch = Scratch::new();
    symlink(folder.stdout.trim_end(), scratch.path("node_modules")).unwrap();
    scratch
}

#[test]
fn types_are_read_as_authors_write_them() {
    let scratch = built(
        "p.ts",
        r#"enum Size { Small = "s", Large = "l" }
        type Id = string & { brand: "id" };
        interface Box<T> { inner: T; note?: string }
        export const inferred = (text: string) => ({ wordCount: text.split(" ").length });
        export const swap = ([a, b]: readonly [Id, boolean]): [boolean, Id] => [b, a];
        export const grow = (size: Size): "large" | "huge" => size === "s" ? "large" : "huge";
        export const keys = (box: Box<Record<string, number>>) =>
            [...Object.keys(box), ...Object.keys(box.inner)];
        export const absent = (a: string | null, b?: string) => `${a} ${b}`;
        export const millis = (at: Date) => at.getTime();
        const hidden = (text: string) => text;
        export { hidden as renamed };"#,
    );
    check_calls(
        &scratch,
        "p.wasm",
        r#"inferred | "a b" => {"word_count":2.0}
swap | {"_1":"é","_2":true} => {"_1":true,"_2":"é"}
grow | "l" => "huge"
keys | {"inner":{"__proto__":1}} => ["inner","__proto__"]
absent | null | null => "null undefined"
millis | "1969-12-31T23:59:59.9995Z" => -1.0
renamed | "a" => "a""#,
    );
    scratch.plugin(&["call", "p.wasm", "grow", "medium"]).exits(SOME_REJECTED).says("medium");
}

#[test]
fn javascript_has_its_types_in_jsdoc() {
    let scratch = built(
        "p.js",
        "/** @typedef {{ user: string, domain: ?string }} Parts */
        /** @param {string} text
         *  @returns {Parts} */
        export function splitMail(text) {
            const [user, domain] = text.split('@');
            return { user, domain };
        }
        /** @type {(numbers: bigint[]) => bigint} */
        export const total = (numbers) => numbers.reduce((a, b) => a + b, 0n);",
    );
    let cases = "split_mail | \"bo\" => {\"user\":\"bo\"}\ntotal | [1,2] => 3";
    check_calls(&scratch, "p.wasm", cases);
}

#[test]
fn a_function_that_sql_cannot_call_has_a_reason() {
    let scratch = Scratch::new();
    scratch.put(
        "p.ts",
        "export const fine = (text: string) => text;
        export function untyped(text) { return text; }
        export async function later(text: string) { return text; }
        export function mixed(value: string | number): string { return ''; }
        interface Tree { children: Tree[] }
        export function depth(tree: Tree): number { return 0; }
        export function many(...all: string[]): string { return ''; }
        export function nothing(text: string): void {}
        export const sum = { step: (sum: number, n: number) => sum + n };
        export const last = { scan: (last: number | null, n: number) => n };
        export default function (text: string) { return text; }",
    );
    let outcome = scratch.plugin(&["build", "p.ts"]).exits(DONE);
    let printed = outcome.stdout + &outcome.stderr;
    for reason in [
        "parameter `text` uses `any`, or a type that cannot be found; declare its type (p.ts:2)",
        "it is async (p.ts:3)",
        "parameter `value` uses `string | number`, which has no SQL form (p.ts:4)",
        "`Tree`, which contains itself (p.ts:6)",
        "parameter `all` has no single place (p.ts:7)",
        "its result uses `void`, which has no SQL form (p.ts:8)",
        "an aggregate needs step(",
        "a scan needs scan(",
        "it needs a named export",
    ] {
        assert!(printed.contains(reason), "{reason} is not in {printed}");
    }
}

#[test]
fn a_wrong_result_rejects_its_record_with_the_functions_line() {
    let scratch = built(
        "p.ts",
        "export const text = (code: string): string => eval(code);
        export const whole = (code: string): bigint => eval(code);
        export const time = (code: string): Date => eval(code);
        export const record = (code: string): { tags: ('a' | 'b')[] } => eval(code);",
    );
    check_calls(
        &scratch,
        "p.wasm",
        r#"text | "7" ! returned number where its type says string (p.ts:1)
text | "undefined" ! returned undefined where its type says string (p.ts:1)
text | "throw 'plain \\ud800'" ! plain � (p.ts:1)
whole | "7" ! returned number where its type says bigint (p.ts:2)
whole | "2n ** 63n" ! returned a bigint that is out of range for BIGINT (p.ts:2)
time | "new Date(NaN)" ! returned an invalid Date (p.ts:3)
record | "new Map()" ! returned Map where its type says an object (p.ts:4)
record | "({tags: ['a', , 'b']})" ! returned a value that is not one of "a" | "b", in `tags` (p.ts:4)"#,
    );
}

#[test]
fn odd_strings_and_reused_objects_spoil_no_other_row() {
    let scratch = built(
        "p.ts",
        "export const parsed = (json: string): string | null => JSON.parse(json);
        const shared = { sizes: [0] };
        export const reused = (text: string) => ((shared.sizes[0] = text.length), shared);",
    );
    let lines = [r#""a\u0000""#, r#""\ud83c""#, r#""\udf4e""#, "7", "null", r#""🍎""#];
    let outcome =
        scratch.select("p.wasm", "parsed(value) AS s, reused(value).sizes AS n", lines.join("\n"));
    assert_eq!(
        outcome.exits(SOME_REJECTED).says("half a surrogate pair (p.ts:1)").rows(),
        [json!({"s": "a\0", "n": [9.0]}), json!({"n": [4.0]}), json!({"s": "🍎", "n": [4.0]})]
    );
}

#[test]
fn an_error_names_the_authors_file_and_line() {
    let scratch = Scratch::new();
    scratch.put("p/plugin.ts", "export { check } from './lib/check';");
    let source = "\u{feff}interface Unused {}\r\nexport function check(text: string): number {\r\n  \
                  return '漢漢漢漢漢漢漢漢'.length +\r\n    JSON.parse(text) +\r\n    Number(text);\r\n}\r\n";
    scratch.put("p/lib/check.ts", source);
    scratch.select("p", "check(value)", "{").exits(SOME_REJECTED).says("(lib/check.ts:4)");
    for (more, words) in [
        ("let = = 1;", "lib/check.ts:7: "),
        ("throw /(?<a/;", "SyntaxError: invalid group name (lib/check.ts:7)"),
        ("await check;", "lib/check.ts:7: a plugin cannot await"),
        ("throw new Error('at the top');", "Error: at the top (lib/check.ts:7)"),
        ("import 'left-pad';", "lib/check.ts:7: cannot find left-pad"),
    ] {
        scratch.put("p/lib/check.ts", format!("{source}{more}"));
        scratch.plugin(&["build", "p"]).exits(UNUSABLE).says(words);
    }
}

#[test]
fn a_job_follows_modules_of_code_and_of_types() {
    let scratch = Scratch::with_job(
        "CREATE PLUGIN 'p.ts';
         CREATE SOURCE s USING text OPTIONS (path = 'in');
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT mark(value) AS value FROM s",
    );
    scratch.put("types.ts", "export type Text = string;");
    scratch.put("mark.ts", "export const MARK = 1;");
    scratch.put(
        "p.ts",
        "import { MARK } from './mark'; import type { Text } from './types';
        export const mark = (text: Text) => text + MARK;",
    );
    scratch.put("in/0", "a\n");
    let mut command = scratch.with_toolchains(BINARY);
    command.args(["run", "job.sql", "--checkpoint", "ckpt"]);
    let job = scratch.start_command(command);
    scratch.wait_up_to(Duration::from_secs(300), "a row", || scratch.rows("out").len() == 1);

    scratch.put("mark.ts", "export { MARK } from './later';");
    scratch.wait_for_log("mark.ts:1: cannot find ./later");
    scratch.put("later.ts", "export const MARK = 2;");
    let mut fed = 0;
    scratch.wait_until("the new version", || {
        fed += 1;
        scratch.put(format!("in/{fed}"), "a\n");
        scratch.column("out", "value").contains(&json!("a2"))
    });
    scratch.put("types.ts", "export type Text = symbol;");
    scratch.wait_for_log("no usable function `mark`");
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn it_has_a_console_common_globals_and_fresh_random_numbers() {
    let scratch = built(
        "p.ts",
        "const drawn = Math.random();
        console.log('at the top', [1n]);
        export const draw = () => drawn;
        export const host = (url: string): string => new URL(url).host;
        export const hex = (text: string): string =>
            Buffer.from(new TextEncoder().encode(text)).toString('hex');",
    );
    let draw =
        || scratch.plugin(&["call", "p.wasm", "draw"]).exits(DONE).says("at the top [\"1\"]");
    assert_ne!(draw().stdout, draw().stdout);
    let cases = "host | \"https://Bücher.example:443/\" => \"xn--bcher-kva.example\"
hex | \"é\" => \"c3a9\"";
    check_calls(&scratch, "p.wasm", cases);
}

#[test]
fn a_locale_or_a_zone_is_never_ignored() {
    let scratch = built("p.ts", "export const p = (code: string): string => `${eval(code)}`;");
    scratch.plugin(&["new", "project", "--lang", "javascript", "--wit"]).exits(DONE);
    scratch.put(
        "project/plugin.js",
        "export const functions = { project: (code) => `${eval(code)}` };",
    );
    let calls = "new Date(0).toLocaleString('en-US', { timeZone: 'Asia/Tokyo' })
        new Date(0).toLocaleDateString('de')
        new Date(0).toLocaleTimeString(undefined, { timeZone: 'Asia/Tokyo' })
        1234.5.toLocaleString('de')
        1234n.toLocaleString('de');
        [1234].toLocaleString('de')
        new Uint16Array([1234]).toLocaleString('de')
        'ä'.localeCompare('z', 'sv')
        'a10'.localeCompare('a9', undefined, { numeric: true })
        'I'.toLocaleLowerCase('tr')
        'i'.toLocaleUpperCase('tr')
        'É'.toLocaleLowerCase() + 'a'.localeCompare('a')";
    for (plugin, column) in [("p.wasm", "p(value) AS v"), ("project", "project(value) AS v")] {
        let outcome = scratch.select(plugin, column, calls).exits(SOME_REJECTED);
        assert_eq!(outcome.says("takes no locale, time zone").rows(), [json!({"v": "é0"})]);
    }
}

#[test]
fn zod_works_as_published() {
    let scratch = with_packages();
    scratch.put(
        "p.ts",
        "import { z } from 'zod';
        const User = z.object({ mail: z.email(), home: z.url().optional(), age: z.int().min(0) });
        export function user(json: string): z.infer<typeof User> {
            return User.parse(JSON.parse(json));
        }",
    );
    let good = json!({"mail": "bo@example.org", "home": "https://example.org/bo", "age": 7.0});
    let outcome = scratch.select("p.ts", "user(value) AS u", format!("{good}\n{{\"age\":-1}}\n"));
    let outcome = outcome.exits(SOME_REJECTED).says("ZodError").says("(p.ts:4)");
    assert_eq!(outcome.rows(), [json!({"u": good})]);
}

#[test]
fn libphonenumber_works_as_published_wherever_it_is_installed() {
    let source = "import parse from 'libphonenumber-js/max';
        export function phone(text: string) {
            const number = parse(text, 'GB');
            return number?.isValid() ? `${number.formatInternational()} ${number.getType()}` : null;
        }";
    let scratch = with_packages();
    let [here, there] = ["p", "further/down/p"].map(|name| {
        scratch.put(format!("{name}.ts"), source);
        scratch.plugin(&["build", &format!("{name}.ts")]).exits(DONE);
        fs::read(scratch.path(format!("{name}.wasm"))).unwrap()
    });
    assert!(here == there);
    let cases = "phone | \"020 7946 0958\" => \"+44 20 7946 0958 FIXED_LINE\"
phone | \"12\" => null";
    check_calls(&scratch, "p.wasm", cases);
}

#[test]
fn a_package_that_needs_node_or_native_code_is_named() {
    let scratch = Scratch::new();
    for (package, code) in [
        ("reader", "module.exports = require('node:fs').readFileSync;"),
        ("@fast/hash", "module.exports = require('./build/Release/hash.node');"),
        (
            "modest",
            "try { require('crypto'); require('absent'); } catch {} module.exports = String;",
        ),
    ] {
        scratch.put(format!("node_modules/{package}/index.js"), code);
    }
    let build = |package: &str| {
        let source =
            format!("import f from '{package}'; export const p = (s: string): string => f(s);");
        scratch.put("p.ts", source);
        scratch.plugin(&["build", "p.ts"])
    };
    build("reader").exits(UNUSABLE).says("reader needs the Node.js built-in node:fs");
    build("@fast/hash").exits(UNUSABLE).says("@fast/hash needs native code");
    build("node:os").exits(UNUSABLE).says("p.ts needs the Node.js built-in node:os");
    build("@not/here/deep").exits(UNUSABLE).says("npm install @not/here\n");
    build("modest").exits(DONE);
}

#[test]
fn stock_jco_output_runs_and_reaches_only_granted_hosts_through_wasi_http() {
    let scratch = Scratch::new();
    scratch.put(
        "p.wit",
        "package a:b; world p { export shout: func(text: string) -> string;
        export get: func(url: string) -> string; }",
    );
    scratch.put(
        "p.js",
        "export const shout = (text) => text.toUpperCase();
        export const get = (url) => fetch(url, { method: 'POST', body: 'é' })
            .then((reply) => reply.text(), () => 'denied');",
    );
    let mut jco = scratch.with_toolchains("jco");
    finish(jco.args(["componentize", "p.js", "--wit", "p.wit", "--out", "p.wasm"]), b"")
        .exits(DONE);
    assert_eq!(
        scratch.run(&["--plugin", "p.wasm"], "é\n").exits(DONE).rows(),
        [json!({"shout": "É"})]
    );

    // It is down for longer than the time limit, from its first request on.
    let (stranger, first) = (Server::echo(), OnceLock::new());
    let server = Server::start(move |request| match first.get_or_init(Instant::now).elapsed() {
        lasted if lasted < Duration::from_millis(1200) => Answer::status(503),
        _ => Answer::ok(&request.body),
    });
    scratch.put(
        "job.sql",
        format!(
            "CREATE PLUGIN 'p.wasm' GRANT (hosts = '{}');
             CREATE SOURCE urls USING text OPTIONS (path = 'in'); SELECT get(value) AS a FROM urls",
            server.address
        ),
    );
    scratch.put("in/a", format!("{}\n{}\n", server.url("/"), stranger.url("/")));
    let run = scratch.run(&["job.sql", "--once", "--plugin-timeout", "1s"], "").exits(DONE);
    let run = run.says(&format!("add GRANT (hosts = '{}')", stranger.address));
    assert_eq!(run.rows(), [json!({"a": "é"}), json!({"a": "denied"})]);
    let diff = scratch.plugin(&["diff", "p.wasm", "p.wasm", "job.sql"]).exits(DONE);
    diff.says("could not compare 1 record ");

    // The denial races with the guest's writing of the body.
    scratch.put("in/a", format!("{}\n", stranger.url("/")).repeat(200));
    let run = scratch.run(&["job.sql", "--once"], "").exits(DONE);
    assert_eq!(run.rows(), vec![json!({"a": "denied"}); 200]);
    assert_eq!(stranger.connections(), 0);
}
