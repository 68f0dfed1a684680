//! Makes and reads the webhook's certificates.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

/// Certificates start this much in the past, for an API server whose clock is behind.
pub const BACKDATING: Duration = Duration::from_secs(3600);

/// In PEM.
pub struct Issued {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

/// A new CA and one certificate from it. The CA's key is dropped here, so nothing else can ever be signed with it.
pub fn issue(host: &str, lifetime: Duration) -> anyhow::Result<Issued> {
    let now = time::OffsetDateTime::now_utc();
    let valid_now = |names: Vec<String>, subject: String| {
        let mut params = CertificateParams::new(names)?;
        (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
        params.distinguished_name.push(DnType::CommonName, subject);
        anyhow::Ok(params)
    };
    let mut ca = valid_now(Vec::new(), format!("kubectl-safeguards CA {}", now.unix_timestamp_nanos()))?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let mut leaf = valid_now(vec![host.into()], host.into())?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok(Issued { ca: ca.pem(), certificate: leaf.signed_by(&key, &ca)?.pem(), key: key.serialize_pem() })
}

pub fn load(certificate: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = parse_all(certificate);
    anyhow::ensure!(!chain.is_empty(), "the certificate is not in PEM");
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not in PEM")?;
    let loaded = CertifiedKey::from_der(chain, key, &crate::crypto_provider());
    Ok(Arc::new(loaded.context("the key does not belong to the certificate")?))
}

pub fn parse_all(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// The certificates of a `caBundle`, or of a Secret's field.
pub fn parse_base64(pem: &str) -> Vec<CertificateDer<'static>> {
    parse_all(&BASE64_STANDARD.decode(pem).unwrap_or_default())
}

pub fn to_pem(certificates: &[CertificateDer]) -> String {
    certificates.iter().map(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der.to_vec()))).collect()
}

/// Its start and its end.
pub fn validity(certificate: &CertificateDer) -> Option<(Timestamp, Timestamp)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let at = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).ok();
    at(parsed.validity.not_before).zip(at(parsed.validity.not_after))
}
