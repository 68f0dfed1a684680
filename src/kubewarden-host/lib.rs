//! The world outside, for policy groups: registries, modules and the objects that members may read.

mod background;
mod file_objects;
mod lookups;
mod modules;
mod objects;
mod registries;
mod selector;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admission::config::Configuration;
pub use background::{BACKGROUND, spawn_low_priority};
use cluster::Cluster;
pub use file_objects::FileObjects;
use kubewarden::signature::{SignedImage, TrustRoot};
use kubewarden::{Caller, Host, Listing, Query, Signatures};
use model::image::ImageRef;
pub use modules::Modules;

use self::lookups::Lookups;
use self::registries::Registries;

/// How long a tag that was moved, or a signature that was removed, can go unnoticed.
const REMEMBERED: Duration = Duration::from_secs(10);
const REMEMBERED_WHEN_DOUBTED: Duration = Duration::from_millis(500);
const IMAGES_AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostMode {
    /// Requests wait, and answers go stale.
    Server,
    /// One pass over many objects, which asks each question once.
    Batch,
}

pub struct NetworkHost {
    registries: Arc<Registries>,
    cluster: Option<Cluster>,
    /// Set where files are judged.
    pub files: Option<FileObjects>,
    pace: HostMode,
    trust_root: Option<String>,
    trust: OnceLock<Result<TrustRoot, String>>,
    images: Lookups<Option<Arc<SignedImage>>>,
    digests: Lookups<Option<String>>,
    listings: Lookups<Arc<Listing>>,
}

impl NetworkHost {
    pub fn new(config: &Configuration, cluster: Option<Cluster>, pace: HostMode) -> Self {
        Self {
            registries: Registries::new(config, cluster.clone(), pace).into(),
            cluster,
            files: None,
            pace,
            trust_root: config.spec.sigstore_trust_root.clone(),
            trust: OnceLock::new(),
            images: Lookups::new(pace),
            digests: Lookups::new(pace),
            listings: Lookups::new(pace),
        }
    }
}

impl Host for NetworkHost {
    fn signatures(&self, images: &[&str], is_doubted: bool, caller: &Caller) -> Vec<Signatures> {
        let start = |image: &&str| {
            self.registries.admit(image, caller)?;
            let (registries, name) = (self.registries.clone(), image.to_string());
            self.images.start(
                image,
                if is_doubted { REMEMBERED_WHEN_DOUBTED } else { REMEMBERED },
                caller,
                async move {
                    let image = ImageRef::split(&name);
                    let signed = async { registry::signed_image(&registries.open(image).await?, image).await };
                    Ok(registries.ask(image, registries::LOOKUP_TIME, signed).await?.map(Arc::new))
                },
            )
        };
        let in_parallel = |images: &[&str]| images.iter().map(start).collect::<Vec<_>>();
        images.chunks(IMAGES_AT_ONCE).flat_map(in_parallel).map(|pending| pending?.wait("its registry")).collect()
    }

    fn digest(&self, image: &str, caller: &Caller) -> Result<Option<String>, String> {
        self.registries.admit(image, caller)?;
        let (registries, name) = (self.registries.clone(), image.to_owned());
        let pending = self.digests.start(image, REMEMBERED, caller, async move {
            let image = ImageRef::split(&name);
            let manifest = async { registries.open(image).await?.manifest_of(image).await };
            Ok(registries.ask(image, registries::LOOKUP_TIME, manifest).await?.map(|manifest| manifest.digest))
        });
        pending?.wait("the registry")
    }

    fn trust(&self) -> Result<&TrustRoot, String> {
        let trust = self.trust.get_or_init(|| TrustRoot::new(self.trust_root.as_deref()));
        trust.as_ref().map_err(|problem| format!("the configuration's sigstoreTrustRoot is invalid: {problem}"))
    }

    fn objects(&self, query: &Query, caller: &Caller) -> Result<Arc<Listing>, String> {
        caller.may_read(&query.api_version, &query.kind)?;
        // Nothing is remembered for a request: the object that it clashes with may be a moment old.
        let stored = self.cluster.clone().map(|cluster| {
            let list = objects::list(cluster, query.clone());
            self.listings.start(&format!("{query:?}"), Duration::ZERO, caller, list)?.wait("the API server")
        });
        match (&self.files, stored.transpose()?) {
            (Some(files), stored) => files.overlay(query, stored.as_deref()).map(Arc::new),
            (None, stored) => stored.ok_or_else(|| "there is no cluster to read objects from".into()),
        }
    }

    fn is_patient(&self) -> bool {
        self.pace == HostMode::Batch
    }
}
