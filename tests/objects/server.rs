//! A MinIO of the tests' own, and a client that is not ours.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use regex::Regex;
use tempfile::NamedTempFile;

use crate::server::Server;

pub static MINIO: LazyLock<Server> = LazyLock::new(|| {
    let server = Server::start("objects/minio");
    server.wait_until(|| {
        curl().arg(format!("http://{}/lake", server.address)).output().unwrap().status.success()
    });
    server
});

/// A prefix in MinIO's bucket that no other test has.
pub struct Prefix(String);

fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*"]);
    curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "dummykey:dummysecret"]);
    curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    curl
}

#[track_caller]
fn answer(curl: &mut Command) -> Vec<u8> {
    let output = curl.output().unwrap();
    assert!(output.status.success(), "{curl:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn escape(text: &str, also_kept: &str) -> String {
    let is_kept = |byte: u8| {
        byte.is_ascii_alphanumeric() || format!("-._~{also_kept}").contains(byte as char)
    };
    let escape = |byte| if is_kept(byte) { (byte as char).into() } else { format!("%{byte:02X}") };
    text.bytes().map(escape).collect()
}

impl Prefix {
    pub fn fresh() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn url(&self) -> String {
        format!("s3://lake/{}", self.0)
    }

    fn http(&self, name: &str) -> String {
        format!("http://{}/lake/{}/{}", MINIO.address, self.0, escape(name, "/"))
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        self.put_all(&[name.into()], content);
    }

    /// Gives each of these objects the same content.
    pub fn put_all(&self, names: &[String], content: impl AsRef<[u8]>) {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(content.as_ref()).unwrap();
        let mut curl = curl();
        for name in names {
            curl.arg("--upload-file").arg(file.path()).arg(self.http(name));
        }
        answer(&mut curl);
    }

    /// Their contents, end to end.
    pub fn get_all(&self, names: &[String]) -> Vec<u8> {
        match names {
            [] => Vec::new(),
            _ => answer(curl().args(names.iter().map(|name| self.http(name)))),
        }
    }

    pub fn delete(&self, name: &str) {
        answer(curl().args(["--request", "DELETE", &self.http(name)]));
    }

    /// The name and the size of each object under `prefix`, of which there may be up to 1,000.
    pub fn list(&self, prefix: &str) -> Vec<(String, usize)> {
        static ENTRY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("<Key>[^/]*/(.*?)</Key>.*?<Size>(.*?)</Size>").unwrap());
        let prefix = escape(&format!("{}/{prefix}/", self.0), "");
        let url = format!("http://{}/lake?list-type=2&prefix={prefix}", MINIO.address);
        let xml = String::from_utf8(answer(curl().arg(url))).unwrap();
        ENTRY.captures_iter(&xml).map(|it| (it[1].into(), it[2].parse().unwrap())).collect()
    }

    /// The names of those that a plain reader sees.
    pub fn visible(&self, prefix: &str) -> Vec<String> {
        let names = self.list(prefix).into_iter().map(|(name, _)| name);
        names.filter(|name| !name.contains("/.")).collect()
    }
}
