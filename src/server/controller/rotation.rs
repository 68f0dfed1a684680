//! Renews the certificate and its CA with no failed request.
//!
//! The Secret is the truth. A renewal puts the new CA beside the old ones; the registrations follow the Secret; each
//! replica serves the new certificate once the API server has had time to trust it; and later the old CAs are dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission::config::NAMESPACE;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cluster::certificate::{self, BACKDATING};
use cluster::registration::{self, Phase};
use cluster::{Address, ApiError, Cluster, MANAGED_BY, TLS_SECRET, Tolerate, WEBHOOK_NAME, text, types};
use jiff::Timestamp;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use crate::webhook::State;

const MAX_OVERLAP: Duration = Duration::from_secs(600);
const MAX_SETTLING: Duration = Duration::from_secs(5);
const MAX_BETWEEN_CHECKS: Duration = Duration::from_secs(60);

pub fn secret() -> Address {
    types::SECRET.at(NAMESPACE, TLS_SECRET)
}

fn host() -> String {
    format!("{WEBHOOK_NAME}.{NAMESPACE}.svc")
}

/// The contents of a Secret that the API server would accept.
pub struct Material {
    key: Arc<CertifiedKey>,
    /// The one that signed the certificate comes first.
    authorities: Vec<CertificateDer<'static>>,
    issued: Timestamp,
    expires: Timestamp,
}

impl Material {
    fn read(secret: &Value) -> Option<Self> {
        let field = |name: &str| BASE64_STANDARD.decode(text(&secret["data"][name])).ok();
        let key = certificate::load(&field("tls.crt")?, &field("tls.key")?).ok()?;
        let authorities = certificate::parse_all(&field("ca.crt")?);
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authorities.first()?.clone()).ok()?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), cluster::crypto_provider()).build().ok()?;
        verifier.verify_server_cert(&key.cert[0], &[], &host().try_into().ok()?, &[], UnixTime::now()).ok()?;
        let (start, expires) = certificate::validity(&key.cert[0])?;
        Some(Self { key, authorities, issued: start + BACKDATING, expires })
    }

    fn is_due(&self) -> bool {
        Timestamp::now() > self.expires - self.expires.duration_since(self.issued) / 3
    }
}

pub struct Rotation {
    lifetime: Duration,
    serving: Option<Material>,
    /// A newer certificate, and since when the registrations have trusted it.
    waiting: Option<(CertificateDer<'static>, Instant)>,
}

impl Rotation {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, serving: None, waiting: None }
    }

    fn overlap(&self) -> Duration {
        (self.lifetime / 3).min(MAX_OVERLAP)
    }

    fn settling(&self) -> Duration {
        (self.overlap() / 4).min(MAX_SETTLING)
    }

    pub fn next_check(&self) -> Duration {
        if self.waiting.is_some() { self.settling() / 2 } else { (self.lifetime / 20).min(MAX_BETWEEN_CHECKS) }
    }

    /// The Secret's contents, after making, renewing or pruning them as needed.
    pub async fn ensure(&self, cluster: &Cluster) -> anyhow::Result<Material> {
        for _ in 0..5 {
            let stored = cluster.get(&secret()).await?;
            let data = match stored.as_ref().and_then(Material::read) {
                Some(current) if !current.is_due() => {
                    if current.authorities.len() == 1 || Timestamp::now() < current.issued + self.overlap() {
                        return Ok(current);
                    }
                    vec![("ca.crt", certificate::to_pem(&current.authorities[..1]))]
                }
                current => self.renewal(cluster, current).await?,
            };
            let mut updated = stored.clone().unwrap_or_else(|| {
                let metadata = json!({"name": TLS_SECRET, "labels": {MANAGED_BY.0: MANAGED_BY.1}});
                json!({"metadata": metadata, "type": "kubernetes.io/tls"})
            });
            data.into_iter().for_each(|(name, pem)| updated["data"][name] = BASE64_STANDARD.encode(pem).into());
            let written = match stored {
                Some(_) => cluster.replace(&secret(), &updated).await,
                None => cluster.create(&secret(), &updated).await,
            };
            // Where another replica was quicker, its work is used.
            written.tolerate(&[ApiError::CONFLICT])?;
        }
        anyhow::bail!("{} keeps changing", secret())
    }

    async fn renewal(
        &self,
        cluster: &Cluster,
        current: Option<Material>,
    ) -> anyhow::Result<Vec<(&'static str, String)>> {
        // With the Secret gone, only the registration knows what the other replicas are serving.
        let registered = cluster.get(&Phase::Validate.address()).await?.unwrap_or_default();
        let mut trusted = certificate::parse_base64(registration::ca_bundle(&registered));
        trusted.extend(current.iter().chain(&self.serving).map(|material| material.authorities[0].clone()));
        trusted.retain(|authority| certificate::validity(authority).is_some_and(|(_, end)| end > Timestamp::now()));
        trusted.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
        trusted.dedup();
        let issued = certificate::issue(&host(), self.lifetime)?;
        tracing::info!("issuing a certificate");
        Ok(vec![
            ("ca.crt", issued.ca + &certificate::to_pem(&trusted)),
            ("tls.crt", issued.certificate),
            ("tls.key", issued.key),
        ])
    }

    /// Call it once the registrations hold `material`'s CA.
    pub fn serve_once_trusted(&mut self, material: Material, state: &State) {
        let leaf = &material.key.cert[0];
        let waiting = self.waiting.take().filter(|(waiting, _)| waiting == leaf);
        if let Some(serving) = &self.serving {
            let since = waiting.map_or_else(Instant::now, |(_, since)| since);
            if serving.key.cert[0] == *leaf {
                return;
            } else if since.elapsed() < self.settling() && material.authorities.contains(&serving.authorities[0]) {
                self.waiting = Some((leaf.clone(), since));
                return;
            }
        }
        tracing::info!(expires = %material.expires, "serving a certificate");
        state.certificate.store(Some(material.key.clone()));
        state.metrics.certificate_expiry.set(material.expires.as_second());
        self.serving = Some(material);
    }
}
