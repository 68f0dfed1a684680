//! How to reach private and mirrored registries.

use model::image::{ImageRef, canonical_registry};
use serde::{Deserialize, Serialize};

use super::ConfigError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Registry {
    /// As images name it, with its port.
    pub host: String,
    /// A host, perhaps with a path, that is asked in its place.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub mirror: String,
    /// Take any certificate, or plain HTTP.
    pub insecure: bool,
    /// PEM.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ca: String,
    /// A `kubernetes.io/dockerconfigjson` Secret in the webhook's namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub secret: String,
}

impl Registry {
    pub fn is_for(&self, host: &str) -> bool {
        canonical_registry(&self.host).eq_ignore_ascii_case(canonical_registry(host))
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let starts_with_host = |text: &str| {
            let is_named = |image: ImageRef| text.starts_with(image.registry) || text.starts_with("index.docker.io");
            ImageRef::parse(&format!("{text}/a")).is_some_and(is_named)
        };
        if !starts_with_host(&self.host) || self.host.contains('/') {
            Err(ConfigError::new("host", "must be a host such as registry.example:5000, with no scheme or path"))
        } else if !self.mirror.is_empty() && !starts_with_host(&self.mirror) {
            Err(ConfigError::new("mirror", "must be a host such as mirror.example:5000/hub, with no scheme"))
        } else if !self.ca.is_empty() && !pem::parse_many(&self.ca).is_ok_and(|blocks| !blocks.is_empty()) {
            Err(ConfigError::new("ca", "must be the certificate itself, in PEM"))
        } else {
            Ok(())
        }
    }
}
