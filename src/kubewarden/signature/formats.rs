//! Reads cosign's two formats into one shape. Nothing here is trusted until a signer is checked against it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sigstore_verify::types::{Artifact, Bundle, DsseEnvelope, Sha256Hash, SignatureBytes};

/// An attestation has another predicate, and says nothing about whether the image may run.
pub const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";

pub struct SignedImage {
    pub digest: String,
    /// Only the signatures that name this digest.
    pub signatures: Vec<Signature>,
}

pub struct Signature {
    /// The bytes that were signed.
    pub(super) message: Vec<u8>,
    pub(super) signature: SignatureBytes,
    /// They are read from the message, so the signature covers them.
    pub(super) annotations: BTreeMap<String, String>,
    /// A Sigstore bundle as JSON, with the certificate and the transparency log entry if the signature has them.
    bundle: Vec<u8>,
    /// The image's digest, where the message is a statement about it.
    subject: Option<Sha256Hash>,
}

impl Signature {
    /// Reads a Sigstore bundle from an OCI referrer. Returns `None` unless it is a signature of this digest.
    pub fn from_bundle(bytes: &[u8], digest: &str) -> Option<Self> {
        let bundle: Value = serde_json::from_slice(bytes).ok()?;
        let envelope: DsseEnvelope = serde_json::from_value(bundle["dsseEnvelope"].clone()).ok()?;
        let statement: Value = serde_json::from_slice(envelope.payload.as_bytes()).ok()?;
        let hex = digest.strip_prefix("sha256:")?;
        let subject = statement["subject"].as_array()?.iter().find(|subject| subject["digest"]["sha256"] == hex)?;
        if envelope.payload_type != IN_TOTO || statement["predicateType"] != SIGNATURE_PREDICATE {
            return None;
        }
        Some(Self {
            message: envelope.pae(),
            signature: envelope.signature.sig,
            annotations: string_fields(&subject["annotations"]),
            bundle: bytes.into(),
            subject: Some(Sha256Hash::from_hex(hex).ok()?),
        })
    }

    /// Reads a layer of a `sha256-….sig` tag. Returns `None` unless it is a signature of this digest.
    pub fn from_layer(payload: &[u8], layer_annotations: &BTreeMap<String, String>, digest: &str) -> Option<Self> {
        let claims: Value = serde_json::from_slice(payload).ok()?;
        let critical = &claims["critical"];
        let signature = layer_annotations.get("dev.cosignproject.cosign/signature")?;
        if critical["type"] != "cosign container image signature"
            || critical["image"]["docker-manifest-digest"] != digest
        {
            return None;
        }
        Some(Self {
            message: payload.into(),
            signature: SignatureBytes::from_base64(signature).ok()?,
            annotations: string_fields(&claims["optional"]),
            bundle: as_bundle(payload, signature, layer_annotations).unwrap_or_default().to_string().into(),
            subject: None,
        })
    }

    /// Roughly how many bytes of memory it takes.
    pub fn size(&self) -> usize {
        2 * self.message.len() + self.signature.as_bytes().len() + self.bundle.len() + 128 * self.annotations.len()
    }

    /// Returns the bundle and what to verify it against, or `None` if the signature has no certificate.
    pub(super) fn bundle_with_certificate(&self) -> Option<(Bundle, Artifact<'_>)> {
        let bundle: Bundle = serde_json::from_slice(&self.bundle).ok()?;
        bundle.signing_certificate()?;
        let artifact = match self.subject {
            Some(digest) => Artifact::from_digest(digest),
            None => Artifact::from_blob(&self.message),
        };
        Some((bundle, artifact))
    }
}

fn string_fields(fields: &Value) -> BTreeMap<String, String> {
    let Some(fields) = fields.as_object() else { return BTreeMap::new() };
    fields.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect()
}

/// Builds a version 0.1 bundle from the older format, which keeps the same parts in a layer's annotations.
fn as_bundle(payload: &[u8], signature: &str, layer_annotations: &BTreeMap<String, String>) -> Option<Value> {
    let certificate = pem::parse(layer_annotations.get("dev.sigstore.cosign/certificate")?).ok()?;
    let logged: Value = serde_json::from_str(layer_annotations.get("dev.sigstore.cosign/bundle")?).ok()?;
    let entry = &logged["Payload"];
    Some(json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": BASE64_STANDARD.encode(certificate.contents())}]},
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(entry["logID"].as_str()?).ok()?)},
                "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": {"signedEntryTimestamp": logged["SignedEntryTimestamp"]},
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(Sha256::digest(payload))},
            "signature": signature,
        },
    }))
}
