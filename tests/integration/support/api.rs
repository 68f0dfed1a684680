//! Thousands of requests to an API server, with each one's own warnings, through `kubectl proxy`.

pub mod dry_run;

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use serde_json::Value;

use super::run::command;
use super::{Folder, eventually};

/// What Pod Security had to say.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub code: u16,
    /// Without the prefix that the API server gives a webhook's denial.
    pub message: String,
    pub warnings: Vec<String>,
}

pub struct Api {
    proxy: Child,
    folder: Folder,
}

impl Api {
    /// `kubectl` is the command that runs kubectl against the wanted cluster, as its own process.
    pub fn through(kubectl: &str) -> Self {
        let folder = Folder::new();
        let socket = folder.path().join("socket");
        let proxy = command(&format!("exec {kubectl} proxy --unix-socket {}", socket.display()))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        eventually("kubectl proxy", || UnixStream::connect(&socket).is_ok());
        Self { proxy, folder }
    }

    fn exchange(&self, method: &str, path: &str, body: &str) -> String {
        let mut stream = UnixStream::connect(self.folder.path().join("socket")).unwrap();
        let media_type = if method == "PATCH" { "application/strategic-merge-patch+json" } else { "application/json" };
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: localhost\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    pub fn send(&self, method: &str, path: &str, body: &Value) -> Answer {
        let reply = self.exchange(method, path, &body.to_string());
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let message = serde_json::from_str::<Value>(body).unwrap()["message"].as_str().unwrap_or_default().to_owned();
        let warnings =
            head.lines().filter_map(|line| serde_json::from_str::<String>(line.strip_prefix("Warning: 299 - ")?).ok());
        Answer {
            code: head[9..12].parse().unwrap(),
            message: message.rsplit("denied the request: ").next().unwrap().into(),
            // The API server's own advice starts with a field's path.
            warnings: warnings
                .filter(|warning| {
                    !warning.starts_with("spec.")
                        && !warning.starts_with("metadata.")
                        && !warning.starts_with("template.")
                })
                .collect(),
        }
    }

    /// The status code and the body.
    pub fn get(&self, path: &str) -> (String, String) {
        let reply = self.exchange("GET", path, "");
        (reply[9..12].into(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    pub fn create(&self, object: &Value, query: &str) -> Answer {
        let (api_version, plural) =
            (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap().to_lowercase() + "s");
        let scope =
            object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        self.send(
            "POST",
            &format!("/{}/{api_version}/{scope}{plural}{query}", if api_version == "v1" { "api" } else { "apis" }),
            object,
        )
    }

    /// With the service account that its Pods need, rather than waiting for the controller to make it.
    pub fn create_namespace(&self, namespace: &Value) {
        assert_eq!(self.create(namespace, "").code, 201);
        let account = serde_json::json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace["metadata"]["name"]}});
        self.create(&account, "");
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        _ = self.proxy.kill();
        _ = self.proxy.wait();
    }
}
