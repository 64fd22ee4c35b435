//! Stands between a job and MinIO, and mistreats the requests that a test picks.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::server::MINIO;

#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    Delay,
    /// It does not reach the store.
    Drop,
    /// With this status and this code.
    Refuse(u16, &'static str),
    /// It takes effect, and the job hears otherwise.
    DropAnswer,
    FailAnswer,
    CutAnswer,
}

pub const THROTTLE: Fate = Fate::Refuse(503, "SlowDown");
pub const FAULTS: [Fate; 6] =
    [Fate::Delay, Fate::Drop, THROTTLE, Fate::DropAnswer, Fate::FailAnswer, Fate::CutAnswer];

pub struct Proxy {
    pub address: String,
    /// The first line of each request so far.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// `fate` is given the first line of each request.
    pub fn start(fate: impl Fn(&str) -> Fate + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (fate, requests) = (Arc::new(fate), proxy.requests.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (fate, requests) = (fate.clone(), requests.clone());
                let judge = move |line: &str| {
                    requests.lock().unwrap().push(line.into());
                    fate(line)
                };
                thread::spawn(move || serve(client, judge));
            }
        });
        proxy
    }

    /// One that mistreats a request in five.
    pub fn flaky(seed: u64) -> Self {
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        Self::start(move |_| {
            FAULTS.get(random.lock().unwrap().usize(..30)).copied().unwrap_or(Fate::Pass)
        })
    }

    pub fn count(&self, words: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|line| line.contains(words)).count()
    }
}

fn error(status: u16, code: &str) -> String {
    format!("HTTP/1.1 {status} No\r\nConnection: close\r\n\r\n<Error><Code>{code}</Code></Error>")
}

fn serve(mut client: TcpStream, judge: impl Fn(&str) -> Fate) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&client), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let fate = judge(head.lines().next().unwrap_or_default());
    match fate {
        Fate::Drop => return Ok(()),
        Fate::Refuse(status, code) => return client.write_all(error(status, code).as_bytes()),
        Fate::Delay => thread::sleep(Duration::from_millis(100)),
        _ => {}
    }
    let (mut store, mut answer) = (TcpStream::connect(&MINIO.address)?, Vec::new());
    let head = head.replace("\r\n\r\n", "\r\nConnection: close\r\n\r\n");
    store.write_all(&[head.as_bytes(), &body].concat())?;
    store.read_to_end(&mut answer)?;
    match fate {
        Fate::DropAnswer => Ok(()),
        Fate::FailAnswer => client.write_all(error(500, "InternalError").as_bytes()),
        Fate::CutAnswer => client.write_all(&answer[..answer.len().saturating_sub(3)]),
        _ => client.write_all(&answer),
    }
}
