//! Makes and reads the webhook's certificates.

use std::sync::Arc;
use std::time::Duration;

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

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error(transparent)]
    Issue(#[from] rcgen::Error),
    #[error("the certificate is not in PEM")]
    CertificateNotPem,
    #[error("the key is not in PEM")]
    KeyNotPem,
    #[error("the key does not belong to the certificate")]
    WrongKey(#[source] rustls::Error),
}

/// All three are in PEM.
pub struct Issued {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

/// Makes a new CA and one certificate from it. The CA's key is dropped here, so nothing else can ever be signed with it.
pub fn issue(host: &str, lifetime: Duration) -> Result<Issued, CertificateError> {
    let now = time::OffsetDateTime::now_utc();
    let valid_now = |names: Vec<String>, subject: String| {
        let mut params = CertificateParams::new(names)?;
        params.not_before = now - BACKDATING;
        params.not_after = now + lifetime;
        params.distinguished_name.push(DnType::CommonName, subject);
        Ok::<_, rcgen::Error>(params)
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

pub fn load(certificate: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, CertificateError> {
    let chain = parse_all(certificate);
    if chain.is_empty() {
        return Err(CertificateError::CertificateNotPem);
    }
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| CertificateError::KeyNotPem)?;
    let loaded = CertifiedKey::from_der(chain, key, &crate::crypto_provider());
    Ok(Arc::new(loaded.map_err(CertificateError::WrongKey)?))
}

pub fn parse_all(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

pub fn to_pem(certificates: &[CertificateDer]) -> String {
    certificates.iter().map(|der| pem::encode(&pem::Pem::new("CERTIFICATE", der.to_vec()))).collect()
}

pub struct Validity {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

pub fn validity(certificate: &CertificateDer) -> Option<Validity> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(Validity {
        not_before: Timestamp::from_second(parsed.validity.not_before.timestamp()).ok()?,
        not_after: Timestamp::from_second(parsed.validity.not_after.timestamp()).ok()?,
    })
}
