//! The rustls provider that the server and the Kubernetes client share.

use std::sync::Arc;

pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// Makes it the process's default, for the libraries that cannot be given a provider.
pub fn install_crypto() {
    _ = Arc::unwrap_or_clone(crypto_provider()).install_default();
}
