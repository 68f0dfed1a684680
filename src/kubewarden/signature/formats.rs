//! Reads cosign's two formats into one shape. Nothing here is trusted until a signer is checked against it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sigstore_verify::types::{Artifact, Bundle, DsseEnvelope, Sha256Hash, SignatureBytes};

/// An attestation has another predicate, and says nothing about whether the image may run.
pub const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";

pub struct Signature {
    /// The bytes that were signed.
    pub(super) message: Vec<u8>,
    pub(super) signature: SignatureBytes,
    /// Part of the message.
    pub(super) annotations: BTreeMap<String, String>,
    /// JSON, with the certificate and the log entry if it has them.
    bundle: Vec<u8>,
    /// The image's digest, where the message is a statement about it.
    subject: Option<Sha256Hash>,
}

impl Signature {
    /// A Sigstore bundle, from an OCI referrer. `None` unless it is a signature of this digest.
    pub fn from_bundle(bytes: &[u8], digest: &str) -> Option<Self> {
        let bundle: Value = serde_json::from_slice(bytes).ok()?;
        let envelope: DsseEnvelope = serde_json::from_value(bundle["dsseEnvelope"].clone()).ok()?;
        let statement: Value = serde_json::from_slice(envelope.payload.as_bytes()).ok()?;
        let hex = digest.strip_prefix("sha256:")?;
        let subject = statement["subject"].as_array()?.iter().find(|subject| subject["digest"]["sha256"] == hex)?;
        (envelope.payload_type == IN_TOTO && statement["predicateType"] == SIGNATURE_PREDICATE).then_some(Self {
            message: envelope.pae(),
            signature: envelope.signature.sig,
            annotations: texts(&subject["annotations"]),
            bundle: bytes.into(),
            subject: Some(Sha256Hash::from_hex(hex).ok()?),
        })
    }

    /// A layer of a `sha256-….sig` tag, with that layer's annotations. `None` unless it is a signature of this digest.
    pub fn from_layer(payload: &[u8], layer: &BTreeMap<String, String>, digest: &str) -> Option<Self> {
        let claims: Value = serde_json::from_slice(payload).ok()?;
        let critical = &claims["critical"];
        let signature = layer.get("dev.cosignproject.cosign/signature")?;
        (critical["type"] == "cosign container image signature"
            && critical["image"]["docker-manifest-digest"] == digest)
            .then_some(Self {
                message: payload.into(),
                signature: SignatureBytes::from_base64(signature).ok()?,
                annotations: texts(&claims["optional"]),
                bundle: as_bundle(payload, signature, layer).unwrap_or_default().to_string().into(),
                subject: None,
            })
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        2 * self.message.len() + self.signature.as_bytes().len() + self.bundle.len() + 128 * self.annotations.len()
    }

    /// For a signature with a certificate: the bundle, and what to verify it against.
    pub(super) fn certified(&self) -> Option<(Bundle, Artifact<'_>)> {
        let bundle: Bundle = serde_json::from_slice(&self.bundle).ok()?;
        bundle.signing_certificate()?;
        Some((bundle, self.subject.map_or(Artifact::from_blob(&self.message), Artifact::from_digest)))
    }
}

fn texts(fields: &Value) -> BTreeMap<String, String> {
    fields.as_object().into_iter().flatten().filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into()))).collect()
}

/// The older format keeps the parts of a first-version bundle in annotations.
fn as_bundle(payload: &[u8], signature: &str, layer: &BTreeMap<String, String>) -> Option<Value> {
    let certificate = pem::parse(layer.get("dev.sigstore.cosign/certificate")?).ok()?;
    let logged: Value = serde_json::from_str(layer.get("dev.sigstore.cosign/bundle")?).ok()?;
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
