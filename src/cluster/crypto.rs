//! The one provider of cryptography, for the server and both clients.

use std::sync::Arc;

pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

/// For the libraries that take the process's default.
pub fn install_crypto() {
    _ = Arc::unwrap_or_clone(crypto_provider()).install_default();
}
