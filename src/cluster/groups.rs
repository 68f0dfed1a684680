//! Policy groups, as the cluster stores them.

use kubewarden::API_GROUP;
use model::text::qualified;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Address, ApiError, Cluster, GroupStatus, Reason, ResourceType, Selection, Tolerate, is_ours, text, types};

/// Whose the two CRDs are, and so whose job the groups are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupDefinitions {
    Ours,
    /// Kubewarden's own.
    Foreign,
    Absent,
}

impl GroupDefinitions {
    pub fn addresses() -> [Address; 2] {
        types::GROUPS.map(|resource| types::DEFINITION.at("", &format!("{}.{API_GROUP}", resource.plural)))
    }

    pub async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        let addresses = Self::addresses();
        let found = futures::future::try_join_all(addresses.iter().map(|address| cluster.get(address))).await?;
        Ok(match found.iter().flatten().all(is_ours) {
            true if found.iter().all(Option::is_some) => Self::Ours,
            true => Self::Absent,
            false => Self::Foreign,
        })
    }

    /// The groups that are the webhook's to enforce.
    pub async fn our_groups(self, cluster: &Cluster) -> Result<Vec<StoredGroup>, ApiError> {
        if self == Self::Ours { StoredGroup::list(cluster).await } else { Ok(Vec::new()) }
    }
}

#[derive(Clone, Debug)]
pub struct StoredGroup(pub Value);

impl StoredGroup {
    /// The cluster's own first, and then the tenants' from the oldest, which is their order of precedence.
    pub async fn list(cluster: &Cluster) -> Result<Vec<Self>, ApiError> {
        let list = async |resource: ResourceType| {
            let found = cluster.list(&resource.at("", ""), Selection::default()).await;
            Ok(found.tolerate(&[ApiError::NOT_FOUND])?.unwrap_or_default())
        };
        let [whole, tenants] = types::GROUPS.map(list);
        let (whole, mut tenants): (Vec<Value>, Vec<Value>) = futures::try_join!(whole, tenants)?;
        tenants
            .sort_by(|a, b| text(&a["metadata"]["creationTimestamp"]).cmp(text(&b["metadata"]["creationTimestamp"])));
        Ok(whole.into_iter().chain(tenants).map(Self).collect())
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// "" for the cluster kind.
    pub fn namespace(&self) -> &str {
        text(&self.0["metadata"]["namespace"])
    }

    pub fn key(&self) -> String {
        qualified(self.namespace(), self.name())
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn generation(&self) -> i64 {
        self.0["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    /// `None` until the webhook has seen this generation.
    pub fn status(&self) -> Option<GroupStatus> {
        GroupStatus::read(&self.0["status"], self.generation())
    }

    /// Whether the API server consults it as it is now written.
    pub fn is_active(&self) -> bool {
        self.status().is_some_and(|status| status.reason == Reason::Active)
    }

    /// Writes the status if it differs. A conflict means that somebody has newer knowledge.
    pub async fn report(&self, cluster: &Cluster, status: &GroupStatus) -> Result<(), ApiError> {
        let mut object = self.0.clone();
        object["status"] = status.write(text(&self.0["spec"]["mode"]), self.generation(), &self.0["status"]);
        if object != self.0 {
            let resource = &types::GROUPS[usize::from(!self.namespace().is_empty())];
            let address = Address { subresource: "status", ..resource.at(self.namespace(), self.name()) };
            cluster.replace(&address, &object).await.tolerate(&[ApiError::CONFLICT, ApiError::NOT_FOUND])?;
        }
        Ok(())
    }
}
