//! A master and two workers on loopback, each a process of its own.

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::{PATIENCE, set_up};
use crate::harness::Scratch;

pub struct Cluster {
    pub url: String,
    /// The master, and then the workers. Each dies with all that it has started when its input
    /// closes, so even a test that dies leaves nothing behind.
    processes: Vec<Child>,
    folder: Scratch,
    python: &'static Path,
}

impl Cluster {
    pub fn start(python: &'static Path) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (url, folder) = (format!("spark://127.0.0.1:{port}"), Scratch::new());
        folder.put("log", "");
        let mut cluster = Self { url: url.clone(), processes: Vec::new(), folder, python };
        cluster.launch("master.Master", &["--port", &port.to_string()]);
        cluster.wait_for("I have been elected leader", 1);
        for name in ["first", "second"] {
            let flags = ["--cores", "1", "--memory", "1g", "--work-dir", name, &url];
            cluster.launch("worker.Worker", &flags);
        }
        cluster.wait_for("Registering worker", 2);
        cluster
    }

    fn launch(&mut self, class: &str, flags: &[&str]) {
        let script = r#"setsid "$0" "$@" >>log 2>&1 & read -r _; kill -9 -$!; wait"#;
        let mut command: Command = self.folder.command("sh");
        set_up(&mut command, self.python)
            .args(["-c", script])
            .arg(self.python.with_file_name("spark-class"))
            .arg(format!("org.apache.spark.deploy.{class}"))
            .args(["--host", "127.0.0.1", "--webui-port", "0"])
            .args(flags)
            .env("SPARK_MASTER_OPTS", "-Dspark.master.rest.enabled=false")
            .env("SPARK_LOCAL_DIRS", self.folder.path("local"));
        self.processes.push(command.stdin(Stdio::piped()).spawn().unwrap());
    }

    fn wait_for(&self, words: &str, times: usize) {
        let is_said = || self.folder.read("log").matches(words).count() >= times;
        self.folder.wait_up_to(PATIENCE, words, is_said);
    }

    /// As by `kill -9`, with its executor.
    pub fn kill_a_worker(&mut self) {
        self.processes.pop().unwrap().wait().unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.processes.iter_mut().for_each(|process| _ = process.wait());
    }
}
