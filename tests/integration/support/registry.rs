//! A real registry of the test's own, with real cosign to sign what is in it.

use std::process::{Child, Stdio};
use std::time::Duration;

use cluster::certificate;
use registry::sha256;
use serde_json::{Value, json};

use super::run::command;
use super::{Folder, Run, eventually, program};

/// Where both the cluster's Pods and this process reach a server.
pub const NODE: &str = "10.88.0.1";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Registry {
    pub host: String,
    pub folder: Folder,
    process: Child,
}

impl Registry {
    pub fn start(address: &str) -> Self {
        Self::start_with(address, |_| json!({}))
    }

    /// A second front for the same content, with TLS from `ca.crt` in its folder, for `alice` with the password `hunter2`.
    pub fn behind_password(&self, address: &str) -> Self {
        let configure = |folder: &Folder| {
            let issued = certificate::issue(address, Duration::from_secs(3600)).unwrap();
            folder.write("ca.crt", issued.ca);
            let passwords = folder.write("passwords", folder.sh("htpasswd -nbB -C 4 alice hunter2").ok().out);
            json!({
                "storage": {"filesystem": {"rootdirectory": self.folder.path().join("store")}},
                "auth": {"htpasswd": {"realm": "test", "path": passwords}},
                "http": {"tls": {"certificate": folder.write("tls.crt", issued.certificate), "key": folder.write("tls.key", issued.key)}},
            })
        };
        Self::start_with(address, configure)
    }

    fn start_with(address: &str, configure: impl FnOnce(&Folder) -> Value) -> Self {
        ["docker-registry", "crane", "cosign"].into_iter().for_each(program);
        let (folder, host) =
            (Folder::new(), std::net::TcpListener::bind((address, 0)).unwrap().local_addr().unwrap().to_string());
        let storage = json!({"filesystem": {"rootdirectory": folder.path().join("store")}});
        let mut settings =
            json!({"version": "0.1", "log": {"level": "error"}, "storage": storage, "http": {"addr": host}});
        json_patch::merge(&mut settings, &configure(&folder));
        let script = format!(
            "exec docker-registry serve {} >{} 2>&1",
            folder.write("config.yml", settings.to_string()),
            folder.write("log", "")
        );
        let process = command(&script).stdin(Stdio::null()).spawn().unwrap();
        eventually("the registry", || std::net::TcpStream::connect(&host).is_ok());
        Self { host, folder, process }
    }

    /// The configuration's entry for it.
    pub fn entry(&self) -> Value {
        json!({"host": self.host, "insecure": true})
    }

    /// How many requests this program has made for a path with this in it.
    pub fn requests(&self, part: &str) -> usize {
        self.folder
            .read("log")
            .lines()
            .filter(|line| line.contains("\"kubectl-safeguards/") && line.contains(part))
            .count()
    }

    pub fn push_blob(&self, repository: &str, media_type: &str, bytes: &[u8]) -> Value {
        let digest = sha256(bytes);
        self.folder.write("blob", bytes);
        let upload = format!(
            "curl -sf -X POST -o /dev/null -w '%header{{location}}' http://{}/v2/{repository}/blobs/uploads/",
            self.host
        );
        self.folder.sh(&format!("curl -sf -T blob \"$({upload})&digest={digest}\"")).ok();
        json!({"mediaType": media_type, "digest": digest, "size": bytes.len()})
    }

    /// Returns its descriptor.
    pub fn push_manifest(&self, name: &str, mut manifest: Value) -> Value {
        let (repository, tag) = name.split_once(':').unwrap();
        manifest["schemaVersion"] = 2.into();
        if manifest["mediaType"].is_null() {
            manifest["mediaType"] = MANIFEST.into();
            manifest["config"] = self.push_blob(repository, "application/vnd.oci.image.config.v1+json", b"{}");
        }
        let (text, media_type) = (manifest.to_string(), manifest["mediaType"].as_str().unwrap());
        self.folder.write("manifest", &text);
        self.folder
            .sh(&format!(
                "curl -sf -T manifest -H 'Content-Type: {media_type}' http://{}/v2/{repository}/manifests/{tag}",
                self.host
            ))
            .ok();
        json!({"mediaType": media_type, "digest": sha256(text.as_bytes()), "size": text.len()})
    }

    /// Returns the reference of `REPOSITORY:latest`, whose digest is like no other's.
    pub fn push_image(&self, repository: &str) -> String {
        let layer = self.push_blob(repository, "application/vnd.oci.image.layer.v1.tar", repository.as_bytes());
        self.push_manifest(&format!("{repository}:latest"), json!({"layers": [layer]}));
        format!("{}/{repository}:latest", self.host)
    }

    pub fn push_module(&self, repository: &str, wasm: &[u8]) -> String {
        let layer = self.push_blob(repository, "application/vnd.wasm.content.layer.v1+wasm", wasm);
        self.push_manifest(&format!("{repository}:v1"), json!({"layers": [layer]}));
        format!("{}/{repository}:v1", self.host)
    }

    pub fn crane(&self, arguments: &str) -> String {
        self.folder.sh(&format!("crane --insecure {arguments}")).ok().out.trim().into()
    }

    pub fn cosign(&self, arguments: &str) -> Run {
        self.folder.sh(&format!("COSIGN_PASSWORD= HOME=$PWD cosign {arguments}"))
    }

    /// Makes a pair, and returns the public key.
    pub fn key(&self, name: &str) -> String {
        self.cosign(&format!("generate-key-pair --output-key-prefix {name}")).ok();
        self.folder.read(&format!("{name}.pub"))
    }

    pub fn sign(&self, image: &str, key: &str, flags: &str) {
        self.cosign(&format!("sign {OFFLINE} --key {key}.key {flags} {image}")).ok();
    }

    /// Puts one image's signatures, of either format, where another's are looked for.
    pub fn copy_signatures(&self, from: &str, to: &str) {
        let [from, to] =
            [from, to].map(|image| image.replace("latest", &self.crane(&format!("digest {image}")).replace(':', "-")));
        let copy =
            |suffix: &str| self.folder.sh(&format!("crane --insecure copy {from}{suffix} {to}{suffix}")).code == 0;
        assert!(copy("") | copy(".sig"));
    }
}

pub const OFFLINE: &str = "--yes --use-signing-config=false --tlog-upload=false --allow-http-registry";
/// The flags for cosign's bundles, and for its older `.sig` tags.
pub const FORMATS: [(&str, &str); 2] = [("bundle", ""), ("older", "--new-bundle-format=false")];

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
