//! Requests to the API server. Objects travel as plain JSON, so that fields newer than this program survive.

use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::http::request::Builder;
use hyper::{Method, Request, header};
use serde_json::{Value, json};

use super::{Address, ApiError, MANAGED_BY, Tolerate, text, types};

const AS_US: (&str, &str) = ("fieldManager", MANAGED_BY.1);
const DRY_RUN: (&str, &str) = ("dryRun", "All");

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    pub(super) timeout: Duration,
    pub manners: Manners,
    pub server: String,
    pub context: String,
}

/// How hard a connection may work the API server.
#[derive(Clone, Copy)]
pub struct Manners {
    pub page_size: u32,
    /// After each request it rests this many times as long as the request took.
    pub rest: u32,
}

impl Manners {
    /// Somebody is waiting.
    pub const PROMPT: Self = Self { page_size: 500, rest: 0 };
    /// Admission's latency follows the API server's load, most of all its bursts.
    pub const GENTLE: Self = Self { page_size: 100, rest: 19 };
    const MAX_REST: Duration = Duration::from_millis(500);
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.server)
    }
}

pub struct Reply {
    pub body: String,
    pub warnings: Vec<String>,
}

impl Cluster {
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// `body` is its media type and its content. `action` completes "cannot …".
    pub async fn send(
        &self,
        method: Method,
        url: &str,
        body: Option<(&str, &Value)>,
        action: &str,
    ) -> Result<Reply, ApiError> {
        let (media_type, bytes) =
            body.map_or(("application/json", Vec::new()), |(kind, json)| (kind, json.to_string().into()));
        self.exchange(
            Request::builder().method(method).uri(url).header(header::CONTENT_TYPE, media_type),
            bytes,
            action,
        )
        .await
    }

    pub(super) async fn exchange(&self, request: Builder, body: Vec<u8>, action: &str) -> Result<Reply, ApiError> {
        let started = Instant::now();
        let exchange = async {
            let (head, body) = self.client.send(request.body(body.into())?).await?.into_parts();
            anyhow::Ok((head, String::from_utf8(body.collect().await?.to_bytes().into())?))
        };
        let unreachable = |cause: String| ApiError::Unreachable { server: self.server.clone(), cause };
        let (head, body) = match tokio::time::timeout(self.timeout, exchange).await {
            Ok(result) => result.map_err(|error| unreachable(error.root_cause().to_string()))?,
            Err(_) => return Err(unreachable(format!("no answer within {:?}", self.timeout))),
        };
        if self.manners.rest > 0 {
            tokio::time::sleep((started.elapsed() * self.manners.rest).min(Manners::MAX_REST)).await;
        }
        if !head.status.is_success() {
            let status: Value = serde_json::from_str(&body).unwrap_or_default();
            let message = status["message"].as_str().map_or_else(|| head.status.to_string(), String::from);
            let (code, token) = (head.status.as_u16(), text(&status["metadata"]["continue"]).into());
            return Err(ApiError::Refused { action: action.into(), code, message, token });
        }
        let warnings = head.headers.get_all(header::WARNING).iter().filter_map(|warning| warning.to_str().ok());
        Ok(Reply { warnings: warnings.map(String::from).collect(), body })
    }

    async fn json(
        &self,
        method: Method,
        url: &str,
        body: Option<(&str, &Value)>,
        action: &str,
    ) -> Result<Value, ApiError> {
        serde_json::from_str(&self.send(method, url, body, action).await?.body)
            .map_err(|error| self.not_kubernetes(&error))
    }

    pub(super) fn not_kubernetes(&self, error: &serde_json::Error) -> ApiError {
        ApiError::Unreachable {
            server: self.server.clone(),
            cause: format!("its answer is not from Kubernetes ({error})"),
        }
    }

    pub async fn get_path(&self, path: &str) -> Result<Value, ApiError> {
        self.json(Method::GET, path, None, &format!("read {path}")).await
    }

    pub async fn server_minor(&self) -> Result<Option<u32>, ApiError> {
        // EKS reports "34+".
        Ok(text(&self.get_path("/version").await?["minor"]).trim_end_matches('+').parse().ok())
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Value>, ApiError> {
        self.json(Method::GET, &address.url(), None, &format!("read {address}")).await.tolerate(&[ApiError::NOT_FOUND])
    }

    pub async fn create(&self, address: &Address, object: &Value) -> Result<Value, ApiError> {
        let url = address.collection().url_with(&[AS_US]);
        self.json(Method::POST, &url, Some(("application/json", object)), &format!("create {address}")).await
    }

    /// Fails with a conflict where the object's `resourceVersion` is stale.
    pub async fn replace(&self, address: &Address, object: &Value) -> Result<Value, ApiError> {
        let url = address.url_with(&[AS_US]);
        self.json(Method::PUT, &url, Some(("application/json", object)), &format!("update {address}")).await
    }

    pub async fn try_replace(&self, address: &Address, object: &Value) -> Result<(), ApiError> {
        let (url, body) = (address.url_with(&[DRY_RUN]), Some(("application/json", object)));
        self.send(Method::PUT, &url, body, &format!("update {address}")).await.map(drop)
    }

    /// Server-side apply.
    pub async fn apply(&self, address: &Address, object: &Value, dry_run: bool) -> Result<Value, ApiError> {
        let url = address.url_with(&[("force", "true"), AS_US, if dry_run { DRY_RUN } else { ("", "") }]);
        self.json(Method::PATCH, &url, Some(("application/apply-patch+yaml", object)), &format!("apply {address}"))
            .await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, address: &Address, patch: &Value) -> Result<Value, ApiError> {
        let url = address.url_with(&[AS_US, ("fieldValidation", "Strict")]);
        self.json(Method::PATCH, &url, Some(("application/merge-patch+json", patch)), &format!("update {address}"))
            .await
    }

    /// A dry run of setting a label: admission answers, and nothing is stored.
    pub async fn try_label(&self, address: &Address, key: &str, value: &str, action: &str) -> Result<Reply, ApiError> {
        let (url, patch) = (address.url_with(&[DRY_RUN]), json!({"metadata": {"labels": {key: value}}}));
        self.send(Method::PATCH, &url, Some(("application/merge-patch+json", &patch)), action).await
    }

    /// Deletes an object or a collection. What is already gone is no error.
    pub async fn delete(&self, address: &Address, parameters: &[(&str, &str)]) -> Result<(), ApiError> {
        let url = address.url_with(parameters);
        self.send(Method::DELETE, &url, None, &format!("delete {address}"))
            .await
            .tolerate(&[ApiError::NOT_FOUND])
            .map(drop)
    }

    /// Fails with a conflict where the object has changed since it was read as `known`.
    pub async fn delete_as_read(&self, address: &Address, known: &Value) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"resourceVersion": known["metadata"]["resourceVersion"]}});
        let body = Some(("application/json", &options));
        let deleted = self.send(Method::DELETE, &address.url(), body, &format!("delete {address}")).await;
        deleted.tolerate(&[ApiError::NOT_FOUND]).map(drop)
    }

    pub async fn may(&self, verb: &str, address: &Address) -> Result<bool, ApiError> {
        let Address { resource, namespace, name, .. } = address;
        let review = json!({"spec": {"resourceAttributes": {
            "verb": verb, "group": resource.group(), "resource": resource.plural, "namespace": namespace, "name": name,
        }}});
        Ok(self.create(&types::ACCESS_REVIEW.at("", ""), &review).await?["status"]["allowed"] == true)
    }
}
