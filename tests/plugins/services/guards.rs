//! What a grant of hosts does not allow.

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;
use openssl::x509::extension::SubjectAlternativeName;

use super::server::{Answer, Server};
use super::{GET, granting};
use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish};

#[track_caller]
fn assert_reasons(scratch: &Scratch, expected: &[&str]) {
    let reasons = scratch.refusals();
    let all_match = reasons.iter().zip(expected).all(|(reason, words)| reason.contains(words));
    assert!(all_match && reasons.len() == expected.len(), "{reasons:#?}");
}

#[test]
fn without_a_grant_the_error_names_the_sandbox_and_the_grant() {
    let server = Server::echo();
    let scratch = Scratch::calling(GET, "");
    scratch.put_urls("a", [server.url("/")]);
    scratch.once().exits(SOME_REJECTED).says("the sandbox denies").says(&granting(server.address));
    assert_eq!(server.connections(), 0);
}

#[test]
fn no_redirect_lookalike_or_proxy_leads_to_another_port() {
    let other = Server::echo();
    let away = other.url("/");
    let server = Server::start(move |request| match request.path.as_str() {
        "/away" => Answer::redirect(&away),
        "/near" => Answer::redirect("/here"),
        path => Answer::ok(path),
    });
    let (granted, proxy) = (server.address, other.url(""));
    let clauses = format!("OPTIONS (http_proxy = '{proxy}') {}", granting(granted));
    let scratch = Scratch::calling(GET, clauses);
    let urls = [
        server.url("/near"),
        server.url("/away"),
        format!("http://{granted}@{}/", other.address),
        format!("http://{}#@{granted}/", other.address),
        format!("http://localhost:{}/", granted.port()),
    ];
    scratch.put_urls("a", urls);
    let proxies = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &proxy));
    scratch.once_from_source(|command| command.envs(proxies)).exits(SOME_REJECTED);
    assert_eq!(scratch.replies(), ["/here"]);
    assert_reasons(&scratch, &["denies", "has a user name", "denies", "denies"]);
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_name_is_matched_whole_in_any_case_and_its_private_address_needs_a_grant_too() {
    let server = Server::echo();
    let port = server.address.port();
    // Any other address of that name would be passed over, since it is not granted.
    let both = granting(format!("localhost:{port}, {}", server.address));
    let scratch = Scratch::calling(GET, both);
    let hosts = ["LocalHost", "localhost.", "a.localhost", "localhost.localhost"];
    scratch.put_urls("a", hosts.map(|host| format!("http://{host}:{port}/a")));
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.replies(), ["/a"]);
    assert_reasons(&scratch, &["add GRANT"; 3]);

    let (grant, url) = (format!("hosts=localhost:{port}"), format!("http://localhost:{port}/"));
    let call = scratch.plugin(&["call", "p.wasm", "get", &url, "--grant", &grant]);
    call.exits(SOME_REJECTED).says("which has the private address");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_guest_cannot_choose_the_host_header_or_send_while_it_starts() {
    let server = Server::echo();
    let source = "
import os
from urllib.request import Request, urlopen
try:
    early = urlopen(os.environ.get('url', 'data:,')).read().decode()
except OSError as error:
    early = str(error)
def get(url: str) -> str:
    urlopen(Request(url, b'body', {'Host': 'admin.localhost', 'Content-Length': '1'}))
    return early";
    let clauses =
        format!("OPTIONS (url = '{}') {}", server.url("/early"), granting(server.address));
    let scratch = Scratch::calling(source, clauses);
    scratch.put_urls("a", [server.url("/")]);
    scratch.once().exits(DONE);
    assert!(scratch.replies()[0].as_str().unwrap().contains("while a plugin starts"));
    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    let hosts = Vec::from_iter(request.headers.iter().filter(|it| it.starts_with("host:")));
    assert_eq!((hosts, &*request.body), (vec![&format!("host: {}", server.address)], "body"));
}

#[test]
fn a_huge_or_endless_reply_costs_only_its_record_and_no_secret_is_told() {
    let server = Server::start(|request| match &request.path[..2] {
        "/h" => Answer::Endless("HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n"),
        "/e" => Answer::Endless("HTTP/1.1 200 OK\r\n\r\n"),
        path => Answer::ok(path),
    });
    let scratch = Scratch::calling(GET, granting(server.address));
    scratch
        .put_urls("a", ["/h", "/e", "/a"].map(|path| server.url(&format!("{path}?key=hunter2"))));
    let log = scratch.once_from_source(|it| it.env("WASMHOST_LOG", "debug")).exits(SOME_REJECTED);
    assert_eq!(scratch.replies(), ["/a"]);
    assert_reasons(&scratch, &["the body of the reply is over the limit of 16 MiB"; 2]);
    assert!(!log.stderr.contains("hunter2"), "{}", log.stderr);
}

#[test]
fn a_setting_is_masked_as_a_query_would_spell_it() {
    let source = "
import os
from urllib.parse import urlencode
def get(_: str) -> str:
    raise OSError(urlencode({'key': os.environ['key']}))";
    let scratch = Scratch::calling(source, "OPTIONS (key = 'a/b+c==')");
    scratch.put_urls("a", [String::new()]);
    scratch.once().exits(SOME_REJECTED).says("key=***");
}

/// A server's side of TLS with a new certificate for `localhost`, and that certificate.
fn certified() -> Result<(SslAcceptor, Vec<u8>), ErrorStack> {
    let group = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    let (key, mut draft) = (PKey::from_ec_key(EcKey::generate(&group)?)?, X509::builder()?);
    let mut name = openssl::x509::X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, "test")?;
    let name = name.build();
    draft.set_version(2)?;
    draft.set_subject_name(&name)?;
    draft.set_issuer_name(&name)?;
    draft.set_pubkey(&key)?;
    draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
    draft.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    let names =
        SubjectAlternativeName::new().dns("localhost").build(&draft.x509v3_context(None, None))?;
    draft.append_extension(names)?;
    draft.sign(&key, MessageDigest::sha256())?;
    let (certificate, mut tls) =
        (draft.build(), SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?);
    tls.set_private_key(&key)?;
    tls.set_certificate(&certificate)?;
    Ok((tls.build(), certificate.to_pem()?))
}

#[test]
fn https_needs_a_trusted_certificate_for_the_name_in_the_url() {
    let (tls, certificate) = certified().unwrap();
    let server = Server::with_tls(Some(tls), |_| Answer::ok("private"));
    let (scratch, port) = (Scratch::calling(GET, ""), server.address.port());
    scratch.put("trusted.pem", certificate);
    scratch.put("other.pem", certified().unwrap().1);
    let call = |host: &str, roots: &str| {
        let mut command = scratch.command(BINARY);
        command.args(["plugin", "call", "p.wasm", "get", &format!("https://{host}:{port}/")]);
        command.args(["--grant", &format!("hosts=localhost:{port}, {}", server.address)]);
        finish(command.env("SSL_CERT_FILE", roots), b"")
    };
    assert_eq!(call("localhost", "trusted.pem").exits(DONE).rows(), ["private"]);
    call("localhost", "other.pem").exits(SOME_REJECTED).says("untrusted certificate");
    call("127.0.0.1", "trusted.pem").exits(SOME_REJECTED).says("IP address mismatch");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_grant_that_would_not_mean_what_it_says_is_refused() {
    for (grants, words) in [
        ("hosts = '*.example.org'", "is not a host such as"),
        ("hosts = 'example.org/v1'", "is not a host such as"),
        ("hosts = 'example.org', concurrency = 257", "over the limit of 256"),
        ("trialCalls = true", "needs `hosts`"),
    ] {
        let scratch = Scratch::with_job(&super::job("strlen.wasm", format!("GRANT ({grants})")));
        finish(scratch.command(BINARY).args(["check", "job.sql"]), b"").exits(UNUSABLE).says(words);
    }
}
