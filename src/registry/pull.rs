//! Reads from one repository. oci-client would hold answers of any size, and take an error for "no signatures".

use std::collections::BTreeMap;
use std::sync::OnceLock;

use admission::config::Registry;
use anyhow::{Context, bail, ensure};
use model::image::{DOCKER_HUB, ImageRef};
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Client, Response, StatusCode, Url};
use serde::Deserialize;
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::Credentials;
use super::http::{is_loopback, read_body};

const MAX_MANIFEST: usize = 1 << 20;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, \
                              application/vnd.docker.distribution.manifest.list.v2+json";

/// A manifest, or an index of them.
#[derive(Default, Deserialize)]
pub struct Manifest {
    #[serde(skip)]
    pub digest: String,
    pub layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

/// Its `urls` are never read: they could lead anywhere.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: usize,
    pub annotations: Option<BTreeMap<String, String>>,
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
    /// The host that is really asked for an image.
    pub fn host_of<'h>(image: ImageRef<'h>, registry: &'h Registry) -> &'h str {
        registry.mirror.split('/').next().filter(|host| !host.is_empty()).unwrap_or(image.registry)
    }

    pub fn new(image: ImageRef, registry: &Registry, client: Client, credentials: Option<Credentials>) -> Self {
        let (name, host) = (image.canonical().name(), Self::host_of(image, registry));
        let paths = [&registry.mirror, &name].map(|text| Some(text.split_once('/')?.1));
        Self {
            client,
            host: if host == DOCKER_HUB { "registry-1.docker.io" } else { host }.into(),
            path: paths.into_iter().flatten().collect::<Vec<&str>>().join("/"),
            allows_http: registry.insecure || is_loopback(host),
            credentials,
            scheme: OnceLock::new(),
            authorization: OnceLock::new(),
        }
    }

    /// By the image's digest or, with none, by its tag.
    pub async fn manifest_of(&self, image: ImageRef<'_>) -> anyhow::Result<Option<Manifest>> {
        self.manifest(image.digest.or(image.tag).unwrap_or("latest")).await
    }

    pub async fn manifest(&self, reference: &str) -> anyhow::Result<Option<Manifest>> {
        let Some(bytes) = self.get("manifests", reference, MAX_MANIFEST).await? else { return Ok(None) };
        let digest = if reference.contains(':') { verified(&bytes, reference)? } else { sha256(&bytes) };
        Ok(Some(Manifest { digest, ..serde_json::from_slice(&bytes).ok().context("its answer is not a manifest")? }))
    }

    /// A registry without the referrers API keeps the same list under a tag.
    pub async fn referrers(&self, digest: &str) -> anyhow::Result<Vec<Descriptor>> {
        let index = match self.get("referrers", digest, MAX_MANIFEST).await? {
            Some(bytes) => Some(serde_json::from_slice(&bytes).ok().context("its list of referrers cannot be read")?),
            None => self.manifest(&digest.replace(':', "-")).await?,
        };
        Ok(index.and_then(|index: Manifest| index.manifests).unwrap_or_default())
    }

    pub async fn blob(&self, digest: &str, limit: usize) -> anyhow::Result<Vec<u8>> {
        let bytes = self.get("blobs", digest, limit).await?.with_context(|| format!("the blob {digest} is missing"))?;
        verified(&bytes, digest).map(|_| bytes)
    }

    /// `None` where the registry says that there is no such thing.
    async fn get(&self, collection: &str, reference: &str, limit: usize) -> anyhow::Result<Option<Vec<u8>>> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-:".contains(&byte);
        ensure!(reference.bytes().all(is_plain) && !reference.starts_with('.'), "a manifest holds an invalid digest");
        let address = format!("{}/v2/{}/{collection}/{reference}", self.host, self.path);
        let mut response = self.send(&address).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.authorization.get().is_none() {
            _ = self.authorization.set(self.authorize(&response).await?);
            response = self.send(&address).await?;
        }
        match response.status() {
            StatusCode::OK => read_body(response, limit).await.map(Some),
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_ACCEPTABLE
                if collection == "referrers" =>
            {
                Ok(None)
            }
            status => Err(self.refusal(status)),
        }
    }

    async fn send(&self, address: &str) -> reqwest::Result<Response> {
        let over = async |scheme: &'static str| {
            let request = self.client.get(format!("{scheme}://{address}")).header(ACCEPT, MANIFEST_TYPES);
            let request = match (self.authorization.get(), &self.credentials) {
                (Some(Authorization::Bearer(token)), _) => request.bearer_auth(token),
                (Some(Authorization::Basic), Some(it)) => request.basic_auth(&it.user, Some(&it.password)),
                _ => request,
            };
            request.send().await.inspect(|_| _ = self.scheme.set(scheme))
        };
        match over(self.scheme.get().unwrap_or(&"https")).await {
            Err(_) if self.allows_http && self.scheme.get().is_none() => over("http").await,
            result => result,
        }
    }

    async fn authorize(&self, refusal: &Response) -> anyhow::Result<Authorization> {
        let header = refusal.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let challenges = http_auth::parse_challenges(header).unwrap_or_default();
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Authorization::Basic);
        };
        let parameter =
            |name: &str| bearer.params.iter().find(|(key, _)| *key == name).map(|(_, it)| it.to_unescaped());
        let mut url = Url::parse(&parameter("realm").unwrap_or_default()).ok().context("it names no token service")?;
        ensure!(url.scheme() == "https" || self.allows_http, "its token service does not use TLS");
        url.query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:pull", self.path))
            .extend_pairs(parameter("service").map(|service| ("service", service)));
        let request = self.client.get(url);
        let response = match &self.credentials {
            Some(Credentials { user, password }) => request.basic_auth(user, Some(password)).send().await?,
            None => request.send().await?,
        };
        if response.status() != StatusCode::OK {
            return Err(self.refusal(response.status()));
        }
        let answer: serde_json::Value =
            serde_json::from_slice(&read_body(response, 64 << 10).await?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Authorization::Bearer(token.context("its token service gave no token")?.into()))
    }

    /// Never with the body, which the server may have been redirected to fetch from anywhere.
    fn refusal(&self, status: StatusCode) -> anyhow::Error {
        let cure = match (status, &self.credentials) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some(_)) => ". Check the credentials",
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, None) => {
                ". If it is private, give it a secret under the configuration's registries, or run `docker login`"
            }
            _ => "",
        };
        anyhow::anyhow!("it answered {status}{cure}")
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn verified(bytes: &[u8], digest: &str) -> anyhow::Result<String> {
    let actual = match digest.split(':').next() {
        Some("sha384") => format!("sha384:{}", hex::encode(Sha384::digest(bytes))),
        Some("sha512") => format!("sha512:{}", hex::encode(Sha512::digest(bytes))),
        _ => sha256(bytes),
    };
    if actual != digest {
        bail!("what it sent does not have the digest {digest}");
    }
    Ok(actual)
}
