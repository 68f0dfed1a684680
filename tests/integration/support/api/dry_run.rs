//! Server-side dry runs as any user.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::Value;

use super::Api;

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub groups: &'static [&'static str],
}

impl User {
    /// The groups decide what RBAC allows, and the name decides whom the safeguards trust.
    pub fn new(name: &str, groups: &'static [&'static str]) -> Self {
        Self { name: name.into(), groups }
    }

    /// With the groups and the rights that the real controller has.
    pub fn controller(name: &str) -> Self {
        Self::new(&format!("system:serviceaccount:kube-system:{name}"), &[])
    }

    pub fn flags(&self) -> String {
        let groups = self.groups.iter().map(|group| format!(" --as-group {group}"));
        format!("--as {}{}", self.name, groups.collect::<String>())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    Update,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    /// The object as it would be stored, or else a `Status`.
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_admitted(&self) -> bool {
        self.code < 300
    }

    /// Why it was refused.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

impl Api {
    pub fn dry_run(&self, verb: Verb, object: &Value, user: &User) -> Reply {
        let target = match verb {
            Verb::Create => format!("POST {}", collection_of(object)),
            Verb::Update => format!("PUT {}/{}", collection_of(object), object["metadata"]["name"].as_str().unwrap()),
        };
        let body = object.to_string();
        let mut lines = vec![
            format!("{target}?dryRun=All HTTP/1.0"),
            "Host: localhost".into(),
            "Content-Type: application/json".into(),
            format!("Content-Length: {}", body.len()),
            format!("Impersonate-User: {}", user.name),
        ];
        lines.extend(user.groups.iter().map(|group| format!("Impersonate-Group: {group}")));
        lines.extend([String::new(), body]);

        // The proxy keeps its own connection to the API server open, so this one costs next to nothing.
        let mut stream = UnixStream::connect(self.folder.path().join("socket")).unwrap();
        stream.write_all(lines.join("\r\n").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let warnings = head.lines().filter_map(|line| line.strip_prefix("Warning: 299 - "));
        Reply {
            code: head.split(' ').nth(1).unwrap().parse().unwrap(),
            body: serde_json::from_str(body).unwrap_or_else(|error| panic!("{error}\n{reply}")),
            warnings: warnings.map(|quoted| serde_json::from_str(quoted).unwrap()).collect(),
        }
    }
}

fn collection_of(object: &Value) -> String {
    let mut path = match object["apiVersion"].as_str().unwrap() {
        "v1" => "/api/v1".to_owned(),
        api_version => format!("/apis/{api_version}"),
    };
    if let Some(namespace) = object["metadata"]["namespace"].as_str() {
        path += &format!("/namespaces/{namespace}");
    }
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    format!("{path}/{kind}{}", if kind.ends_with('s') { "es" } else { "s" })
}
