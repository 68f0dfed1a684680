//! Connects to registries as the configuration says, and keeps namespaced groups to the registries that it names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission::config::{self, Configuration, ImagePatterns, Registry};
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::{ApiError, Cluster, IgnoreStatus, text, types};
use kubewarden::{HostError, MemberLimits};
use model::image::{ImageRef, canonical_registry};
use parking_lot::Mutex;
use registry::{Credentials, PullError, Repository, http};
use reqwest::Client;
use tokio::sync::Semaphore;

use crate::HostMode;
use crate::error::RegistryError;

pub(crate) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);

/// This is a quarter of all permits, so that a registry which hangs leaves room for the others.
const MAX_REQUESTS_PER_HOST: usize = 16;

static PERMITS: Semaphore = Semaphore::const_new(4 * MAX_REQUESTS_PER_HOST);

pub(crate) struct Registries {
    configured: Vec<Registry>,
    allowed_modules: ImagePatterns,
    cluster: Option<Cluster>,
    mode: HostMode,
    permits_by_host: Mutex<HashMap<String, Arc<Semaphore>>>,
    /// Each configured registry has a client. All others share the one under "".
    clients: Mutex<HashMap<String, Client>>,
    /// In a batch, a registry that could not be reached is not waited for again.
    unreachable: Mutex<HashMap<String, HostError>>,
}

impl Registries {
    pub(crate) fn new(config: &Configuration, cluster: Option<Cluster>, mode: HostMode) -> Self {
        Self {
            configured: config.spec.registries.clone(),
            allowed_modules: config.allowed_modules.clone(),
            cluster,
            mode,
            permits_by_host: Mutex::default(),
            clients: Mutex::default(),
            unreachable: Mutex::default(),
        }
    }

    /// Checks that a member may contact this image's registry.
    pub(crate) fn check_allowed(&self, image: &str, limits: &MemberLimits) -> Result<(), HostError> {
        let host = ImageRef::parse(image).ok_or(HostError::InvalidImage)?.registry;
        if limits.is_tenant && self.config_for(host).is_none() && !self.allowed_modules.names_registry(host) {
            return Err(HostError::RegistryNotAllowed { registry: host.into() });
        }
        Ok(())
    }

    fn config_for(&self, host: &str) -> Option<&Registry> {
        self.configured.iter().find(|registry| registry.is_for(host))
    }

    pub(crate) fn client(&self, host: &str) -> Result<Client, PullError> {
        let registry = self.config_for(host).cloned().unwrap_or_default();
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&registry.host) {
            return Ok(client.clone());
        }
        let client = http::client(&registry)?;
        clients.insert(registry.host, client.clone());
        Ok(client)
    }

    pub(crate) async fn open(&self, image: ImageRef<'_>) -> Result<Repository, RegistryError> {
        let registry = self.config_for(image.registry).cloned().unwrap_or_default();
        let credentials = self.credentials(image, &registry).await?;
        Ok(Repository::new(image, &registry, self.client(image.registry)?, credentials))
    }

    /// Takes them from the registry's pull Secret, or else from the Docker config.
    async fn credentials(
        &self,
        image: ImageRef<'_>,
        registry: &Registry,
    ) -> Result<Option<Credentials>, RegistryError> {
        let host = Repository::host_of(image, registry).to_owned();
        let Some(secret) = self.pull_secret(&registry.secret).await? else {
            // This may run a credential helper, which blocks.
            return Ok(tokio::task::spawn_blocking(move || Credentials::from_docker_config(&host)).await?);
        };
        let names = [&host, image.registry, &registry.host];
        let found = names.into_iter().find_map(|name| Credentials::from_secret(&secret, name));
        match found {
            Some(credentials) => Ok(Some(credentials)),
            None => Err(RegistryError::NoCredentials { secret: registry.secret.clone(), host }),
        }
    }

    /// Returns `None` where no Secret is named, there is no cluster, or the user may not read Secrets.
    async fn pull_secret(&self, name: &str) -> Result<Option<Vec<u8>>, RegistryError> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        if name.is_empty() {
            return Ok(None);
        }
        let address = types::SECRET.at(config::NAMESPACE, name);
        let Some(secret) = cluster.get(&address).await.ignore_status(&[ApiError::FORBIDDEN])? else { return Ok(None) };
        let secret = secret.ok_or_else(|| RegistryError::SecretMissing(address.to_string()))?;
        Ok(Some(BASE64_STANDARD.decode(text(&secret["data"][".dockerconfigjson"]))?))
    }

    fn permits_for(&self, host: &str) -> Arc<Semaphore> {
        let mut by_host = self.permits_by_host.lock();
        // Hosts with no request under way are forgotten, because anyone who creates a Pod can name a new one.
        by_host.retain(|_, permits| Arc::strong_count(permits) > 1);
        by_host.entry(host.into()).or_insert_with(|| Semaphore::new(MAX_REQUESTS_PER_HOST).into()).clone()
    }

    /// Runs a request to the image's registry within the limits on concurrent requests. The wait for a permit counts
    /// towards `timeout`.
    pub(crate) async fn run_limited<T>(
        &self,
        image: ImageRef<'_>,
        timeout: Duration,
        request: impl Future<Output = Result<T, RegistryError>>,
    ) -> Result<T, HostError> {
        let host = canonical_registry(image.registry).to_ascii_lowercase();
        if let Some(error) = self.unreachable.lock().get(&host) {
            return Err(error.clone());
        }
        let host_permits = self.permits_for(&host);
        let with_permits = async {
            // Neither semaphore is ever closed, so these cannot fail.
            let _host_permit = host_permits.acquire().await;
            let _permit = PERMITS.acquire().await;
            request.await
        };
        let cause = match tokio::time::timeout(timeout, with_permits).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error @ RegistryError::Pull(PullError::Transport(_)))) => error.to_string(),
            Ok(Err(error)) => {
                return Err(HostError::RegistryUnreadable {
                    registry: image.registry.into(),
                    cause: error.to_string(),
                });
            }
            Err(_) => format!("no answer within {timeout:?}"),
        };
        let error = HostError::RegistryUnreachable { registry: image.registry.into(), cause };
        if self.mode == HostMode::Batch {
            self.unreachable.lock().insert(host, error.clone());
        }
        Err(error)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_registry_that_hangs_takes_only_its_own_permits_under_any_spelling() {
        let registries = Registries::new(&Configuration::new(Default::default(), &[]).unwrap(), None, HostMode::Server);
        let hang =
            |_| registries.run_limited::<()>(ImageRef::split("slow.example/a"), LOOKUP_TIMEOUT, std::future::pending());
        let mut hanging = futures::future::join_all((0..MAX_REQUESTS_PER_HOST).map(hang));
        assert!(futures::poll!(&mut hanging).is_pending());
        let is_answered = |image| {
            registries.run_limited(ImageRef::split(image), LOOKUP_TIMEOUT, async { Ok(()) }).now_or_never().is_some()
        };
        assert_eq!(["slow.example/b", "Slow.example:443/b", "other.example/b"].map(is_answered), [false, false, true]);
    }
}
