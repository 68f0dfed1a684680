//! Registry passwords, from the Docker config or from a pull Secret.

use docker_credential::DockerCredential;
use model::image::DOCKER_HUB;

#[derive(Clone)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    pub fn from_docker_config(registry: &str) -> Option<Self> {
        docker_credential::get_credential(key(registry)).ok().map(Self::from)
    }

    /// From the `.dockerconfigjson` of a Secret, in which only plain entries count: it must not name a program to run.
    pub fn from_secret(config: &[u8], registry: &str) -> Option<Self> {
        let config: serde_json::Value = serde_json::from_slice(config).ok()?;
        let plain = serde_json::json!({"auths": config["auths"]}).to_string();
        [key(registry), registry]
            .into_iter()
            .find_map(|key| docker_credential::get_credential_from_reader(plain.as_bytes(), key).ok())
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

fn key(registry: &str) -> &str {
    if registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { registry }
}
