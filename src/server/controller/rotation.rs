//! Renews the webhook's certificate and its CA without a failed request.
//!
//! 1. One replica writes a new certificate to the TLS Secret, and puts its CA beside the old ones.
//! 2. The registrations copy the Secret's CAs.
//! 3. Each replica serves the new certificate once the API server has had time to load the registrations.
//! 4. Later, the old CAs are dropped from the Secret.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission::config::NAMESPACE;
use cluster::certificate::{self, BACKDATING, CertificateError};
use cluster::registration::{Phase, Registration};
use cluster::{Address, ApiError, Cluster, IgnoreStatus, WEBHOOK_NAME, our_metadata, tls_secret};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::sign::CertifiedKey;

use crate::webhook::State;

const CA_KEY: &str = "ca.crt";
const CERTIFICATE_KEY: &str = "tls.crt";
const PRIVATE_KEY: &str = "tls.key";
/// These three limits apply at the usual lifetime. With a short one, each period is a fraction of the lifetime.
const MAX_CA_OVERLAP: Duration = Duration::from_secs(600);
const MAX_TRUST_DELAY: Duration = Duration::from_secs(5);
const MAX_BETWEEN_CHECKS: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum RotationError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("{0} keeps changing")]
    KeepsChanging(Address),
}

fn service_host() -> String {
    format!("{WEBHOOK_NAME}.{NAMESPACE}.svc")
}

/// The contents of the TLS Secret.
pub struct ServingCertificate {
    key: Arc<CertifiedKey>,
    /// The CA that signed the certificate comes first.
    authorities: Vec<CertificateDer<'static>>,
    issued: Timestamp,
    expires: Timestamp,
    pub secret_uid: Option<String>,
}

impl ServingCertificate {
    /// Returns `None` unless the API server would accept the certificate now.
    fn from_secret(secret: &Secret) -> Option<Self> {
        let field = |name: &str| Some(secret.data.as_ref()?.get(name)?.0.as_slice());
        let key = certificate::load(field(CERTIFICATE_KEY)?, field(PRIVATE_KEY)?).ok()?;
        let authorities = certificate::parse_all(field(CA_KEY)?);
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authorities.first()?.clone()).ok()?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), cluster::crypto_provider()).build().ok()?;
        verifier.verify_server_cert(&key.cert[0], &[], &service_host().try_into().ok()?, &[], UnixTime::now()).ok()?;
        let validity = certificate::validity(&key.cert[0])?;
        Some(Self {
            key,
            authorities,
            issued: validity.not_before + BACKDATING,
            expires: validity.not_after,
            secret_uid: secret.metadata.uid.clone(),
        })
    }

    pub fn leaf(&self) -> &CertificateDer<'static> {
        &self.key.cert[0]
    }

    fn issuer(&self) -> &CertificateDer<'static> {
        &self.authorities[0]
    }

    /// It is renewed when a third of its lifetime is left.
    fn needs_renewal(&self) -> bool {
        Timestamp::now() > self.expires - self.expires.duration_since(self.issued) / 3
    }
}

/// A certificate that this replica does not serve yet.
struct Pending {
    leaf: CertificateDer<'static>,
    registered_at: Instant,
}

pub struct Rotation {
    lifetime: Duration,
    serving: Option<ServingCertificate>,
    pending: Option<Pending>,
}

impl Rotation {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, serving: None, pending: None }
    }

    /// How long the old CAs stay trusted after a renewal.
    fn ca_overlap(&self) -> Duration {
        (self.lifetime / 3).min(MAX_CA_OVERLAP)
    }

    /// How long the API server gets to load a new CA.
    fn trust_delay(&self) -> Duration {
        (self.ca_overlap() / 4).min(MAX_TRUST_DELAY)
    }

    pub fn next_check(&self) -> Duration {
        if self.pending.is_some() { self.trust_delay() / 2 } else { (self.lifetime / 20).min(MAX_BETWEEN_CHECKS) }
    }

    /// Returns the Secret's certificate, after creating it, renewing it or dropping old CAs as needed.
    pub async fn ensure(&self, cluster: &Cluster) -> Result<ServingCertificate, RotationError> {
        let api = tls_secret(cluster);
        for _ in 0..MAX_ATTEMPTS {
            let mut secret = api.get().await?.unwrap_or_else(|| empty_secret(&api.address.name).into());
            match ServingCertificate::from_secret(&secret) {
                Some(current) if !current.needs_renewal() => {
                    if current.authorities.len() == 1 || Timestamp::now() < current.issued + self.ca_overlap() {
                        return Ok(current);
                    }
                    set(&mut secret, CA_KEY, certificate::to_pem(&current.authorities[..1]));
                }
                current => self.renew(cluster, &mut secret, current).await?,
            }
            // After a conflict, the next attempt reads the certificate of the replica that was quicker.
            api.save(&secret).await.ignore_status(&[ApiError::CONFLICT])?;
        }
        Err(RotationError::KeepsChanging(api.address))
    }

    async fn renew(
        &self,
        cluster: &Cluster,
        secret: &mut Secret,
        current: Option<ServingCertificate>,
    ) -> Result<(), RotationError> {
        // If the Secret was deleted, only the registration has the CA of what the other replicas are serving.
        let registration = Registration::read(cluster, Phase::Validate.address()).await?;
        let mut old_authorities = certificate::parse_all(registration.ca_bundle());
        old_authorities.extend(current.iter().chain(&self.serving).map(|in_use| in_use.issuer().clone()));
        old_authorities.retain(|ca| certificate::validity(ca).is_some_and(|valid| valid.not_after > Timestamp::now()));
        old_authorities.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
        old_authorities.dedup();
        let issued = certificate::issue(&service_host(), self.lifetime)?;
        tracing::info!("issuing a certificate");
        set(secret, CA_KEY, issued.ca + &certificate::to_pem(&old_authorities));
        set(secret, CERTIFICATE_KEY, issued.certificate);
        set(secret, PRIVATE_KEY, issued.key);
        Ok(())
    }

    /// Switches to `latest` once the API server can be expected to trust it. Call it after each time that the
    /// registrations have been reconciled.
    pub fn serve_once_trusted(&mut self, latest: ServingCertificate, state: &State) {
        let registered_at = match self.pending.take() {
            Some(pending) if pending.leaf == *latest.leaf() => pending.registered_at,
            _ => Instant::now(),
        };
        if let Some(serving) = &self.serving {
            if serving.leaf() == latest.leaf() {
                return;
            }
            let is_old_still_trusted = latest.authorities.contains(serving.issuer());
            if is_old_still_trusted && registered_at.elapsed() < self.trust_delay() {
                self.pending = Some(Pending { leaf: latest.leaf().clone(), registered_at });
                return;
            }
        }
        tracing::info!(expires = %latest.expires, "serving a certificate");
        state.certificate.store(Some(latest.key.clone()));
        state.metrics.certificate_expiry.set(latest.expires.as_second());
        self.serving = Some(latest);
    }
}

fn empty_secret(name: &str) -> Secret {
    Secret { metadata: our_metadata(name), type_: Some("kubernetes.io/tls".into()), ..Secret::default() }
}

fn set(secret: &mut Secret, key: &str, pem: String) {
    secret.data.get_or_insert_default().insert(key.into(), ByteString(pem.into_bytes()));
}
