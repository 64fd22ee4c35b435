//! The status page in Chromium.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::Site;
use crate::changes::guests::{PLUGIN, picky, plain, sha256, stamp};
use crate::harness::{DONE, Scratch, finish};

const JOB: &str = "
    CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false, nullValue = 'hunter2');
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT n, stamp(n) AS version FROM s
    WHERE n < 100 AND md5(concat(n, 'hunter2')) IS NOT NULL";

const MARKUP: &str = "<img src=x onerror=document.title=1>";

/// The page once its scripts have had five seconds. The names under `example` lead to this machine.
fn visit(url: &str) -> String {
    let scratch = Scratch::new();
    let mut chromium = scratch.command("chromium");
    chromium.env("HOME", scratch.path("")).args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--no-proxy-server",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--user-data-dir=profile",
        "--host-resolver-rules=MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--virtual-time-budget=5000",
        "--dump-dom",
        url,
    ]);
    // It cannot start as root otherwise.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    finish(&mut chromium, b"").exits(DONE).stdout
}

/// A job that has rejected some records, swapped its plugin, and refused a third version.
fn eventful(more: &[&str]) -> (Scratch, Site) {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", picky(1, 7));
    scratch.put("in/owner=ann/1.csv", format!("1\n7\n{MARKUP}\n"));
    let site = Site::start(&scratch, &[&PLUGIN, more].concat());
    scratch.wait_for_rows(1);
    scratch.put("p.wasm", plain(2));
    scratch.wait_for_log("runs from batch 1");
    scratch.put("p.wasm", stamp(3, "(unreachable)"));
    scratch.wait_until("the refusal", || site.get("/").1.contains(">refused<"));
    (scratch, site)
}

#[test]
fn the_page_shows_the_job_and_nothing_personal_or_secret() {
    let (_scratch, site) = eventful(&[]);
    let page = visit(&format!("http://{}/", site.address));
    let [first, second] = [picky(1, 7), plain(2)].map(|wasm| sha256(&wasm));
    for words in [
        "<small>keep where n &lt; 100</small>",
        "IS NOT NULL</small><small>call stamp</small>",
        "<dt>Records in</dt><dd>3</dd>",
        "<dt>Rejected</dt><dd>2</dd>",
        "aria-label=\"Lag in files\"",
        "in/owner=…/1.csv:3",
        "stamp: 2 calls in ",
        "role=\"alert\" hidden",
        &first,
        &second,
    ] {
        assert!(page.contains(words), "`{words}` is not in:\n{page}");
    }
    for words in ["onerror", "not in 1", "trapped", "=ann", "hunter2", "http:", "//"] {
        assert!(!page.contains(words), "`{words}` is in:\n{page}");
    }
}

#[test]
fn on_request_it_shows_records_and_what_guests_said_as_text() {
    let (_scratch, site) = eventful(&["--show-records"]);
    let page = visit(&format!("http://{}/", site.address));
    let as_text = format!("<code>{}</code>", MARKUP.replace('<', "&lt;").replace('>', "&gt;"));
    assert!([&as_text, "stamp: not in 1", "trapped"].iter().all(|it| page.contains(it)), "{page}");
    assert!(!page.contains("<img") && !page.contains("hunter2"), "{page}");
}

/// Answers the `n`th request for `/` with `page(n)`, for as long as the tests run. Gives its port.
fn serve(page: impl Fn(&str, usize) -> String + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let mut pages = 0;
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            let kind = if path.ends_with(".js") { "javascript" } else { "html; charset=utf-8" };
            _ = write!(
                stream,
                "HTTP/1.0 200 OK\r\nContent-Type: text/{kind}\r\n\r\n{}",
                page(path, pages)
            );
            pages += usize::from(path == "/");
        }
    });
    port
}

#[test]
fn it_keeps_itself_up_to_date_and_says_when_the_job_is_gone() {
    let scratch = Scratch::with_job(&JOB.replace("stamp(n)", "1"));
    let site = Site::start(&scratch, &[]);
    let (before, script) = (site.get("/").1, site.get("/page.js").1);
    scratch.put("in/1.csv", "1\n");
    site.await_metric(&scratch, r#"records_in_total{source="s"}"#, 1.0);
    // The browser's clock runs ahead, so it is given the job's two pages in turn, and then none.
    let pages = [before, site.get("/").1];
    let port = serve(move |path, n| match path {
        "/page.js" => script.clone(),
        _ => pages.get(n).cloned().unwrap_or_default(),
    });
    let page = visit(&format!("http://127.0.0.1:{port}/"));
    assert!(page.contains("<dt>Records in</dt><dd>1</dd>"), "{page}");
    assert!(page.contains("role=\"alert\">The job does not answer"), "{page}");
}

#[test]
fn another_site_can_neither_fetch_it_nor_reach_it_under_its_own_name() {
    let scratch = Scratch::with_job(&JOB.replace("stamp(n)", "1"));
    let site = Site::start(&scratch, &[]);
    let script = format!(
        "for (const mode of ['cors', 'no-cors'])
           fetch('http://{}/metrics', {{mode}}).then(() => 'given', () => 'denied')
             .then(outcome => document.body.append(`[${{outcome}}]`))",
        site.address
    );
    let port = serve(move |_, _| format!("<body><script>{script}</script>"));
    assert!(visit(&format!("http://other.example:{port}/")).contains("[denied][denied]"));

    let rebound = visit(&format!("http://{}/", site.address.replace("127.0.0.1", "other.example")));
    assert!(rebound.contains("does not answer to that name") && !rebound.contains("Flow"));
}
