//! Runs a kubeconfig's `exec` credential plugin, as kubectl does: once, and again only when its token has expired.
//!
//! kube would run it three times for each client, and would put its output, which may hold a token, into the error.

use std::io::IsTerminal;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bumpalo::Bump;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde_json::json;

/// A token is renewed this long before it expires, and a renewal that failed is tried again after as long.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum PluginError {
    #[error("cannot run the credential plugin {command}: {cause}{hint}")]
    CannotRun { command: String, cause: std::io::Error, hint: String },
    #[error("the credential plugin {command} failed ({status})")]
    Failed { command: String, status: ExitStatus },
    #[error("the credential plugin {command} did not print an ExecCredential with a token or a certificate")]
    NoCredential { command: String },
}

/// The `status` of an ExecCredential.
struct Credential {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    renew_at: Option<Timestamp>,
}

#[derive(Clone)]
pub struct CredentialPlugin {
    config: Arc<ExecConfig>,
    credential: Arc<Mutex<Credential>>,
}

impl CredentialPlugin {
    /// Takes the plugin out of `user` and runs it. A certificate from the plugin becomes the user's.
    pub fn start(user: &mut AuthInfo) -> Result<Option<Self>, PluginError> {
        // To kubectl, an empty field is the same as none.
        user.token.take_if(|token| token.expose_secret().is_empty());
        user.token_file.take_if(|file| file.is_empty());
        user.username.take_if(|name| name.is_empty());
        let Some(config) = user.exec.take() else { return Ok(None) };
        // kubectl prefers the credentials that the kubeconfig holds itself.
        if user.token.is_some() || user.token_file.is_some() || user.username.is_some() {
            return Ok(None);
        }
        let credential = run(&config)?;
        if !credential.client_certificate_data.is_empty() {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(&credential.client_certificate_data));
            user.client_key_data = Some(BASE64_STANDARD.encode(&credential.client_key_data).into());
        }
        Ok(Some(Self { config: config.into(), credential: Mutex::new(credential).into() }))
    }

    /// If a token cannot be renewed, the old one is sent, and the API server's refusal asks the user to log in again.
    pub fn authorize(&self, headers: &mut HeaderMap) {
        let mut credential = self.credential.lock();
        if credential.token.is_empty() {
            return;
        }
        if credential.renew_at.is_some_and(|time| time <= Timestamp::now()) {
            match run(&self.config) {
                Ok(renewed) => *credential = renewed,
                Err(_) => credential.renew_at = Some(Timestamp::now() + MARGIN),
            }
        }
        if let Ok(mut value) = HeaderValue::try_from(format!("Bearer {}", credential.token.trim())) {
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
    }
}

fn run(config: &ExecConfig) -> Result<Credential, PluginError> {
    let command = config.command.clone().unwrap_or_default();
    // Where stdin is a pipe, it holds the manifests that are being checked.
    let is_interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut request =
        json!({"apiVersion": config.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &config.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = config.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let output = Command::new(&command)
        .args(config.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        // Plugins ask the user to log in here.
        .stderr(Stdio::inherit())
        .output();
    match output {
        Ok(output) if output.status.success() => parse(&output.stdout).ok_or(PluginError::NoCredential { command }),
        Ok(output) => Err(PluginError::Failed { command, status: output.status }),
        Err(cause) => {
            let hint = config.install_hint.as_ref().map(|hint| format!("\n{}", hint.trim())).unwrap_or_default();
            Err(PluginError::CannotRun { command, cause, hint })
        }
    }
}

/// kubectl accepts YAML here as well as JSON.
fn parse(output: &[u8]) -> Option<Credential> {
    let arena = Bump::new();
    let document = model::yaml::parse(&arena, str::from_utf8(output).ok()?, 0).ok()?;
    let status = document.root.get("status");
    let expiry: Option<Timestamp> = status.str("expirationTimestamp").parse().ok();
    let credential = Credential {
        token: status.str("token").into(),
        client_certificate_data: status.str("clientCertificateData").into(),
        client_key_data: status.str("clientKeyData").into(),
        renew_at: expiry.and_then(|expiry| expiry.checked_sub(MARGIN).ok()),
    };
    (!credential.token.is_empty() || !credential.client_certificate_data.is_empty()).then_some(credential)
}
