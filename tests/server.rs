//! A real server on loopback, which one of the scripts among these tests starts.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::harness::{DONE, finish, repository};

pub struct Server {
    pub address: String,
    /// It kills the server when its input closes, so even a test that dies leaves nothing behind.
    _killer: Child,
}

impl Server {
    /// Runs the script at this path within `tests`, with a folder and a port.
    pub fn start(name: &str) -> Self {
        let script = repository("tests").join(name);
        finish(&mut Command::new(&script), b"").exits(DONE);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let killer = Command::new("sh")
            .args(["-c", r#""$0" "$@" & read -r _; kill -9 $!; wait; rm -rf "$1""#])
            .args([script, TempDir::new().unwrap().keep(), address.port().to_string().into()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let server = Self { address: address.to_string(), _killer: killer.unwrap() };
        server.wait_until(|| TcpStream::connect(address).is_ok());
        server
    }

    pub fn wait_until(&self, is_ready: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_ready() {
            assert!(began.elapsed() < Duration::from_secs(120), "no server at {}", self.address);
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
