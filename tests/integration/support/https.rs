//! A small HTTPS client that can also misbehave, and a standalone server to point it at.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::certificate;
use cluster::registration::Token;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use super::cluster::ours;
use super::run::command;
use super::{Folder, eventually};

#[derive(Clone)]
pub struct Endpoint {
    pub address: String,
    host: String,
    tls: Arc<ClientConfig>,
    /// It goes before every path.
    prefix: String,
}

impl Endpoint {
    pub fn new(address: &str, host: &str, ca: &[u8]) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificate::parse_all(ca));
        let builder = ClientConfig::builder_with_provider(cluster::crypto_provider());
        let tls =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        Self { address: address.into(), host: host.into(), tls: tls.into(), prefix: String::new() }
    }

    /// One of the installed webhook's Pods.
    pub fn of_replica(pod: &Value) -> Self {
        let ca = ours().get("secret safeguards-tls")["data"]["ca.crt"].take();
        let ca = BASE64_STANDARD.decode(ca.as_str().unwrap()).unwrap();
        let address = format!("{}:10250", pod["status"]["podIP"].as_str().unwrap());
        Self::new(&address, "safeguards.safeguards-system.svc", &ca)
    }

    /// With the token that is in a registered path.
    pub fn with_token_of(&self, path: &str) -> Self {
        Self { prefix: path.strip_suffix(Token::split_from(path).1).unwrap().into(), ..self.clone() }
    }

    pub fn connect(&self) -> Connection {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let session = ClientConnection::new(self.tls.clone(), self.host.clone().try_into().unwrap()).unwrap();
        Connection { stream: BufReader::new(StreamOwned::new(session, socket)), prefix: self.prefix.clone() }
    }

    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        self.connect().post(path, body.as_ref())
    }

    /// The `response` of a review's answer.
    pub fn review(&self, path: &str, review: impl ToString) -> Value {
        let (status, body) = self.post(path, review.to_string());
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["response"].take()
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let mut connection = self.connect();
        connection.send(&format!("GET {path}"), 0, b"");
        connection.receive()
    }
}

pub struct Connection {
    stream: BufReader<StreamOwned<ClientConnection, TcpStream>>,
    prefix: String,
}

impl Connection {
    /// `length` is what the head announces, which need not be the truth.
    pub fn send(&mut self, request_line: &str, length: usize, body: &[u8]) {
        let request_line = request_line.replacen(' ', &format!(" {}", self.prefix), 1);
        let head = format!("{request_line} HTTP/1.1\r\nHost: webhook\r\nContent-Length: {length}\r\n\r\n");
        self.write(&[head.as_bytes(), body].concat());
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.get_mut().write_all(bytes).unwrap();
        self.stream.get_mut().flush().unwrap();
    }

    pub fn receive(&mut self) -> (u16, String) {
        let head: Vec<String> =
            self.stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        let mut body = vec![0; length];
        self.stream.read_exact(&mut body).unwrap();
        (head[0][9..12].parse().unwrap(), String::from_utf8(body).unwrap())
    }

    pub fn post(&mut self, path: &str, body: &[u8]) -> (u16, String) {
        self.send(&format!("POST {path}"), body.len(), body);
        self.receive()
    }
}

pub struct Server {
    pub process: Child,
    pub endpoint: Endpoint,
    pub folder: Folder,
}

impl Server {
    pub fn start(flags: &str) -> Self {
        Self::start_with("", flags)
    }

    /// `variables` is like `A=1 B=2`.
    pub fn start_with(variables: &str, flags: &str) -> Self {
        let (folder, issued) = (Folder::new(), certificate::issue("localhost", Duration::from_secs(3600)).unwrap());
        let (certificate, key) = (folder.write("tls.crt", issued.certificate), folder.write("tls.key", issued.key));
        let log = folder.write("log", "");
        folder.write("ca.crt", &issued.ca);
        let script = format!(
            "exec env {variables} kubectl-safeguards serve --listen 127.0.0.1:0 --tls-cert {certificate} --tls-key {key} {flags} 2>{log}"
        );
        let process = command(&script).stdin(Stdio::null()).spawn().unwrap();
        let listening = || {
            folder
                .read("log")
                .split_inclusive('\n')
                .find(|it| it.contains("listening") || it.starts_with("error"))
                .map(String::from)
        };
        eventually("the server's start", || listening().is_some_and(|line| line.ends_with('\n')));
        let started: Value =
            serde_json::from_str(&listening().unwrap()).unwrap_or_else(|_| panic!("{}", folder.read("log")));
        Self {
            process,
            endpoint: Endpoint::new(started["address"].as_str().unwrap(), "localhost", issued.ca.as_bytes()),
            folder,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub fn resident_kibibytes(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim_end_matches("kB").trim().parse().unwrap()
}
