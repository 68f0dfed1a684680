//! Policy groups and their CRDs, as the cluster stores them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, ObjectMeta};
use kube::core::PartialObjectMeta;
use kubewarden::API_GROUP;
use model::text::qualified;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::group_status::StoredStatus;
use crate::{
    Address, ApiError, Cluster, GroupStatus, IgnoreStatus, ListOptions, ObjectApi, Reason, ResourceType, is_ours, text,
    types,
};

/// Who installed the two CRDs for policy groups. The webhook enforces groups only if the CRDs are ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupDefinitions {
    Ours,
    /// Kubewarden itself is installed.
    Foreign,
    Absent,
}

impl GroupDefinitions {
    pub fn addresses() -> [Address; 2] {
        types::GROUPS.map(|resource| types::CRD.at("", &format!("{}.{API_GROUP}", resource.plural)))
    }

    pub async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        let read = async |address: Address| {
            ObjectApi::<PartialObjectMeta<CustomResourceDefinition>>::cluster_scoped(cluster, &address.name).get().await
        };
        let crds = futures::future::try_join_all(Self::addresses().map(read)).await?;
        Ok(if crds.iter().flatten().any(|crd| !is_ours(&crd.metadata)) {
            Self::Foreign
        } else if crds.iter().all(Option::is_some) {
            Self::Ours
        } else {
            Self::Absent
        })
    }
}

/// A ClusterAdmissionPolicyGroup or an AdmissionPolicyGroup.
#[derive(Clone, Debug)]
pub struct StoredGroup {
    metadata: ObjectMeta,
    status: StoredStatus,
    /// The whole object. Its spec may be invalid, and the `kubewarden` crate reports why.
    json: Value,
}

impl From<Value> for StoredGroup {
    fn from(json: Value) -> Self {
        Self {
            metadata: ObjectMeta::deserialize(&json["metadata"]).unwrap_or_default(),
            status: StoredStatus::deserialize(&json["status"]).unwrap_or_default(),
            json,
        }
    }
}

impl StoredGroup {
    /// All groups in order of precedence: the cluster-wide ones, and then the namespaced ones from the oldest.
    pub async fn list(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let list = async |resource: ResourceType| {
            let found = cluster.list_as::<Value, _>(&resource.at("", ""), ListOptions::default(), Self::from).await;
            found.ignore_status(&[ApiError::NOT_FOUND]).map(Option::unwrap_or_default)
        };
        let (mut groups, mut namespaced) =
            futures::try_join!(list(types::CLUSTER_GROUP), list(types::NAMESPACED_GROUP))?;
        namespaced.sort_by_key(|group| group.metadata.creation_timestamp.clone());
        groups.append(&mut namespaced);
        Ok(groups)
    }

    pub fn as_json(&self) -> &Value {
        &self.json
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// It is "" for a cluster-wide group.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// `NAMESPACE/NAME`, or `NAME` for a cluster-wide group.
    pub fn key(&self) -> String {
        qualified(self.namespace(), self.name())
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    /// `protect` or `monitor`.
    pub fn mode(&self) -> &str {
        text(&self.json["spec"]["mode"])
    }

    /// It is `None` until the webhook has seen this generation.
    pub fn status(&self) -> Option<GroupStatus> {
        GroupStatus::from_stored(&self.status, self.generation())
    }

    /// Whether the API server calls this generation of the group.
    pub fn is_active(&self) -> bool {
        self.status().is_some_and(|status| status.reason == Reason::Active)
    }

    /// Writes the status if it differs from the stored one.
    pub async fn write_status(&self, cluster: &Cluster, status: &GroupStatus) -> Result<(), ApiError> {
        let status = status.to_stored(self.mode(), self.generation(), &self.status);
        if status == self.status {
            return Ok(());
        }
        let resource = if self.namespace().is_empty() { types::CLUSTER_GROUP } else { types::NAMESPACED_GROUP };
        let api = ObjectApi::<DynamicObject>::at(cluster, resource.at(self.namespace(), self.name()));
        let mut group = DynamicObject::deserialize(&self.json).map_err(|error| cluster.not_kubernetes(&error))?;
        group.data["status"] = json!(status);
        // After a conflict, the group has been edited or another replica has written a newer status.
        api.replace_status(&group).await.ignore_status(&[ApiError::CONFLICT, ApiError::NOT_FOUND])?;
        Ok(())
    }
}
