//! Fetches a module's bytes from a file, an HTTPS server or a registry, up to a limit on their size.

use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use model::image::ImageRef;
use registry::http::read_body;
use registry::{Descriptor, PullError, Repository, sha256};
use reqwest::Url;

use crate::error::{LoadError, RegistryError};
use crate::registries::{LOOKUP_TIMEOUT, Registries};

const LAYER_TYPES: [&str; 2] = ["application/vnd.wasm.content.layer.v1+wasm", "application/wasm"];
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>, LoadError> {
    // Opening a pipe would wait for ever.
    if !std::fs::metadata(path)?.is_file() {
        return Err(LoadError::NotAFile);
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(PullError::TooLarge { limit }.into());
    }
    Ok(bytes)
}

pub(crate) async fn over_https(url: &Url, registries: &Registries, limit: usize) -> Result<Vec<u8>, LoadError> {
    let client = registries.client(url.origin().ascii_serialization().trim_start_matches("https://"))?;
    let response = client.get(url.clone()).timeout(DOWNLOAD_TIMEOUT).send().await;
    // The URL may hold a password or a token.
    let response = response.map_err(|error| PullError::Transport(error.without_url()))?;
    if !response.status().is_success() {
        return Err(LoadError::HttpStatus(response.status()));
    }
    Ok(read_body(response, limit).await?)
}

/// A module in a registry. Its digest is known first, so a module that is loaded or cached is not downloaded again.
pub(crate) struct ModuleLayer<'r> {
    registries: &'r Registries,
    image: ImageRef<'r>,
    repository: Repository,
    layer: Descriptor,
    limit: usize,
}

impl<'r> ModuleLayer<'r> {
    pub(crate) async fn find(reference: &'r str, registries: &'r Registries, limit: usize) -> Result<Self, LoadError> {
        let image = ImageRef::split(reference);
        let request = async {
            let repository = registries.open(image).await?;
            let manifest = repository.manifest_of(image).await?.ok_or(RegistryError::NoSuchModule)?;
            let is_wasm = |layer: &Descriptor| LAYER_TYPES.contains(&layer.media_type.as_str());
            let layer = manifest.layers.unwrap_or_default().into_iter().find(is_wasm);
            let layer = layer.ok_or(RegistryError::NoWasmLayer(LAYER_TYPES[0]))?;
            Ok(Self { registries, image, repository, layer, limit })
        };
        let found = registries.run_limited(image, LOOKUP_TIMEOUT, request).await?;
        if found.layer.size > limit {
            return Err(PullError::TooLarge { limit }.into());
        }
        Ok(found)
    }

    pub(crate) fn digest(&self) -> &str {
        &self.layer.digest
    }

    /// Reads the module from `cache_folder` if it is there, and else downloads it and saves it there.
    pub(crate) async fn fetch(&self, cache_folder: Option<&Path>) -> Result<Vec<u8>, LoadError> {
        let Some(folder) = cache_folder else { return self.download().await };
        let path = folder.join(self.digest().replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        if let Ok(bytes) = read_file(&path, self.limit)
            && sha256(&bytes) == self.digest()
        {
            return Ok(bytes);
        }
        let bytes = self.download().await?;
        // The cache only saves time, so a folder that cannot be written is not an error.
        _ = write_atomically(folder, &path, &bytes);
        Ok(bytes)
    }

    async fn download(&self) -> Result<Vec<u8>, LoadError> {
        let request = async { Ok(self.repository.blob(self.digest(), self.limit).await?) };
        Ok(self.registries.run_limited(self.image, DOWNLOAD_TIMEOUT, request).await?)
    }
}

fn write_atomically(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
