//! A plain HTTP server that a test plays itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
}

pub struct HttpServer {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    /// `answer` gives the status with any header lines, and the body. With `None`, the client is kept waiting.
    pub fn start(host: &str, answer: impl Fn(&Request) -> Option<(String, Vec<u8>)> + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind((host, 0)).unwrap(), Arc::new(answer));
        let server = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, answer, mut reader) = (requests.clone(), answer.clone(), BufReader::new(stream));
                std::thread::spawn(move || {
                    // A client tries TLS first.
                    reader.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
                    let head: Vec<String> =
                        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
                    let (path, head) = (head[0].split(' ').nth(1)?.to_owned(), head.join("\n").to_lowercase());
                    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                    let mut request = Request { path, head, body: vec![0; length.unwrap_or(0)] };
                    reader.read_exact(&mut request.body).ok()?;
                    requests.lock().unwrap().push(request.clone());
                    let Some((status, body)) = answer(&request) else {
                        return reader.read_to_end(&mut Vec::new()).ok().map(drop);
                    };
                    let head =
                        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                    reader.get_mut().write_all(&[head.as_bytes(), &body].concat()).ok()
                });
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
