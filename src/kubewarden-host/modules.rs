//! Loads groups' WebAssembly. Each module is downloaded once and compiled once, however many members use it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use kubewarden::{Caller, Group, Host, Location, Module, ModuleError, Program};
use model::image::ImageRef;
use parking_lot::Mutex;
use registry::http::{TooLarge, read_body};
use registry::sha256;
use wasm::{Compiled, InvalidSettings, MemoryLimits, Runtime};

use super::NetworkHost;
use super::registries::LOOKUP_TIME;

const LAYER_TYPES: [&str; 2] = ["application/vnd.wasm.content.layer.v1+wasm", "application/wasm"];
const DOWNLOAD_TIME: Duration = Duration::from_secs(120);

/// Locked while its module loads. A module lives for as long as a group uses it.
type Slot = Arc<tokio::sync::Mutex<Weak<Compiled>>>;

pub struct Modules {
    limits: MemoryLimits,
    /// Where a command keeps modules and their machine code between runs.
    cache: Option<PathBuf>,
    runtime: OnceLock<Result<Arc<Runtime>, String>>,
    by_digest: Mutex<HashMap<String, Slot>>,
}

impl Modules {
    pub fn new(limits: MemoryLimits, cache: Option<PathBuf>) -> Self {
        Self { limits, cache, runtime: OnceLock::new(), by_digest: Mutex::default() }
    }

    /// A member whose module cannot be loaded, or refuses its settings, keeps the reason and fails when it is asked.
    pub async fn load(&self, group: &mut Group, network_host: &Arc<NetworkHost>) {
        let is_tenant = group.tenant().is_some();
        for member in &mut group.members {
            let (mut caller, timeout) = (member.caller(is_tenant, None), member.timeout);
            let Module::Wasm { location, settings, program } = &mut member.module else { continue };
            let loaded = async {
                let compiled = self.module(location, network_host, &caller).await.map_err(|error| {
                    let cause = if error.is::<reqwest::Error>() {
                        error.root_cause().to_string()
                    } else {
                        format!("{error:#}")
                    };
                    ModuleError::CannotLoad { location: location.to_string(), cause }
                })?;
                let (host, settings): (Arc<dyn Host>, String) = (network_host.clone(), settings.clone());
                caller.deadline = std::time::Instant::now() + timeout;
                let checked = apart(move || compiled.validate_settings(&settings, &host, caller).map(|()| compiled));
                checked.await.map_err(|error| {
                    let reason = error.root_cause().to_string();
                    if error.is::<InvalidSettings>() {
                        ModuleError::SettingsRefused(reason)
                    } else {
                        ModuleError::SettingsCheckFailed(reason)
                    }
                })
            };
            *program = loaded.await.map(|compiled| compiled as Arc<dyn Program>);
        }
    }

    async fn module(
        &self,
        location: &Location,
        network_host: &Arc<NetworkHost>,
        caller: &Caller,
    ) -> anyhow::Result<Arc<Compiled>> {
        let (limit, registries) = (self.limits.module(), &network_host.registries);
        let bytes = match location {
            Location::File(path) => read_file(path, limit)?,
            Location::Https(url) => {
                let client = registries.client(url.origin().ascii_serialization().trim_start_matches("https://"))?;
                let response =
                    client.get(url.clone()).timeout(DOWNLOAD_TIME).send().await.map_err(reqwest::Error::without_url)?;
                ensure!(response.status().is_success(), "the server answered {}", response.status());
                read_body(response, limit).await?
            }
            Location::Registry(reference) => {
                let image = ImageRef::split(reference);
                let resolve = async {
                    let repository = registries.open(image).await?;
                    let layers = repository.manifest_of(image).await?.context("there is no such module")?.layers;
                    let layer = layers.into_iter().flatten().find(|layer| LAYER_TYPES.contains(&&*layer.media_type));
                    Ok((repository, layer.with_context(|| format!("it has no layer of type {}", LAYER_TYPES[0]))?))
                };
                let (repository, layer) =
                    registries.ask(image, LOOKUP_TIME, resolve).await.map_err(|it| anyhow!(it))?;
                ensure!(layer.size <= limit, TooLarge(limit));
                let download = registries.ask(image, DOWNLOAD_TIME, repository.blob(&layer.digest, limit));
                let download = async { download.await.map_err(|reason| anyhow!(reason)) };
                return self.compiled(&layer.digest, self.cached(&layer.digest, download), network_host, caller).await;
            }
        };
        self.compiled(&sha256(&bytes), async { Ok(bytes) }, network_host, caller).await
    }

    async fn cached(
        &self,
        digest: &str,
        download: impl Future<Output = anyhow::Result<Vec<u8>>>,
    ) -> anyhow::Result<Vec<u8>> {
        let Some(folder) = self.cache.as_ref().map(|cache| cache.join("modules")) else { return download.await };
        let path = folder.join(digest.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        if let Some(bytes) = read_file(&path, self.limits.module()).ok().filter(|bytes| sha256(bytes) == digest) {
            return Ok(bytes);
        }
        let bytes = download.await?;
        // A folder that cannot be written only costs time.
        _ = std::fs::create_dir_all(&folder).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&bytes)?;
            Ok(file.persist(path)?)
        });
        Ok(bytes)
    }

    async fn compiled(
        &self,
        digest: &str,
        bytes: impl Future<Output = anyhow::Result<Vec<u8>>>,
        network_host: &Arc<NetworkHost>,
        caller: &Caller,
    ) -> anyhow::Result<Arc<Compiled>> {
        let (slot, code) = self.slot(digest);
        let mut slot = slot.lock().await;
        if let Some(compiled) = slot.upgrade() {
            return Ok(compiled);
        }
        // Tenants leave half for the cluster's own groups.
        let room = self.limits.code() >> u8::from(caller.is_tenant);
        ensure!(code < room, "the loaded modules already take {} MiB; raise the webhook's memory limit", code >> 20);
        let start = || Runtime::new(self.limits, self.cache.as_ref().map(|cache| cache.join("code")).as_deref());
        let runtime = self.runtime.get_or_init(|| start().map(Arc::new).map_err(|error| format!("{error:#}")));
        let (runtime, bytes) = (runtime.clone().map_err(|reason| anyhow!(reason))?, bytes.await?);
        let (host, caller): (Arc<dyn Host>, Caller) = (network_host.clone(), caller.clone());
        let compiled = Arc::new(apart(move || Compiled::new(&runtime, &bytes, &host, caller)).await?);
        *slot = Arc::downgrade(&compiled);
        Ok(compiled)
    }

    /// Also returns the size of the modules that are in use.
    fn slot(&self, digest: &str) -> (Slot, usize) {
        let mut slots = self.by_digest.lock();
        let size = |slot: &Slot| Some(slot.try_lock().ok()?.upgrade()?.bytes);
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || size(slot).is_some());
        let code = slots.values().filter_map(size).sum();
        (slots.entry(digest.into()).or_default().clone(), code)
    }
}

async fn apart<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<T> {
    super::spawn_low_priority(work).await?
}

fn read_file(path: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    ensure!(std::fs::metadata(path)?.is_file(), "it is not a file");
    let mut bytes = Vec::new();
    ensure!(std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)? <= limit, TooLarge(limit));
    Ok(bytes)
}
