//! Asks a registry which processors an image runs on.

use std::collections::BTreeSet;
use std::time::Duration;

use admission::config::Registry;
use model::image::ImageRef;
use serde::Deserialize;

use crate::{Credentials, PullError, Repository, http};

const MAX_CONFIG_BYTES: usize = 1 << 20;
/// Often only the nodes can reach the registry, and then this is how long a command is held up.
const TIMEOUT: Duration = Duration::from_secs(5);

/// An index has this for each of its images, and an image's configuration has the same fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Platform {
    os: String,
    architecture: String,
}

/// The Linux architectures of an image. Returns `None` if the registry does not have it, or does not answer in time.
pub async fn architectures(image: ImageRef<'_>, is_insecure: bool) -> Result<Option<BTreeSet<String>>, PullError> {
    let registry = Registry { insecure: is_insecure, ..Registry::default() };
    let credentials = Credentials::from_docker_config(image.registry);
    let repository = Repository::new(image, &registry, http::client(&registry)?, credentials);
    let platforms = tokio::time::timeout(TIMEOUT, platforms(&repository, image)).await.unwrap_or(Ok(Vec::new()))?;
    let on_linux = platforms.into_iter().filter(|platform| platform.os == "linux");
    let architectures: BTreeSet<String> = on_linux.map(|platform| platform.architecture).collect();
    Ok(Some(architectures).filter(|found| !found.is_empty()))
}

async fn platforms(repository: &Repository, image: ImageRef<'_>) -> Result<Vec<Platform>, PullError> {
    let manifest = repository.manifest_of(image).await?.unwrap_or_default();
    let Some(config) = manifest.config else {
        return Ok(manifest.manifests.into_iter().flatten().filter_map(|image| image.platform).collect());
    };
    let config = repository.blob(&config.digest, MAX_CONFIG_BYTES).await?;
    Ok(vec![serde_json::from_slice(&config).map_err(|_| PullError::InvalidManifest)?])
}
