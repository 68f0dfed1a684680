//! Pushes an image to a registry, with the Docker config's credentials.

use std::time::Duration;

use model::image::ImageRef;
use model::text::root_cause;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use reqwest::header::HeaderValue;

use crate::http::is_loopback;
use crate::image::MANIFEST_TYPE;
use crate::{Credentials, OciImage};

#[derive(Debug, thiserror::Error)]
pub enum PushError {
    #[error("{0:?} is not an image name such as registry.example/team/kubectl-safeguards")]
    InvalidName(String),
    #[error(transparent)]
    InvalidReference(#[from] oci_client::ParseError),
    #[error("cannot push {reference}: {cause}. Check the name; for a registry without TLS, add --insecure-registry")]
    Unreachable { reference: String, cause: String },
    #[error("cannot push {reference}: {cause}. Check that you may push there, with `docker login {registry}`")]
    Refused { reference: String, cause: String, registry: String },
}

/// Returns the pushed image's reference by digest. With no tag in `target`, this pushes to [`OciImage::tag`].
pub async fn push(image: &OciImage, target: &str, allows_http: bool) -> Result<String, PushError> {
    let Some(target) = ImageRef::parse(target).filter(|parsed| parsed.digest.is_none()) else {
        return Err(PushError::InvalidName(target.into()));
    };
    let tag = target.tag.map_or_else(|| image.tag(), String::from);
    let reference: Reference = format!("{}:{tag}", target.name()).parse()?;
    let mut pushed = push_over(ClientProtocol::Https, image, &reference).await;
    if matches!(pushed, Err(OciDistributionError::RequestError(_))) && (allows_http || is_loopback(target.registry)) {
        pushed = push_over(ClientProtocol::Http, image, &reference).await;
    }
    let reference = reference.to_string();
    match pushed {
        Ok(()) => Ok(format!("{}@{}", target.name(), image.manifest.digest)),
        Err(error @ OciDistributionError::RequestError(_)) => {
            Err(PushError::Unreachable { reference, cause: root_cause(&error) })
        }
        Err(error) => {
            Err(PushError::Refused { reference, cause: root_cause(&error), registry: target.registry.into() })
        }
    }
}

async fn push_over(
    protocol: ClientProtocol,
    image: &OciImage,
    reference: &Reference,
) -> Result<(), OciDistributionError> {
    let client = Client::try_from(ClientConfig {
        protocol,
        use_monolithic_push: true,
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout: Some(Duration::from_secs(300)),
        ..ClientConfig::default()
    })?;
    let credentials = match Credentials::from_docker_config(reference.registry()) {
        Some(Credentials { user, password }) => RegistryAuth::Basic(user, password),
        None => RegistryAuth::Anonymous,
    };
    client.auth(reference, &credentials, RegistryOperation::Push).await?;
    for blob in [&image.layer, &image.config] {
        client.push_blob(reference, blob.bytes.clone(), &blob.digest).await?;
    }
    client.push_manifest_raw(reference, image.manifest.bytes.clone(), HeaderValue::from_static(MANIFEST_TYPE)).await?;
    Ok(())
}
