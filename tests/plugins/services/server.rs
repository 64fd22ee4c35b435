//! A service on loopback, whose every byte a test chooses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use openssl::ssl::SslAcceptor;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Each line is in lower case.
    pub headers: Vec<String>,
    pub body: String,
}

pub enum Answer {
    /// A status, perhaps with further lines of the head after it, and a body.
    With(String, String),
    /// This text, and then a body without an end.
    Endless(&'static str),
    Silence,
}

pub struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    listening: Option<JoinHandle<()>>,
}

struct Shared {
    answer: Box<dyn Fn(&Request) -> Answer + Send + Sync>,
    tls: Option<SslAcceptor>,
    requests: Mutex<Vec<Request>>,
    connections: AtomicUsize,
    is_down: AtomicBool,
}

impl Answer {
    pub fn ok(body: &str) -> Self {
        Self::With("200 OK".into(), body.into())
    }

    pub fn status(status: u16) -> Self {
        Self::With(format!("{status} No"), String::new())
    }

    pub fn redirect(to: &str) -> Self {
        Self::With(format!("302 Found\r\nLocation: {to}"), String::new())
    }
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::with_tls(None, answer)
    }

    /// One that answers each request with its path.
    pub fn echo() -> Self {
        Self::start(|request| Answer::ok(&request.path))
    }

    pub fn with_tls(
        tls: Option<SslAcceptor>,
        answer: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let (requests, connections, is_down) = Default::default();
        let shared =
            Arc::new(Shared { answer: Box::new(answer), tls, requests, connections, is_down });
        let mut server = Self { address: ([127, 0, 0, 1], 0).into(), shared, listening: None };
        server.come_up();
        server
    }

    /// Listens, at the address that it had before if it had one.
    pub fn come_up(&mut self) {
        let (listener, shared) =
            (TcpListener::bind(self.address).unwrap(), Arc::clone(&self.shared));
        self.address = listener.local_addr().unwrap();
        shared.is_down.store(false, SeqCst);
        self.listening = Some(thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.is_down.load(SeqCst))
            {
                shared.connections.fetch_add(1, SeqCst);
                let shared = Arc::clone(&shared);
                thread::spawn(move || match &shared.tls {
                    Some(tls) => shared.serve(tls.accept(stream).map_err(io::Error::other)?),
                    None => shared.serve(stream),
                });
            }
        }));
    }

    /// Refuses connections, and answers no more on those that it has.
    pub fn go_down(&mut self) {
        self.shared.is_down.store(true, SeqCst);
        if let Some(listening) = self.listening.take() {
            drop(TcpStream::connect(self.address));
            listening.join().unwrap();
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.go_down();
    }
}

impl Shared {
    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        while let Some(request) = read(&mut reader).filter(|_| !self.is_down.load(SeqCst)) {
            self.requests.lock().unwrap().push(request.clone());
            let stream = reader.get_mut();
            match (self.answer)(&request) {
                Answer::With(head, body) => {
                    let length = body.len();
                    let all = format!("HTTP/1.1 {head}\r\nContent-Length: {length}\r\n\r\n{body}");
                    stream.write_all(all.as_bytes())?;
                }
                Answer::Endless(head) => {
                    stream.write_all(head.as_bytes())?;
                    loop {
                        stream.write_all(&[b'x'; 1 << 16])?;
                    }
                }
                Answer::Silence => {}
            }
        }
        Ok(())
    }
}

fn read(reader: &mut impl BufRead) -> Option<Request> {
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next()?;
    let headers = Vec::from_iter(lines.map(|line| line.to_lowercase()));
    let length = headers.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let body = io::read_to_string(reader.take(length.unwrap_or(0))).ok()?;
    let mut words = first.split(' ').map(String::from);
    Some(Request { method: words.next()?, path: words.next()?, headers, body })
}
