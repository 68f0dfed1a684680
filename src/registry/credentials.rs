//! Registry passwords, from the Docker config or from a pull Secret.

use docker_credential::DockerCredential;
use model::image::DOCKER_HUB;

#[derive(Clone)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    /// Reads the user's Docker config. This may run a credential helper, and block while it does.
    pub fn from_docker_config(registry: &str) -> Option<Self> {
        docker_credential::get_credential(docker_config_key(registry)).ok().map(Self::from)
    }

    /// Reads a Secret's `.dockerconfigjson`. Only `auths` counts, so that a Secret cannot name a credential helper for
    /// this process to run.
    pub fn from_secret(config: &[u8], registry: &str) -> Option<Self> {
        let config: serde_json::Value = serde_json::from_slice(config).ok()?;
        let auths_only = serde_json::json!({"auths": config["auths"]}).to_string();
        [docker_config_key(registry), registry]
            .into_iter()
            .find_map(|key| docker_credential::get_credential_from_reader(auths_only.as_bytes(), key).ok())
            .map(Self::from)
    }
}

impl From<DockerCredential> for Credentials {
    fn from(credential: DockerCredential) -> Self {
        match credential {
            DockerCredential::UsernamePassword(user, password) => Self { user, password },
            // `az acr login` stores a token, which that registry takes as this user's password.
            DockerCredential::IdentityToken(password) => {
                Self { user: "00000000-0000-0000-0000-000000000000".into(), password }
            }
        }
    }
}

/// Docker stores the credentials for Docker Hub under its old address.
fn docker_config_key(registry: &str) -> &str {
    if registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { registry }
}
