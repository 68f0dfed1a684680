//! Reads from one repository. This does not use oci-client, which reads responses of any size, and reports an error as
//! "no signatures".

use std::collections::BTreeMap;
use std::sync::OnceLock;

use admission::config::Registry;
use model::image::{DOCKER_HUB, ImageRef};
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Client, Response, StatusCode, Url};
use serde::Deserialize;

use crate::digest::check_digest;
use crate::http::{is_loopback, read_body};
use crate::platforms::Platform;
use crate::{Credentials, PullError, sha256};

const MAX_MANIFEST_BYTES: usize = 1 << 20;
const MAX_TOKEN_RESPONSE_BYTES: usize = 64 << 10;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, \
                              application/vnd.docker.distribution.manifest.list.v2+json";

/// A manifest, or an index of them.
#[derive(Default, Deserialize)]
pub struct OciManifest {
    #[serde(skip)]
    pub digest: String,
    pub layers: Option<Vec<Descriptor>>,
    pub(crate) config: Option<Descriptor>,
    pub(crate) manifests: Option<Vec<Descriptor>>,
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

/// Points to a blob or a manifest. Its `urls` are never read, because they could lead anywhere.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: usize,
    pub(crate) platform: Option<Platform>,
    pub(crate) annotations: Option<BTreeMap<String, String>>,
}

enum Authorization {
    Basic,
    Bearer(String),
}

pub struct Repository {
    client: Client,
    host: String,
    path: String,
    allows_http: bool,
    credentials: Option<Credentials>,
    scheme: OnceLock<&'static str>,
    authorization: OnceLock<Authorization>,
}

impl Repository {
    /// The host to ask for an image: the registry's mirror if it has one.
    pub fn host_of<'h>(image: ImageRef<'h>, registry: &'h Registry) -> &'h str {
        registry.mirror.split('/').next().filter(|host| !host.is_empty()).unwrap_or(image.registry)
    }

    pub fn new(image: ImageRef, registry: &Registry, client: Client, credentials: Option<Credentials>) -> Self {
        let host = Self::host_of(image, registry);
        let name = image.canonical().name();
        // A mirror may have a path of its own, which goes before the image's.
        let mut path = Vec::new();
        for address in [&registry.mirror, &name] {
            if let Some((_host, rest)) = address.split_once('/') {
                path.push(rest);
            }
        }
        Self {
            client,
            host: if host == DOCKER_HUB { "registry-1.docker.io" } else { host }.into(),
            path: path.join("/"),
            allows_http: registry.insecure || is_loopback(host),
            credentials,
            scheme: OnceLock::new(),
            authorization: OnceLock::new(),
        }
    }

    /// Fetches the manifest by the image's digest, or by its tag if it has no digest.
    pub async fn manifest_of(&self, image: ImageRef<'_>) -> Result<Option<OciManifest>, PullError> {
        self.manifest(image.digest.or(image.tag).unwrap_or("latest")).await
    }

    pub(crate) async fn manifest(&self, reference: &str) -> Result<Option<OciManifest>, PullError> {
        let Some(bytes) = self.get("manifests", reference, MAX_MANIFEST_BYTES).await? else { return Ok(None) };
        let is_digest = reference.contains(':');
        let digest = if is_digest {
            check_digest(&bytes, reference)?;
            reference.into()
        } else {
            sha256(&bytes)
        };
        let manifest = serde_json::from_slice(&bytes).map_err(|_| PullError::InvalidManifest)?;
        Ok(Some(OciManifest { digest, ..manifest }))
    }

    /// A registry without the referrers API keeps the same list under a tag.
    pub(crate) async fn referrers(&self, digest: &str) -> Result<Vec<Descriptor>, PullError> {
        let index = match self.get("referrers", digest, MAX_MANIFEST_BYTES).await? {
            Some(bytes) => Some(serde_json::from_slice(&bytes).map_err(|_| PullError::InvalidReferrers)?),
            None => self.manifest(&digest.replace(':', "-")).await?,
        };
        Ok(index.and_then(|index: OciManifest| index.manifests).unwrap_or_default())
    }

    pub async fn blob(&self, digest: &str, limit: usize) -> Result<Vec<u8>, PullError> {
        let bytes = self.get("blobs", digest, limit).await?.ok_or_else(|| PullError::MissingBlob(digest.into()))?;
        check_digest(&bytes, digest)?;
        Ok(bytes)
    }

    /// Returns `None` where the registry says that there is no such thing.
    async fn get(&self, collection: &str, reference: &str, limit: usize) -> Result<Option<Vec<u8>>, PullError> {
        // The reference may come from a manifest, and must not lead to another path on the server.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-:".contains(&byte);
        if !reference.bytes().all(is_plain) || reference.starts_with('.') {
            return Err(PullError::InvalidDigest);
        }
        let address = format!("{}/v2/{}/{collection}/{reference}", self.host, self.path);
        let mut response = self.send(&address).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.authorization.get().is_none() {
            _ = self.authorization.set(self.authorize(&response).await?);
            response = self.send(&address).await?;
        }
        match response.status() {
            StatusCode::OK => read_body(response, limit).await.map(Some),
            StatusCode::NOT_FOUND => Ok(None),
            // These are the ways in which registries say that they have no referrers API.
            StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_ACCEPTABLE
                if collection == "referrers" =>
            {
                Ok(None)
            }
            status => Err(self.status_error(status)),
        }
    }

    /// Tries HTTPS, and then HTTP where that is allowed. Later requests keep to the scheme that worked.
    async fn send(&self, address: &str) -> reqwest::Result<Response> {
        let result = self.send_over(self.scheme.get().unwrap_or(&"https"), address).await;
        if result.is_err() && self.allows_http && self.scheme.get().is_none() {
            return self.send_over("http", address).await;
        }
        result
    }

    async fn send_over(&self, scheme: &'static str, address: &str) -> reqwest::Result<Response> {
        let request = self.client.get(format!("{scheme}://{address}")).header(ACCEPT, MANIFEST_TYPES);
        let request = match (self.authorization.get(), &self.credentials) {
            (Some(Authorization::Bearer(token)), _) => request.bearer_auth(token),
            (Some(Authorization::Basic), Some(Credentials { user, password })) => {
                request.basic_auth(user, Some(password))
            }
            _ => request,
        };
        let response = request.send().await?;
        _ = self.scheme.set(scheme);
        Ok(response)
    }

    /// Follows the challenge in a 401 response.
    async fn authorize(&self, unauthorized: &Response) -> Result<Authorization, PullError> {
        let header = unauthorized.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let challenges = http_auth::parse_challenges(header.unwrap_or_default()).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Authorization::Basic);
        };
        let parameter =
            |name: &str| bearer.params.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_unescaped());
        let mut url = Url::parse(&parameter("realm").unwrap_or_default()).map_err(|_| PullError::NoTokenService)?;
        if url.scheme() != "https" && !self.allows_http {
            return Err(PullError::InsecureTokenService);
        }
        url.query_pairs_mut().append_pair("scope", &format!("repository:{}:pull", self.path));
        if let Some(service) = parameter("service") {
            url.query_pairs_mut().append_pair("service", &service);
        }
        Ok(Authorization::Bearer(self.fetch_token(url).await?))
    }

    async fn fetch_token(&self, url: Url) -> Result<String, PullError> {
        let mut request = self.client.get(url);
        if let Some(Credentials { user, password }) = &self.credentials {
            request = request.basic_auth(user, Some(password));
        }
        let response = request.send().await?;
        if response.status() != StatusCode::OK {
            return Err(self.status_error(response.status()));
        }
        let body = read_body(response, MAX_TOKEN_RESPONSE_BYTES).await?;
        let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(token.ok_or(PullError::NoToken)?.into())
    }

    fn status_error(&self, status: StatusCode) -> PullError {
        PullError::Status { status, has_credentials: self.credentials.is_some() }
    }
}
