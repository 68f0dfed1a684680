//! Finds an image's cosign signatures, in both of the places where cosign puts them.

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt, stream};
use kubewarden::signature::{SIGNATURE_PREDICATE, Signature, SignedImage};
use model::image::ImageRef;

use super::pull::{Descriptor, Repository};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const PAYLOAD_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const PREDICATE_ANNOTATION: &str = "dev.sigstore.bundle.predicateType";
/// A signature takes a tenth of this. What is larger is an attestation.
const MAX_SIGNATURE: usize = 64 << 10;
const MAX_CANDIDATES: usize = 100;
/// For each format. Whoever can push an image decides what the webhook has to remember.
const MAX_KEPT: usize = 512 << 10;
const AT_ONCE: usize = 8;

pub async fn signed_image(repository: &Repository, image: ImageRef<'_>) -> anyhow::Result<Option<SignedImage>> {
    let Some(digest) = repository.manifest_of(image).await?.map(|manifest| manifest.digest) else { return Ok(None) };
    let (mut signatures, older) = futures::try_join!(bundles(repository, &digest), tagged(repository, &digest))?;
    signatures.extend(older);
    Ok(Some(SignedImage { digest, signatures }))
}

/// The `artifactType` in a list of referrers is not consulted, because cosign 3.0 writes a wrong one under the tag.
async fn bundles(repository: &Repository, digest: &str) -> anyhow::Result<Vec<Signature>> {
    let may_be_signature = |annotations: &Option<std::collections::BTreeMap<String, String>>| {
        annotations.as_ref().and_then(|it| it.get(PREDICATE_ANNOTATION)).is_none_or(|it| it == SIGNATURE_PREDICATE)
    };
    let mut referrers = repository.referrers(digest).await?;
    referrers.retain(|referrer| may_be_signature(&referrer.annotations));
    read_each(referrers, |referrer| async move {
        let manifest = repository.manifest(&referrer.digest).await?.filter(|it| may_be_signature(&it.annotations));
        let is_bundle = |layer: &Descriptor| layer.media_type.starts_with(BUNDLE_TYPE) && layer.size <= MAX_SIGNATURE;
        let Some(layer) = manifest.and_then(|it| it.layers?.into_iter().find(is_bundle)) else { return Ok(None) };
        Ok(Signature::from_bundle(&repository.blob(&layer.digest, MAX_SIGNATURE).await?, digest))
    })
    .await
}

async fn tagged(repository: &Repository, digest: &str) -> anyhow::Result<Vec<Signature>> {
    let manifest = repository.manifest(&format!("{}.sig", digest.replace(':', "-"))).await?;
    let mut layers = manifest.and_then(|manifest| manifest.layers).unwrap_or_default();
    layers.retain(|layer| layer.media_type == PAYLOAD_TYPE && layer.size <= MAX_SIGNATURE);
    read_each(layers, |layer| async move {
        let payload = repository.blob(&layer.digest, MAX_SIGNATURE).await?;
        Ok(Signature::from_layer(&payload, &layer.annotations.unwrap_or_default(), digest))
    })
    .await
}

async fn read_each<F: Future<Output = anyhow::Result<Option<Signature>>>>(
    candidates: Vec<Descriptor>,
    read: impl FnMut(Descriptor) -> F,
) -> anyhow::Result<Vec<Signature>> {
    ensure!(candidates.len() <= MAX_CANDIDATES, "the image has more than {MAX_CANDIDATES} signatures or referrers");
    let (mut reading, mut found, mut kept) = (stream::iter(candidates).map(read).buffered(AT_ONCE), Vec::new(), 0);
    while let Some(signature) = reading.try_next().await? {
        kept += signature.as_ref().map_or(0, Signature::size);
        ensure!(kept <= MAX_KEPT, "the image's signatures take more than {} KiB", MAX_KEPT >> 10);
        found.extend(signature);
    }
    Ok(found)
}
