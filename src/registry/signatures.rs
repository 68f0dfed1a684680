//! Finds an image's cosign signatures, in both of the places where cosign puts them.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use kubewarden::signature::{SIGNATURE_PREDICATE, Signature, SignedImage};
use model::image::ImageRef;

use crate::{Descriptor, PullError, Repository};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const PAYLOAD_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";
/// A signature takes a tenth of this. Anything larger is an attestation, and is skipped.
const MAX_SIGNATURE_BYTES: usize = 64 << 10;
const MAX_CANDIDATES: usize = 100;
/// The limit for one image's signatures in each format. Anyone who can push an image could fill the webhook's cache.
const MAX_TOTAL_BYTES: usize = 512 << 10;
const CONCURRENT_DOWNLOADS: usize = 8;

/// Returns `None` where the registry has no such image.
pub async fn signed_image(repository: &Repository, image: ImageRef<'_>) -> Result<Option<SignedImage>, PullError> {
    let Some(manifest) = repository.manifest_of(image).await? else { return Ok(None) };
    let digest = manifest.digest;
    let (mut signatures, tagged) =
        futures::try_join!(from_referrers(repository, &digest), from_sig_tag(repository, &digest))?;
    signatures.extend(tagged);
    Ok(Some(SignedImage { digest, signatures }))
}

/// Reads the newer format: Sigstore bundles that refer to the image. This ignores the referrers' `artifactType`,
/// because cosign 3.0 writes a wrong one for a registry without the referrers API.
async fn from_referrers(repository: &Repository, digest: &str) -> Result<Vec<Signature>, PullError> {
    let mut referrers = repository.referrers(digest).await?;
    referrers.retain(|referrer| !is_attestation(referrer.annotations.as_ref()));
    read_each(referrers, |referrer| async move {
        let Some(manifest) = repository.manifest(&referrer.digest).await? else { return Ok(None) };
        if is_attestation(manifest.annotations.as_ref()) {
            return Ok(None);
        }
        let is_bundle =
            |layer: &Descriptor| layer.media_type.starts_with(BUNDLE_TYPE) && layer.size <= MAX_SIGNATURE_BYTES;
        let Some(layer) = manifest.layers.unwrap_or_default().into_iter().find(is_bundle) else { return Ok(None) };
        Ok(Signature::from_bundle(&repository.blob(&layer.digest, MAX_SIGNATURE_BYTES).await?, digest))
    })
    .await
}

fn is_attestation(annotations: Option<&BTreeMap<String, String>>) -> bool {
    let predicate = annotations.and_then(|annotations| annotations.get(PREDICATE_ANNOTATION));
    predicate.is_some_and(|predicate| predicate != SIGNATURE_PREDICATE)
}

/// Reads the older format: the layers of the tag `sha256-….sig`.
async fn from_sig_tag(repository: &Repository, digest: &str) -> Result<Vec<Signature>, PullError> {
    let manifest = repository.manifest(&format!("{}.sig", digest.replace(':', "-"))).await?;
    let mut layers = manifest.and_then(|manifest| manifest.layers).unwrap_or_default();
    layers.retain(|layer| layer.media_type == PAYLOAD_TYPE && layer.size <= MAX_SIGNATURE_BYTES);
    read_each(layers, |layer| async move {
        let payload = repository.blob(&layer.digest, MAX_SIGNATURE_BYTES).await?;
        Ok(Signature::from_layer(&payload, &layer.annotations.unwrap_or_default(), digest))
    })
    .await
}

/// Reads several candidates at a time, and keeps those that turn out to be signatures.
async fn read_each<F: Future<Output = Result<Option<Signature>, PullError>>>(
    candidates: Vec<Descriptor>,
    read: impl FnMut(Descriptor) -> F,
) -> Result<Vec<Signature>, PullError> {
    if candidates.len() > MAX_CANDIDATES {
        return Err(PullError::TooManySignatures { limit: MAX_CANDIDATES });
    }
    let mut downloads = stream::iter(candidates).map(read).buffered(CONCURRENT_DOWNLOADS);
    let mut signatures = Vec::new();
    let mut total_bytes = 0;
    while let Some(candidate) = downloads.try_next().await? {
        let Some(signature) = candidate else { continue };
        total_bytes += signature.size();
        if total_bytes > MAX_TOTAL_BYTES {
            return Err(PullError::SignaturesTooLarge { limit: MAX_TOTAL_BYTES });
        }
        signatures.push(signature);
    }
    Ok(signatures)
}
