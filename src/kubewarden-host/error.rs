//! This crate's own errors. They reach users as the cause inside a [`HostError`] or a [`kubewarden::ModuleError`].

use std::sync::Arc;

use cluster::ApiError;
use kubewarden::HostError;
use registry::PullError;
use reqwest::StatusCode;
use tokio::task::JoinError;
use wasm::WasmError;

/// Why a request to a registry failed, from finding its credentials to reading its answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    SecretUnreadable(#[from] ApiError),
    #[error("there is no {0}")]
    SecretMissing(String),
    #[error(transparent)]
    SecretNotBase64(#[from] base64::DecodeError),
    #[error("the Secret {secret} has no credentials for {host}")]
    NoCredentials { secret: String, host: String },
    #[error(transparent)]
    CredentialHelperPanicked(#[from] JoinError),
    #[error("there is no such module")]
    NoSuchModule,
    #[error("it has no layer of type {0}")]
    NoWasmLayer(&'static str),
}

/// Why a module could not be fetched or compiled.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a file")]
    NotAFile,
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error("the server answered {0}")]
    HttpStatus(StatusCode),
    #[error(transparent)]
    Registry(#[from] HostError),
    #[error("the loaded modules already take {} MiB; raise the webhook's memory limit", .used_bytes >> 20)]
    NoRoom { used_bytes: usize },
    /// The runtime is started once, so every module gets the same error.
    #[error(transparent)]
    Runtime(Arc<WasmError>),
    #[error(transparent)]
    Wasm(#[from] WasmError),
    #[error(transparent)]
    CompilerPanicked(#[from] JoinError),
}
