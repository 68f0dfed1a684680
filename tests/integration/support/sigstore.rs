//! What Fulcio, its certificate log and Rekor would issue for a keyless signature, made with local keys.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::registry::Registry;

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn hash(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    digest(&SHA256, bytes.as_ref()).as_ref().into()
}

fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn key_id(key: &KeyPair) -> Vec<u8> {
    hash(key.subject_public_key_info())
}

fn sized(length_bytes: usize, bytes: &[u8]) -> Vec<u8> {
    [&bytes.len().to_be_bytes()[8 - length_bytes..], bytes].concat()
}

pub struct Sigstore {
    pub authority: CertifiedIssuer<'static, KeyPair>,
    certificate_log: KeyPair,
    rekor: KeyPair,
}

pub struct Identity {
    key: KeyPair,
    pub certificate: rcgen::Certificate,
}

impl Sigstore {
    pub fn new() -> Self {
        let mut root = CertificateParams::default();
        root.distinguished_name.push(DnType::CommonName, "test authority");
        (root.is_ca, root.key_usages) = (IsCa::Ca(BasicConstraints::Unconstrained), vec![KeyUsagePurpose::KeyCertSign]);
        Self { authority: CertifiedIssuer::self_signed(root, key()).unwrap(), certificate_log: key(), rekor: key() }
    }

    pub fn trusted_root(&self) -> String {
        let since = json!({"start": "2020-01-01T00:00:00Z"});
        let log = |key: &KeyPair| {
            let public = json!({"rawBytes": base64(key.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since});
            json!([{"baseUrl": "https://log.test", "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": {"keyId": base64(key_id(key))}}])
        };
        let chain = json!({"certificates": [{"rawBytes": base64(self.authority.der())}]});
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{"subject": {"organization": "test", "commonName": "test"}, "uri": "https://ca.test", "certChain": chain, "validFor": since}],
            "tlogs": log(&self.rekor), "ctlogs": log(&self.certificate_log),
        })
        .to_string()
    }

    /// A certificate that was valid for ten minutes, an hour ago. `repository` is the one whose workflow ran.
    pub fn identity(&self, issuer: &str, subject: &str, repository: &str) -> Identity {
        let (key, mut leaf, issued) = (key(), CertificateParams::default(), OffsetDateTime::now_utc() - Duration::HOUR);
        (leaf.not_before, leaf.not_after) = (issued - Duration::MINUTE, issued + Duration::minutes(10));
        let name = if subject.starts_with("https:") { SanType::URI } else { SanType::Rfc822Name };
        leaf.subject_alt_names = vec![name(subject.try_into().unwrap())];
        (leaf.key_usages, leaf.extended_key_usages) =
            (vec![KeyUsagePurpose::DigitalSignature], vec![ExtendedKeyUsagePurpose::CodeSigning]);
        for (number, text) in [(1, issuer), (5, repository)] {
            leaf.custom_extensions
                .push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, number], text.into()));
        }
        // RFC 6962: the log signs the certificate as it is without the timestamp.
        let unlogged = leaf.signed_by(&key, &self.authority).unwrap();
        let (_, parsed) = x509_parser::parse_x509_certificate(unlogged.der()).unwrap();
        let time = (issued.unix_timestamp() * 1000).to_be_bytes();
        let entry = [
            &[0, 0][..],
            &time,
            &[0, 1],
            &key_id(self.authority.key()),
            &sized(3, parsed.tbs_certificate.as_ref()),
            &[0, 0],
        ]
        .concat();
        let signature = sized(2, &self.certificate_log.sign(&entry).unwrap());
        let list =
            sized(2, &sized(2, &[&[0][..], &key_id(&self.certificate_log), &time, &[0, 0, 4, 3], &signature].concat()));
        leaf.custom_extensions.push(CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2],
            [vec![4], sized(1, &list)].concat(),
        ));
        Identity { certificate: leaf.signed_by(&key, &self.authority).unwrap(), key }
    }

    /// The entry and Rekor's signature of it, `minutes` after the certificate was issued.
    fn log(&self, body: &Value, minutes: i64) -> (Value, String) {
        let time = (OffsetDateTime::now_utc() - Duration::HOUR + Duration::minutes(minutes)).unix_timestamp();
        let entry = json!({"body": base64(body.to_string()), "integratedTime": time, "logID": hex::encode(key_id(&self.rekor)), "logIndex": 0});
        let promise = base64(self.rekor.sign(entry.to_string().as_bytes()).unwrap());
        (entry, promise)
    }

    /// Pushes an image, and signs it in one of [`super::registry::FORMATS`].
    pub fn signed_image(
        &self,
        registry: &Registry,
        repository: &str,
        signer: &Identity,
        format: &str,
        minutes: i64,
    ) -> String {
        let image = registry.push_image(repository);
        let (digest, pem) = (registry.crane(&format!("digest {image}")), signer.certificate.pem());
        let (tag, sha) = (
            format!("{repository}:{}", digest.replace(':', "-")),
            |it: &str| json!({"algorithm": "sha256", "value": hex::encode(hash(it))}),
        );
        if format == "older" {
            let critical = json!({"identity": {"docker-reference": image}, "image": {"docker-manifest-digest": digest}, "type": "cosign container image signature"});
            let payload = json!({"critical": critical, "optional": null}).to_string();
            let signature = base64(signer.key.sign(payload.as_bytes()).unwrap());
            let spec = json!({"data": {"hash": sha(&payload)}, "signature": {"content": signature, "publicKey": {"content": base64(&pem)}}});
            let (entry, promise) =
                self.log(&json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec}), minutes);
            let mut layer =
                registry.push_blob(repository, "application/vnd.dev.cosign.simplesigning.v1+json", payload.as_bytes());
            layer["annotations"] = json!({
                "dev.cosignproject.cosign/signature": signature, "dev.sigstore.cosign/certificate": pem,
                "dev.sigstore.cosign/bundle": json!({"SignedEntryTimestamp": promise, "Payload": entry}).to_string(),
            });
            registry.push_manifest(&format!("{tag}.sig"), json!({"layers": [layer]}));
            return image;
        }
        let (kind, media_type) = ("application/vnd.in-toto+json", "application/vnd.dev.sigstore.bundle.v0.3+json");
        let subject = json!([{"digest": {"sha256": digest[7..]}}]);
        let statement = json!({"_type": "https://in-toto.io/Statement/v1", "subject": subject, "predicateType": "https://sigstore.dev/cosign/sign/v1", "predicate": {}}).to_string();
        let signature = base64(
            signer
                .key
                .sign(format!("DSSEv1 {} {kind} {} {statement}", kind.len(), statement.len()).as_bytes())
                .unwrap(),
        );
        let envelope = json!({"payload": base64(&statement), "payloadType": kind, "signatures": [{"sig": signature}]});
        let spec = json!({"envelopeHash": sha(&envelope.to_string()), "payloadHash": sha(&statement), "signatures": [{"signature": signature, "verifier": base64(&pem)}]});
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec});
        let ((entry, promise), root) = (self.log(&body, minutes), base64(hash(format!("\0{body}"))));
        let note = format!("log.test - 1\n1\n{root}\n");
        let checkpoint = format!(
            "{note}\n\u{2014} log.test {}\n",
            base64([&key_id(&self.rekor)[..4], &self.rekor.sign(note.as_bytes()).unwrap()].concat())
        );
        let logged = json!({
            "logIndex": "0", "logId": {"keyId": base64(key_id(&self.rekor))}, "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": entry["integratedTime"].to_string(), "inclusionPromise": {"signedEntryTimestamp": promise}, "canonicalizedBody": entry["body"],
            "inclusionProof": {"logIndex": "0", "rootHash": root, "treeSize": "1", "hashes": [], "checkpoint": {"envelope": checkpoint}},
        });
        let material = json!({"certificate": {"rawBytes": base64(signer.certificate.der())}, "tlogEntries": [logged]});
        let bundle = json!({"mediaType": media_type, "verificationMaterial": material, "dsseEnvelope": envelope});
        let layers = json!([registry.push_blob(repository, media_type, bundle.to_string().as_bytes())]);
        let referrer = registry
            .push_manifest(&format!("{repository}:bundle"), json!({"artifactType": media_type, "layers": layers}));
        registry.push_manifest(
            &tag,
            json!({"mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [referrer]}),
        );
        image
    }
}
