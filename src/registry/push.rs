//! Pushes an image to a registry, with the Docker config's credentials.

use std::time::Duration;

use anyhow::{Context, anyhow};
use model::image::ImageRef;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::http::is_loopback;
use super::image::MANIFEST_TYPE;
use super::{Credentials, OciImage};

/// Returns the reference by digest. With no tag in `target`, the image gets its own.
pub async fn push(image: &OciImage, target: &str, allows_http: bool) -> anyhow::Result<String> {
    let parsed = ImageRef::parse(target).filter(|parsed| parsed.digest.is_none());
    let parsed = parsed
        .with_context(|| format!("{target:?} is not an image name such as registry.example/team/kubectl-safeguards"))?;
    let reference: Reference =
        format!("{}:{}", parsed.name(), parsed.tag.map_or_else(|| image.tag(), String::from)).parse()?;
    let mut pushed = push_over(ClientProtocol::Https, image, &reference).await;
    if matches!(pushed, Err(OciDistributionError::RequestError(_))) && (allows_http || is_loopback(parsed.registry)) {
        pushed = push_over(ClientProtocol::Http, image, &reference).await;
    }
    pushed.map_err(|error| {
        let cure = match error {
            OciDistributionError::RequestError(_) => {
                "Check the name; for a registry without TLS, add --insecure-registry".into()
            }
            _ => format!("Check that you may push there, with `docker login {}`", parsed.registry),
        };
        anyhow!("cannot push {reference}: {}. {cure}", anyhow::Error::new(error).root_cause())
    })?;
    Ok(format!("{}@{}", parsed.name(), image.manifest.digest))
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
    let credentials = Credentials::from_docker_config(reference.registry());
    let credentials = credentials.map_or(RegistryAuth::Anonymous, |it| RegistryAuth::Basic(it.user, it.password));
    client.auth(reference, &credentials, RegistryOperation::Push).await?;
    for blob in [&image.layer, &image.config] {
        client.push_blob(reference, blob.bytes.clone(), &blob.digest).await?;
    }
    client
        .push_manifest_raw(
            reference,
            image.manifest.bytes.clone(),
            hyper::header::HeaderValue::from_static(MANIFEST_TYPE),
        )
        .await
        .map(drop)
}
