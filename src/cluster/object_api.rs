//! Typed requests for one named object.

use std::fmt::Debug;

use kube::api::{Api, ApiResource, DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{ClusterResourceScope, NamespaceResourceScope};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Address, ApiError, Cluster, IgnoreStatus, MANAGER, ResourceType};

/// kube's `Api`, bound to one object so that every error can name it.
pub struct ObjectApi<'c, K> {
    cluster: &'c Cluster,
    api: Api<K>,
    pub address: Address,
}

impl<'c, K: Resource<DynamicType = (), Scope = NamespaceResourceScope>> ObjectApi<'c, K> {
    pub fn namespaced(cluster: &'c Cluster, namespace: &str, name: &str) -> Self {
        let api = Api::namespaced(cluster.client.clone(), namespace);
        Self { cluster, api, address: ResourceType::of_type::<K>().at(namespace, name) }
    }
}

impl<'c, K: Resource<DynamicType = (), Scope = ClusterResourceScope>> ObjectApi<'c, K> {
    pub fn cluster_scoped(cluster: &'c Cluster, name: &str) -> Self {
        Self { cluster, api: Api::all(cluster.client.clone()), address: ResourceType::of_type::<K>().at("", name) }
    }
}

impl<'c, K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>> ObjectApi<'c, K> {
    /// For a Rust type that stands for several kinds.
    pub(crate) fn at(cluster: &'c Cluster, address: Address) -> Self {
        Self { cluster, api: address.api(cluster), address }
    }
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> ObjectApi<'_, K> {
    pub async fn get(&self) -> Result<Option<K>, ApiError> {
        self.call("read", self.api.get(&self.address.name)).await.ignore_status(&[ApiError::NOT_FOUND])
    }

    /// Updates an object that was read from the cluster, and creates one that was not. Either fails with a conflict
    /// if somebody else has written the object in the meantime.
    pub async fn save(&self, object: &K) -> Result<K, ApiError> {
        match object.resource_version() {
            Some(_) => self.replace(object, false).await,
            None => self.call("create", self.api.create(&post_params(false), object)).await,
        }
    }

    pub(crate) async fn replace(&self, object: &K, dry_run: bool) -> Result<K, ApiError> {
        self.call("update", self.api.replace(&self.address.name, &post_params(dry_run), object)).await
    }

    /// Fails with a conflict if the object has changed since it was read.
    pub async fn replace_status(&self, object: &K) -> Result<K, ApiError> {
        self.call("update", self.api.replace_status(&self.address.name, &post_params(false), object)).await
    }

    /// Server-side apply.
    pub(crate) async fn apply(&self, object: &K, dry_run: bool) -> Result<K, ApiError> {
        self.call("apply", self.api.patch(&self.address.name, &apply_params(dry_run), &Patch::Apply(object))).await
    }

    pub async fn merge_patch(&self, patch: &Value) -> Result<K, ApiError> {
        self.call("update", self.api.patch(&self.address.name, &merge_params(), &Patch::Merge(patch))).await
    }

    pub async fn merge_patch_status(&self, patch: &Value) -> Result<K, ApiError> {
        self.call("update", self.api.patch_status(&self.address.name, &merge_params(), &Patch::Merge(patch))).await
    }

    /// Fails with a conflict if the object has changed since it was read. It is no error if the object is gone.
    pub(crate) async fn delete_if_unchanged(&self, as_read: &K) -> Result<(), ApiError> {
        let preconditions = Preconditions { resource_version: as_read.resource_version(), uid: None };
        let params = DeleteParams::default().preconditions(preconditions);
        self.call("delete", self.api.delete(&self.address.name, &params))
            .await
            .ignore_status(&[ApiError::NOT_FOUND])?;
        Ok(())
    }

    async fn call<T>(&self, verb: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        self.cluster.call(&format!("{verb} {}", self.address), request).await
    }
}

fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(MANAGER.into()) }
}

pub(crate) fn apply_params(dry_run: bool) -> PatchParams {
    PatchParams { dry_run, ..PatchParams::apply(MANAGER).force() }
}

fn merge_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }.validation_strict()
}
