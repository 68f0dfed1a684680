//! HTTP clients, and downloads of a bounded size.

use std::time::Duration;

use admission::config::Registry;
use reqwest::{Certificate, Client, Response};

use crate::PullError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Mozilla's certificate authorities. They are compiled in, because the webhook's image has no file of them.
pub fn public_authorities() -> impl Iterator<Item = Certificate> {
    webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|der| Certificate::from_der(der).ok())
}

pub fn client(registry: &Registry) -> Result<Client, PullError> {
    // reqwest takes the process's default provider. This fails only if one is installed already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let own_authorities = Certificate::from_pem_bundle(registry.ca.as_bytes())?;
    Ok(Client::builder()
        .user_agent(concat!("kubectl-safeguards/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .tls_certs_merge(public_authorities().chain(own_authorities))
        .tls_danger_accept_invalid_certs(registry.insecure)
        .build()?)
}

/// Reads at most `limit` bytes. Whoever names an image also chooses the server, which may send any amount.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, PullError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(PullError::TooLarge { limit });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Whether the registry is on this machine. As in Docker, such a one may go without TLS.
pub(crate) fn is_loopback(registry: &str) -> bool {
    let host = match registry.rsplit_once(':') {
        // In `[::1]`, the last colon is part of the address.
        Some((host, port)) if !port.ends_with(']') => host,
        _ => registry,
    };
    host == "localhost"
        || host.ends_with(".localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
