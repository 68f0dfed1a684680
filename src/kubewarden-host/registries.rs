//! Reaches registries as the configuration says, and keeps tenants to the ones that it names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admission::config::{self, Configuration, ImagePatterns, Registry};
use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::{ApiError, Cluster, IgnoreStatus, text, types};
use kubewarden::Caller;
use model::image::{ImageRef, canonical_registry};
use parking_lot::Mutex;
use registry::{Credentials, Repository, http};
use reqwest::Client;
use tokio::sync::Semaphore;

use super::HostMode;

pub const LOOKUP_TIME: Duration = Duration::from_secs(15);

/// So that one registry which hangs leaves room for the others.
const AT_ONCE_PER_HOST: usize = 16;

static AT_ONCE: Semaphore = Semaphore::const_new(4 * AT_ONCE_PER_HOST);

pub struct Registries {
    turns: Mutex<HashMap<String, Arc<Semaphore>>>,
    configured: Vec<Registry>,
    allowed_modules: ImagePatterns,
    cluster: Option<Cluster>,
    pace: HostMode,
    /// By configured host; "" for all others.
    clients: Mutex<HashMap<String, Client>>,
    /// In a batch, a registry that cannot be reached is not waited for again.
    unreachable: Mutex<HashMap<String, String>>,
}

impl Registries {
    pub fn new(config: &Configuration, cluster: Option<Cluster>, pace: HostMode) -> Self {
        let (configured, allowed_modules) = (config.spec.registries.clone(), config.allowed_modules.clone());
        let (turns, clients, unreachable) = Default::default();
        Self { turns, configured, allowed_modules, cluster, pace, clients, unreachable }
    }

    pub fn admit(&self, image: &str, caller: &Caller) -> Result<(), String> {
        let host = ImageRef::parse(image).ok_or("it is not an image reference")?.registry;
        if caller.is_tenant && self.entry(host).is_none() && !self.allowed_modules.names_registry(host) {
            return Err(format!(
                "a namespaced group cannot contact {host}, which is in neither the configuration's registries nor its \
                 allowedModules"
            ));
        }
        Ok(())
    }

    fn entry(&self, host: &str) -> Option<&Registry> {
        self.configured.iter().find(|registry| registry.is_for(host))
    }

    pub fn client(&self, host: &str) -> anyhow::Result<Client> {
        let registry = self.entry(host).cloned().unwrap_or_default();
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&registry.host) {
            return Ok(client.clone());
        }
        let client = http::client(&registry)?;
        Ok(clients.entry(registry.host).or_insert(client).clone())
    }

    pub async fn open(&self, image: ImageRef<'_>) -> anyhow::Result<Repository> {
        let registry = self.entry(image.registry).cloned().unwrap_or_default();
        let host = Repository::host_of(image, &registry).to_owned();
        let credentials = match self.pull_secret(&registry.secret).await? {
            Some(secret) => {
                let found = [&host, image.registry, &registry.host]
                    .into_iter()
                    .find_map(|host| Credentials::from_secret(&secret, host));
                Some(found.with_context(|| format!("the Secret {} has no credentials for {host}", registry.secret))?)
            }
            // A credential helper is a program, which may take its time.
            None => tokio::task::spawn_blocking(move || Credentials::from_docker_config(&host)).await?,
        };
        Ok(Repository::new(image, &registry, self.client(image.registry)?, credentials))
    }

    /// `None` where there is none to read, or where a user may not: their own Docker config then applies.
    async fn pull_secret(&self, name: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| !name.is_empty()) else { return Ok(None) };
        let address = types::SECRET.at(config::NAMESPACE, name);
        let Some(secret) = cluster.get(&address).await.ignore_status(&[ApiError::FORBIDDEN])? else { return Ok(None) };
        let secret = secret.with_context(|| format!("there is no {address}"))?;
        Ok(Some(BASE64_STANDARD.decode(text(&secret["data"][".dockerconfigjson"]))?))
    }

    fn turns_of(&self, host: &str) -> Arc<Semaphore> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turns| Arc::strong_count(turns) > 1);
        turns.entry(host.into()).or_insert_with(|| Semaphore::new(AT_ONCE_PER_HOST).into()).clone()
    }

    /// Bounds `work` in time, and words its failure.
    pub async fn ask<T>(
        &self,
        image: ImageRef<'_>,
        time: Duration,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> Result<T, String> {
        let unreachable = || self.unreachable.lock();
        let host = canonical_registry(image.registry).to_ascii_lowercase();
        if let Some(reason) = unreachable().get(&host) {
            return Err(reason.clone());
        }
        let turns = self.turns_of(&host);
        let in_turn = async {
            let _turns = (turns.acquire().await?, AT_ONCE.acquire().await?);
            work.await
        };
        let cause = match tokio::time::timeout(time, in_turn).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) if error.is::<reqwest::Error>() => error.root_cause().to_string(),
            Ok(Err(error)) => return Err(format!("cannot read from {}: {error:#}", image.registry)),
            Err(_) => format!("no answer within {time:?}"),
        };
        let reason = format!("cannot reach {}: {cause}", image.registry);
        unreachable().extend((self.pace == HostMode::Batch).then(|| (host, reason.clone())));
        Err(reason)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_registry_that_hangs_takes_only_its_own_turns_under_any_spelling() {
        let registries = Registries::new(&Configuration::new(Default::default(), &[]).unwrap(), None, HostMode::Server);
        let hang = |_| {
            registries.ask(ImageRef::split("slow.example/a"), LOOKUP_TIME, std::future::pending::<anyhow::Result<()>>())
        };
        let mut hanging = futures::future::join_all((0..AT_ONCE_PER_HOST).map(hang));
        assert!(futures::poll!(&mut hanging).is_pending());
        let is_answered =
            |image| registries.ask(ImageRef::split(image), LOOKUP_TIME, async { Ok(()) }).now_or_never().is_some();
        assert_eq!(["slow.example/b", "Slow.example:443/b", "other.example/b"].map(is_answered), [false, false, true]);
    }
}
