//! Pushes an image to a registry, with the Docker config's credentials.

use std::time::Duration;

use anyhow::{Context, anyhow};
use docker_credential::DockerCredential;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};

use super::Image;
use super::image::MANIFEST_TYPE;
use crate::model::image::{DOCKER_HUB, ImageRef};

/// Returns the reference by digest. With no tag in `target`, the image gets its own.
pub async fn push(image: &Image, target: &str, allows_http: bool) -> anyhow::Result<String> {
    let parsed = ImageRef::parse(target).filter(|parsed| parsed.digest.is_none());
    let parsed = parsed
        .with_context(|| format!("{target:?} is not an image name such as registry.example/team/kubectl-safeguards"))?;
    let reference: Reference =
        format!("{}:{}", parsed.name(), parsed.tag.map_or_else(|| image.tag(), String::from)).parse()?;
    let mut pushed = push_over(ClientProtocol::Https, image, &reference).await;
    // As Docker does, try plain HTTP for a registry on this machine.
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

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(registry, |(host, _)| host);
    host == "localhost"
        || host.ends_with(".localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

async fn push_over(protocol: ClientProtocol, image: &Image, reference: &Reference) -> Result<(), OciDistributionError> {
    let client = Client::try_from(ClientConfig {
        protocol,
        use_monolithic_push: true,
        connect_timeout: Some(Duration::from_secs(10)),
        read_timeout: Some(Duration::from_secs(300)),
        ..ClientConfig::default()
    })?;
    client.auth(reference, &credentials(reference.registry()), RegistryOperation::Push).await?;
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

fn credentials(registry: &str) -> RegistryAuth {
    match docker_credential::get_credential(if registry == DOCKER_HUB {
        "https://index.docker.io/v1/"
    } else {
        registry
    }) {
        Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        // `az acr login` stores a token, which that registry takes as this user's password.
        Ok(DockerCredential::IdentityToken(token)) => {
            RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
        }
        Err(_) => RegistryAuth::Anonymous,
    }
}
