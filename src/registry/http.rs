//! HTTP clients, and downloads of a bounded size.

use std::time::Duration;

use admission::config::Registry;
use anyhow::ensure;
use reqwest::{Certificate, Client, Response};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The webhook's image holds no certificate authorities of its own.
pub fn public_authorities() -> impl Iterator<Item = Certificate> {
    webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|der| Certificate::from_der(der).ok())
}

pub fn client(registry: &Registry) -> anyhow::Result<Client> {
    // reqwest takes the process's default provider. This fails only if one is installed already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Ok(Client::builder()
        .user_agent(concat!("kubectl-safeguards/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .tls_certs_merge(public_authorities().chain(Certificate::from_pem_bundle(registry.ca.as_bytes())?))
        .tls_danger_accept_invalid_certs(registry.insecure)
        .build()?)
}

/// Whoever names an image names the server, so no answer is taken to be small.
pub async fn read_body(mut response: Response, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        ensure!(body.len() + chunk.len() <= limit, TooLarge(limit));
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[derive(Debug)]
pub struct TooLarge(pub usize);

impl std::fmt::Display for TooLarge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "it is larger than the limit of {}", indicatif::HumanBytes(self.0 as u64))
    }
}

impl std::error::Error for TooLarge {}

/// As Docker does, a registry on this machine may go without TLS.
pub fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(registry, |(host, _)| host);
    host == "localhost"
        || host.ends_with(".localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
