//! Each language's way to send a request.
//!
//! Each `get` posts `é` with a key, and gives the reply's status, its header `x-mood` and its body.

use std::fs;

use super::server::{Answer, Server};
use super::{granting, job};
use crate::harness::{DONE, SOME_REJECTED, Scratch};

fn keeps_its_promises(scratch: &Scratch, plugin: &str) {
    let stranger = Server::echo();
    let away = stranger.url("/");
    let server = Server::start(move |request| match request.path.as_str() {
        "/near" => Answer::redirect("/here"),
        "/away" => Answer::redirect(&away),
        path => {
            let status = if path == "/gone" { "404 Not Found" } else { "200 OK" };
            let has_key = request.headers.contains(&"x-key: k".into());
            let body = format!("{} {path} {has_key} {}", request.method, request.body);
            Answer::With(format!("{status}\r\nX-Mood: calm"), body)
        }
    });
    scratch.put("job.sql", job(plugin, granting(server.address)));
    scratch.put_urls("a", ["/a?b=c", "/near", "/away", "/gone"].map(|path| server.url(path)));
    scratch.once_from_source(|it| it).exits(SOME_REJECTED).says(&granting(stranger.address));
    assert_eq!(
        scratch.replies(),
        ["200 calm POST /a?b=c true é", "200 calm GET /here true ", "404 calm POST /gone true é"]
    );
    assert_eq!(stranger.connections(), 0);
}

fn source_keeps_its_promises(file: &str, source: &str) {
    let scratch = Scratch::new();
    scratch.put(file, source);
    keeps_its_promises(&scratch, file);
}

fn project_keeps_its_promises(language: &str, file: &str, source: &str) {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "get", "--lang", language]).exits(DONE);
    fs::write(scratch.path("get").join(file), source).unwrap();
    keeps_its_promises(&scratch, "get");
}

#[test]
fn python_has_urlopen() {
    let source = "
from urllib.error import HTTPError
from urllib.request import Request, urlopen
def get(url: str) -> str:
    try:
        reply = urlopen(Request(url, data='é'.encode(), headers={'X-Key': 'k'}))
        assert reply.status == 200
    except HTTPError as error:
        reply = error
    with reply:
        return f'{reply.status} {reply.headers[\"X-Mood\"]} {reply.read().decode()}'";
    source_keeps_its_promises("p.py", source);
}

#[test]
fn go_has_its_default_transport() {
    let source = r#"package p
        import ("fmt"; "io"; "net/http"; "strings")
        func Get(url string) (string, error) {
            request, _ := http.NewRequest("POST", url, strings.NewReader("é"))
            request.Header.Set("X-Key", "k")
            reply, err := http.DefaultClient.Do(request)
            if err != nil { return "", err }
            defer reply.Body.Close()
            body, err := io.ReadAll(reply.Body)
            return fmt.Sprintf("%d %s %s", reply.StatusCode, reply.Header.Get("X-Mood"), body), err
        }"#;
    source_keeps_its_promises("p.go", source);
}

#[test]
fn typescript_has_fetch_sync() {
    let source = "export function get(url: string): string {
        const reply = fetchSync(url, { method: 'POST', body: 'é', headers: { 'X-Key': 'k' } });
        return `${reply.status} ${reply.headers.get('X-Mood')} ${reply.text()}`;
    }";
    source_keeps_its_promises("p.ts", source);
}

#[test]
fn rust_has_a_module_of_the_sdk() {
    let source = r#"use wasmhost_sdk::{http::Request, udf};
        #[udf]
        fn get(url: &str) -> Result<String, String> {
            let reply = Request::new("POST", url).header("X-Key", "k").body("é").send()?;
            Ok(format!("{} {} {}", reply.status, reply.header("X-Mood").unwrap(), reply.text()))
        }"#;
    project_keeps_its_promises("rust", "src/lib.rs", source);
}

#[test]
fn c_has_one_function() {
    let source = r#"#include <stdio.h>
        #include "generated/plugin.h"
        bool exports_functions_get(plugin_string_t *url, plugin_string_t *result, plugin_string_t *error) {
          plugin_tuple2_string_string_t key;
          plugin_string_set(&key.f0, "X-Key");
          plugin_string_set(&key.f1, "k");
          wasmhost_plugin_http_request_t request = {.url = *url, .headers = {&key, 1}, .body = {(uint8_t *)"é", 2}};
          plugin_string_set(&request.method, "POST");
          wasmhost_plugin_http_response_t reply;
          bool is_answered = wasmhost_plugin_http_send(&request, &reply, error);
          plugin_string_free(url);
          if (!is_answered) return false;
          char text[100];
          plugin_string_t mood = reply.headers.ptr[0].f1;
          snprintf(text, sizeof text, "%d %.*s %.*s", reply.status, (int)mood.len, mood.ptr, (int)reply.body.len, reply.body.ptr);
          wasmhost_plugin_http_response_free(&reply);
          plugin_string_dup(result, text);
          return true;
        }"#;
    project_keeps_its_promises("c", "plugin.c", source);
}
