//! The stored versions of the objects in some files.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::cluster_facts;
use super::groups::Groups;
use super::selection::judged_types;
use crate::cluster::{Address, ApiError, Cluster};
use crate::config::Policy;
use crate::model::facts::Facts;
use crate::model::kind::group_of;
use crate::model::node::Node;
use crate::model::object::Object;
use crate::source::Remark;

const CONCURRENT_READS: usize = 16;

#[derive(Default)]
pub struct StoredObjects(HashMap<[String; 4], Value>);

impl StoredObjects {
    /// Also returns the facts of the objects' namespaces.
    pub async fn fetch<'a>(
        cluster: &Cluster,
        policy: &Policy,
        groups: &Groups,
        manifests: impl Iterator<Item = Node<'a>>,
        default_namespace: &str,
        gaps: &mut Vec<Remark>,
    ) -> Result<(Self, Facts), ApiError> {
        let types = judged_types(cluster, policy, Some(groups), gaps).await?;
        let address = |node: Node| {
            let served = types.iter().find(|served| served.resource.is(node.str("apiVersion"), node.str("kind")))?;
            let [namespace, name] = ["namespace", "name"].map(|key| node.get("metadata").str(key));
            Some(served.at(if namespace.is_empty() { default_namespace } else { namespace }, name))
        };
        let addresses: Vec<Address> = manifests.filter_map(address).collect();
        let namespaces: BTreeSet<&str> =
            addresses.iter().map(|it| it.namespace.as_str()).filter(|it| !it.is_empty()).collect();
        let read = async |address: &Address| {
            let key =
                [address.resource.group(), &address.resource.kind, &address.namespace, &address.name].map(String::from);
            Ok(cluster.get(address).await?.map(|object| (key, object)))
        };
        let reads = futures::stream::iter(addresses.iter().filter(|address| !address.name.is_empty())).map(read);
        let found: Vec<Option<([String; 4], Value)>> =
            reads.buffer_unordered(CONCURRENT_READS).try_collect::<_>().await?;
        Ok((Self(found.into_iter().flatten().collect()), cluster_facts(cluster, namespaces, gaps).await?))
    }

    pub fn get(&self, object: &Object, namespace: &str) -> Option<&Value> {
        let key =
            || [group_of(object.api_version), object.kind_name, namespace, object.metadata.name].map(String::from);
        if self.0.is_empty() { None } else { self.0.get(&key()) }
    }
}
