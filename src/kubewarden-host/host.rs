//! The [`Host`] that asks real registries and a real API server, and caches their answers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use admission::config::Configuration;
use cluster::Cluster;
use kubewarden::signature::{InvalidTrustRoot, SignedImage, TrustRoot};
use kubewarden::{Freshness, Host, HostError, MemberLimits, ObjectList, ObjectQuery, SignatureLookup};
use model::image::ImageRef;

use crate::lookup_cache::{LookupCache, MAX_AGE, PendingLookup};
use crate::registries::{LOOKUP_TIMEOUT, Registries};
use crate::{FileObjects, objects};

/// The age for [`Freshness::Recent`]. It keeps a stream of unsigned images from flooding their registry.
const RECENT_AGE: Duration = Duration::from_millis(500);
const CONCURRENT_IMAGES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostMode {
    /// The webhook. A member waits only until its deadline, and cached answers expire.
    Server,
    /// A command or an audit, which makes one pass over many objects. Each look-up is done once, and is waited for.
    Batch,
}

pub struct NetworkHost {
    /// The objects in the files that are being checked, if any are.
    pub files: Option<FileObjects>,
    pub(crate) registries: Arc<Registries>,
    cluster: Option<Cluster>,
    mode: HostMode,
    trust_root_json: Option<String>,
    /// It is parsed when the first keyless signature needs it.
    trust_root: OnceLock<Result<TrustRoot, InvalidTrustRoot>>,
    signed_images: LookupCache<Option<Arc<SignedImage>>>,
    digests: LookupCache<Option<String>>,
    object_lists: LookupCache<Arc<ObjectList>>,
}

impl NetworkHost {
    pub fn new(config: &Configuration, cluster: Option<Cluster>, mode: HostMode) -> Self {
        Self {
            files: None,
            registries: Registries::new(config, cluster.clone(), mode).into(),
            cluster,
            mode,
            trust_root_json: config.spec.sigstore_trust_root.clone(),
            trust_root: OnceLock::new(),
            signed_images: LookupCache::new(mode),
            digests: LookupCache::new(mode),
            object_lists: LookupCache::new(mode),
        }
    }

    fn start_signature_lookup(
        &self,
        image: &str,
        max_age: Duration,
        limits: &MemberLimits,
    ) -> Result<PendingLookup<Option<Arc<SignedImage>>>, HostError> {
        self.registries.check_allowed(image, limits)?;
        self.signed_images.start(image, max_age, limits, fetch_signatures(self.registries.clone(), image.into()))
    }

    fn stored_objects(
        &self,
        cluster: &Cluster,
        query: &ObjectQuery,
        limits: &MemberLimits,
    ) -> Result<Arc<ObjectList>, HostError> {
        let list = objects::list(cluster.clone(), query.clone());
        // The webhook caches no objects, because a request may clash with one that was created a moment ago.
        self.object_lists.start(&format!("{query:?}"), Duration::ZERO, limits, list)?.wait("the API server")
    }
}

impl Host for NetworkHost {
    fn signatures(&self, images: &[&str], freshness: Freshness, limits: &MemberLimits) -> Vec<SignatureLookup> {
        let max_age = match freshness {
            Freshness::Cached => MAX_AGE,
            Freshness::Recent => RECENT_AGE,
        };
        let mut results = Vec::new();
        for batch in images.chunks(CONCURRENT_IMAGES) {
            // All of a batch's look-ups start before the first is waited for.
            let started: Vec<_> =
                batch.iter().map(|image| self.start_signature_lookup(image, max_age, limits)).collect();
            results.extend(started.into_iter().map(|pending| pending?.wait("its registry")));
        }
        results
    }

    fn digest(&self, image: &str, limits: &MemberLimits) -> Result<Option<String>, HostError> {
        self.registries.check_allowed(image, limits)?;
        let fetch = fetch_digest(self.registries.clone(), image.into());
        self.digests.start(image, MAX_AGE, limits, fetch)?.wait("the registry")
    }

    fn trust_root(&self) -> Result<&TrustRoot, HostError> {
        let trust_root = self.trust_root.get_or_init(|| TrustRoot::new(self.trust_root_json.as_deref()));
        trust_root.as_ref().map_err(|error| HostError::TrustRoot(error.clone()))
    }

    fn objects(&self, query: &ObjectQuery, limits: &MemberLimits) -> Result<Arc<ObjectList>, HostError> {
        limits.check_grant(&query.api_version, &query.kind)?;
        let stored = match &self.cluster {
            Some(cluster) => Some(self.stored_objects(cluster, query, limits)?),
            None => None,
        };
        match &self.files {
            Some(files) => files.overlay(query, stored.as_deref()).map(Arc::new),
            None => stored.ok_or(HostError::NoCluster),
        }
    }

    fn counts_waiting_time(&self) -> bool {
        self.mode == HostMode::Server
    }
}

async fn fetch_signatures(registries: Arc<Registries>, image: String) -> SignatureLookup {
    let image = ImageRef::split(&image);
    let request = async {
        let repository = registries.open(image).await?;
        Ok(registry::signed_image(&repository, image).await?)
    };
    let signed_image = registries.run_limited(image, LOOKUP_TIMEOUT, request).await?;
    Ok(signed_image.map(Arc::new))
}

async fn fetch_digest(registries: Arc<Registries>, image: String) -> Result<Option<String>, HostError> {
    let image = ImageRef::split(&image);
    let request = async {
        let repository = registries.open(image).await?;
        Ok(repository.manifest_of(image).await?)
    };
    let manifest = registries.run_limited(image, LOOKUP_TIMEOUT, request).await?;
    Ok(manifest.map(|manifest| manifest.digest))
}
