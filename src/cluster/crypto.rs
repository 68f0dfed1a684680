//! The rustls provider that the server and the Kubernetes client share.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

pub fn crypto_provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

/// Sets the process's default, for the clients that cannot be given a provider.
pub fn install_crypto() {
    _ = CryptoProvider { key_provider: &ClientKeys, ..aws_lc_rs::default_provider() }.install_default();
}

/// Loads keys that do not tell their public half. rustls would compare that with the client's certificate, and it
/// cannot parse the X.509 v1 certificates that `openssl x509 -req` makes and kubectl accepts.
#[derive(Debug)]
struct ClientKeys;

#[derive(Debug)]
struct ClientKey(Arc<dyn SigningKey>);

impl KeyProvider for ClientKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(ClientKey(crypto_provider().key_provider.load_private_key(key)?)))
    }
}

impl SigningKey for ClientKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
