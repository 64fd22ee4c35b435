//! Azure Blob Storage, on its emulator.

use std::process::Command;
use std::time::SystemTime;

use openssl::base64::encode_block;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use wasmhost_core::failure_point::VARIABLE;

use crate::harness::{BINARY, DONE, Scratch, UNUSABLE, finish, object_stores};
use crate::server::Server;

const LAKE: &str = "abfss://lake@dummy.dfs.core.windows.net";

fn create_container(server: &Server) {
    let now = chrono::DateTime::<chrono::Utc>::from(SystemTime::now());
    let date = format!("x-ms-date:{}", now.format("%a, %d %b %Y %T GMT"));
    let version = "x-ms-version:2023-11-03";
    let signed =
        format!("PUT{}{date}\n{version}\n/dummy/dummy/lake\nrestype:container", "\n".repeat(12));
    let key = PKey::hmac(b"dummysecret").unwrap();
    let signature =
        Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(signed.as_bytes());
    let login = format!("Authorization: SharedKey dummy:{}", encode_block(&signature.unwrap()));
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*", "--request", "PUT"]);
    curl.args([&date, version, &login].into_iter().flat_map(|header| ["--header", header]));
    finish(curl.arg(format!("http://{}/dummy/lake?restype=container", server.address)), b"")
        .exits(DONE);
}

#[test]
fn a_job_reads_writes_and_keeps_its_checkpoint_there_through_crashes() {
    let (server, scratch) = (Server::start("objects/azurite"), Scratch::new());
    let run = |line: String| {
        let mut command = scratch.command(BINARY);
        command.envs(object_stores(&server.address)).args(["run", "--once"]).args(line.split(' '));
        command
    };
    let read = || finish(&mut run(format!("--from {LAKE}/out.parquet")), b"");
    read().exits(UNUSABLE).says("there is no such bucket");
    create_container(&server);

    // The first is large enough to go up and come down in parts.
    let lines = [1000, 1, 1].map(|count| format!("{}\n", "x".repeat(9999)).repeat(count));
    for (text, point) in lines.iter().zip(["uploaded:2", "committed", "marked"]) {
        scratch.put(format!("in/{point}"), text);
        finish(&mut run(format!("--from in --to {LAKE}/in.txt")), b"").exits(DONE);
        let copy = || {
            run(format!("--from {LAKE}/in.txt --to {LAKE}/out.parquet --checkpoint {LAKE}/ckpt"))
        };
        finish(copy().env(VARIABLE, point), b"").crashes();
        finish(&mut copy(), b"").exits(DONE);
    }
    assert_eq!(read().exits(DONE).rows().len(), 1002);
}
