//! A kube client, with what every request needs besides: a timeout, throttling, and an error that says what failed.

use std::fmt;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use kube::core::Status;
use model::text::root_cause;

use crate::ApiError;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// The reason that kube makes up for a failure whose body is not a `Status`, such as a proxy's page of HTML.
const NOT_A_STATUS: &str = "Failed to parse error data";

#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: kube::Client,
    pub(crate) timeout: Duration,
    pub throttle: Throttle,
    /// The API server's URL.
    pub server: String,
    /// The name of the kubeconfig context.
    pub context: String,
}

/// Limits the load that a connection puts on the API server.
#[derive(Clone, Copy)]
pub struct Throttle {
    pub(crate) page_size: u32,
    /// After each request, the client pauses for this many times as long as the request took.
    pause_factor: u32,
}

impl Throttle {
    /// For commands and reviews, where somebody is waiting.
    pub const NONE: Self = Self { page_size: 500, pause_factor: 0 };
    /// For the background audit. Admission gets slower whenever the API server is busy, most of all in bursts.
    pub const BACKGROUND: Self = Self { page_size: 100, pause_factor: 19 };
}

impl Cluster {
    pub fn new(client: kube::Client, server: String, context: String) -> Self {
        Self { client, timeout: DEFAULT_TIMEOUT, throttle: Throttle::NONE, server, context }
    }

    /// The same connection, for requests that are useless if they take longer than `limit`.
    pub fn with_timeout_at_most(&self, limit: Duration) -> Self {
        Self { timeout: self.timeout.min(limit), ..self.clone() }
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Runs one call of kube's. `action` completes the sentence "cannot …" if the call fails.
    ///
    /// This is not a tower layer, because a layer's timeout ends with the response's headers, and a layer cannot tell
    /// what the caller was trying to do.
    pub(crate) async fn call<T>(
        &self,
        action: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let started = Instant::now();
        let Ok(result) = tokio::time::timeout(self.timeout, Box::pin(request)).await else {
            return Err(self.unreachable(format!("no answer within {:?}", self.timeout)));
        };
        if self.throttle.pause_factor > 0 {
            tokio::time::sleep((started.elapsed() * self.throttle.pause_factor).min(MAX_PAUSE)).await;
        }
        result.map_err(|error| match error {
            kube::Error::Api(status) => refusal(action, *status),
            kube::Error::BuildRequest(cause) => ApiError::refused(action, ApiError::BAD_REQUEST, cause.to_string()),
            kube::Error::SerdeError(cause) => self.not_kubernetes(&cause),
            other => self.unreachable(root_cause(&other)),
        })
    }

    pub(crate) fn not_kubernetes(&self, cause: &serde_json::Error) -> ApiError {
        self.unreachable(format!("its answer is not from Kubernetes ({cause})"))
    }

    fn unreachable(&self, cause: String) -> ApiError {
        ApiError::Unreachable { server: self.server.clone(), cause }
    }
}

fn refusal(action: &str, status: Status) -> ApiError {
    let message = if status.message.is_empty() || status.reason == NOT_A_STATUS {
        StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY).to_string()
    } else {
        status.message
    };
    let continue_token = status.metadata.and_then(|metadata| metadata.continue_);
    ApiError::Refused { action: action.into(), code: status.code, message, continue_token }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.server)
    }
}
