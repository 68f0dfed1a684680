//! Turns one context of a kubeconfig into a client's configuration.
//!
//! kube has `Config::from_custom_kubeconfig`, but it chooses the proxy by other rules than kubectl, and fails on a
//! `NO_PROXY` that kubectl accepts.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{self, Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::certificate;

#[derive(Debug, thiserror::Error)]
pub enum ContextError {
    #[error("the kubeconfig has no cluster {0:?}")]
    UnknownCluster(String),
    #[error("its server is not a URL")]
    InvalidServer,
    /// The URL is left out, because it may hold a password.
    #[error("its proxy is not a URL")]
    InvalidProxy,
    #[error("cannot read its certificate authority {file}")]
    UnreadableAuthority { file: String, source: std::io::Error },
    #[error("its certificate authority is not a certificate in PEM")]
    InvalidAuthority,
    #[error(transparent)]
    ClusterForPlugin(#[from] KubeconfigError),
}

/// `options` may replace the context's cluster and user.
pub fn client_config(
    kubeconfig: &Kubeconfig,
    context: &config::Context,
    options: &KubeConfigOptions,
) -> Result<Config, ContextError> {
    let cluster_name = options.cluster.as_ref().unwrap_or(&context.cluster);
    let named = kubeconfig.clusters.iter().find(|named| named.name == *cluster_name);
    let cluster =
        named.and_then(|named| named.cluster.as_ref()).ok_or(ContextError::UnknownCluster(cluster_name.clone()))?;
    let server: Uri = non_empty(&cluster.server).and_then(|url| url.parse().ok()).ok_or(ContextError::InvalidServer)?;

    let mut config = Config::new(server.clone());
    if let Some(namespace) = non_empty(&context.namespace) {
        config.default_namespace = namespace.into();
    }
    config.root_cert = authorities(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = non_empty(&cluster.tls_server_name).map(String::from);
    let proxy = non_empty(&cluster.proxy_url).map(String::from).or_else(|| proxy_for(&server, &variable));
    config.proxy_url = proxy.map(|url| url.parse()).transpose().map_err(|_| ContextError::InvalidProxy)?;

    let user_name = options.user.as_ref().or(context.user.as_ref());
    let user = kubeconfig.auth_infos.iter().find(|named| Some(&named.name) == user_name);
    config.auth_info = user.and_then(|named| named.auth_info.clone()).unwrap_or_default();
    if let Some(plugin) = &mut config.auth_info.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some(cluster.try_into()?);
    }
    Ok(config)
}

fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

/// `None` stands for the system's certificate authorities.
fn authorities(cluster: &config::Cluster) -> Result<Option<Vec<Vec<u8>>>, ContextError> {
    let pem = if let Some(data) = non_empty(&cluster.certificate_authority_data) {
        let on_one_line: String = data.split_whitespace().collect();
        BASE64_STANDARD.decode(on_one_line).map_err(|_| ContextError::InvalidAuthority)?
    } else if let Some(file) = non_empty(&cluster.certificate_authority) {
        std::fs::read(file).map_err(|source| ContextError::UnreadableAuthority { file: file.into(), source })?
    } else {
        return Ok(None);
    };
    let authorities: Vec<Vec<u8>> = certificate::parse_all(&pem).iter().map(|der| der.to_vec()).collect();
    if authorities.is_empty() { Err(ContextError::InvalidAuthority) } else { Ok(Some(authorities)) }
}

/// Go reads the name in upper case first, and then in lower case.
fn variable(name: &str) -> Option<String> {
    [name, &name.to_lowercase()].into_iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}

/// The proxy that Go's `ProxyFromEnvironment` would choose.
fn proxy_for(server: &Uri, variable: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let host = server.host()?.trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        return None;
    }
    let is_https = server.scheme_str() == Some("https");
    let mut proxy = variable(if is_https { "HTTPS_PROXY" } else { "HTTP_PROXY" })?;
    if !proxy.contains("://") {
        proxy.insert_str(0, "http://");
    }
    // The matcher knows neither ports nor `*.` before a domain.
    let port = format!(":{}", server.port_u16().unwrap_or(if is_https { 443 } else { 80 }));
    let no_proxy = variable("NO_PROXY").unwrap_or_default();
    let mut exceptions = Vec::new();
    for entry in no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        if entry == "*" {
            return None;
        }
        exceptions.push(entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*'));
    }
    let matcher = Matcher::builder().all("http://proxy.invalid").no(exceptions.join(",")).build_lossy();
    matcher.intercept(server).map(|_| proxy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_chosen_as_go_chooses_it() {
        let proxy = |server: &str, no_proxy: &str| {
            let variable = |name: &str| match name {
                "HTTPS_PROXY" => Some("proxy:3128".to_owned()),
                "NO_PROXY" => Some(no_proxy.to_owned()),
                _ => None,
            };
            proxy_for(&server.parse().unwrap(), &variable)
        };
        for no_proxy in ["", ",", "other.example,", "api.corp.example:8443", "10.0.0.0/8"] {
            assert_eq!(proxy("https://api.corp.example", no_proxy).unwrap(), "http://proxy:3128", "{no_proxy}");
        }
        for no_proxy in ["*", "a, .corp.example,", "*.corp.example", "corp.example", "api.corp.example:443"] {
            assert_eq!(proxy("https://api.corp.example", no_proxy), None, "{no_proxy}");
        }
        for server in ["https://localhost:6443", "https://127.0.0.1", "https://[::1]", "https://10.1.2.3", "http://a"] {
            assert_eq!(proxy(server, "10.0.0.0/8,"), None, "{server}");
        }
    }
}
