//! The stored versions of the objects in some files.

use std::collections::{BTreeSet, HashMap};

use admission::cluster_state::ClusterState;
use admission::config::Configuration;
use cluster::{Address, ApiError, Cluster};
use futures::{StreamExt, TryStreamExt};
use model::api_type::ApiType;
use model::kind::group_of;
use model::node::Node;
use model::object::Object;
use serde_json::Value;
use source::Diagnostic;

use super::groups::PolicyGroups;
use super::read_cluster_state;
use super::selection::judged_types;
use crate::policies::may_judge;

const CONCURRENT_READS: usize = 16;

#[derive(PartialEq, Eq, Hash)]
struct ObjectKey {
    api_group: String,
    kind: String,
    namespace: String,
    name: String,
}

#[derive(Default)]
pub struct StoredObjects(HashMap<ObjectKey, Value>);

impl StoredObjects {
    /// Also returns the state of the objects' namespaces.
    pub async fn fetch<'a>(
        cluster: &Cluster,
        config: &Configuration,
        groups: &PolicyGroups,
        manifests: impl Iterator<Item = Node<'a>>,
        default_namespace: &str,
        errors: &mut Vec<Diagnostic>,
    ) -> Result<(Self, ClusterState), ApiError> {
        let types = judged_types(cluster, config, Some(groups), errors).await?;
        let mut addresses: Vec<Address> = Vec::new();
        let mut namespaces: BTreeSet<&str> = BTreeSet::new();
        for node in manifests {
            let api_version = node.str("apiVersion");
            let kind = node.str("kind");
            let namespace = match node.get("metadata").str("namespace") {
                "" => default_namespace,
                given => given,
            };
            let served = types.iter().find(|served| served.resource.is(api_version, kind));
            addresses.extend(served.map(|served| served.at(namespace, node.get("metadata").str("name"))));
            let is_judged_in_namespace = match served {
                Some(served) => served.is_namespaced,
                None => may_judge(api_version, kind, groups) && ApiType::guess(kind).is_namespaced,
            };
            if is_judged_in_namespace {
                namespaces.insert(namespace);
            }
        }
        let read = async |address: &Address| {
            let key = ObjectKey {
                api_group: address.resource.group().into(),
                kind: address.resource.kind.to_string(),
                namespace: address.namespace.clone(),
                name: address.name.clone(),
            };
            Ok(cluster.get(address).await?.map(|object| (key, object)))
        };
        let reads = futures::stream::iter(addresses.iter().filter(|address| !address.name.is_empty())).map(read);
        let found: Vec<Option<(ObjectKey, Value)>> =
            reads.buffer_unordered(CONCURRENT_READS).try_collect::<_>().await?;
        Ok((Self(found.into_iter().flatten().collect()), read_cluster_state(cluster, namespaces, errors).await?))
    }

    pub fn get(&self, object: &Object, namespace: &str) -> Option<&Value> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&ObjectKey {
            api_group: group_of(object.api_version).into(),
            kind: object.kind_name.into(),
            namespace: namespace.into(),
            name: object.metadata.name.into(),
        })
    }
}
