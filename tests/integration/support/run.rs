//! Runs shell commands with the binary under test on PATH, as a kubectl plugin must be.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

pub fn binary() -> PathBuf {
    std::env::var_os("SAFEGUARDS_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_kubectl-safeguards").into(), PathBuf::from)
}

pub fn command(script: &str) -> Command {
    let mut command = Command::new("bash");
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    command
        .args(["-o", "pipefail", "-c", script])
        .current_dir(super::repository())
        .env("PATH", path)
        .env("XDG_CACHE_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/cache"))
        .env_remove("RUST_BACKTRACE");
    if std::env::var_os("SAFEGUARDS_TEST_CLUSTER").is_none() {
        // Never the developer's own cluster.
        command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    }
    command
}

pub fn sh(script: &str) -> Run {
    piped(script, "")
}

pub fn piped(script: &str, input: impl AsRef<[u8]>) -> Run {
    let mut child =
        command(script).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(!err.contains("panicked"), "{script}\n{err}");
    Run { script: script.into(), code: output.status.code().unwrap_or(-1), out, err }
}

pub fn kubectl(arguments: &str) -> Run {
    sh(&format!("kubectl {arguments}"))
}

/// Through real kubectl.
pub fn safeguards(arguments: &str) -> Run {
    kubectl(&format!("safeguards {arguments}"))
}

/// `dry-run` on stdin, with no need for kubectl.
pub fn dry_run(input: impl AsRef<[u8]>, arguments: &str) -> Run {
    piped(&format!("kubectl-safeguards dry-run -f - {arguments}"), input)
}

pub struct Run {
    script: String,
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl std::fmt::Display for Run {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "$ {}\nexit {}\n{:.3000}\n{:.3000}", self.script, self.code, self.out, self.err)
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "expected {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.out.contains(text) && !self.err.contains(text), "did not expect {text:?}\n{self}");
        self
    }

    /// kubectl succeeded, and the webhook said nothing.
    #[track_caller]
    pub fn silent(self) -> Self {
        self.ok().never_says("Warning: [")
    }

    #[track_caller]
    pub fn warned(self, rule: &str) -> Self {
        self.ok().says(&format!("Warning: [{rule}] "))
    }

    #[track_caller]
    pub fn denied(self, rule: &str) -> Self {
        let denial = self.err.split_once("denied the request").map_or("", |(_, denial)| denial);
        assert!(self.code != 0 && denial.contains(&format!("[{rule}] ")), "expected a denial by {rule}\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    /// Each JSON value in the output, with lists flattened.
    pub fn objects(&self) -> Vec<Value> {
        let values = serde_json::Deserializer::from_str(&self.out).into_iter::<Value>().map(Result::unwrap);
        values.flat_map(|value| value["items"].as_array().cloned().unwrap_or_else(|| vec![value])).collect()
    }

    pub fn results(&self) -> Vec<Value> {
        self.json()["results"].as_array().unwrap().clone()
    }
}

pub fn rules_of(result: &Value) -> Vec<String> {
    result["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap().into()).collect()
}
