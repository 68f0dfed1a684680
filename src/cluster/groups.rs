//! Policy groups, as the cluster stores them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Address, ApiError, Cluster, ResourceType, Selection, Tolerate, is_ours, text, types};
use crate::groups::API_GROUP;
use crate::model::text::qualified;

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
}

#[derive(Clone, Debug)]
pub struct StoredGroup(pub Value);

impl StoredGroup {
    pub const NOT_IN_FORCE: &str = "The group is not in force";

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

    pub fn condition(&self) -> &Value {
        &self.0["status"]["conditions"][0]
    }

    /// Whether the API server consults it as it is now written.
    pub fn is_active(&self) -> bool {
        self.0["status"]["policyStatus"] == "active" && self.condition()["observedGeneration"] == self.generation()
    }

    /// Why the webhook has left this generation out, if it has.
    pub fn refusal(&self) -> Option<&str> {
        let [reason, message] = ["reason", "message"].map(|field| text(&self.condition()[field]));
        let is_left_out = matches!(reason, "Refused" | "Invalid") || message.ends_with(Self::NOT_IN_FORCE);
        (is_left_out && self.condition()["observedGeneration"] == self.generation()).then_some(message)
    }

    /// Writes the status if it differs. A conflict means that somebody has newer knowledge.
    pub async fn report(&self, cluster: &Cluster, reason: &str, message: &str) -> Result<(), ApiError> {
        let is_active = reason == "Active";
        let status = json!({
            "policyStatus": if is_active { "active" } else { "pending" },
            "mode": if is_active { text(&self.0["spec"]["mode"]) } else { "unknown" },
            "conditions": [super::condition("PolicyActive", is_active, [reason, message], self.generation(), self.condition())],
        });
        if status != self.0["status"] {
            let (resource, mut object) = (&types::GROUPS[usize::from(!self.namespace().is_empty())], self.0.clone());
            object["status"] = status;
            let address = Address { subresource: "status", ..resource.at(self.namespace(), self.name()) };
            cluster.replace(&address, &object).await.tolerate(&[ApiError::CONFLICT, ApiError::NOT_FOUND])?;
        }
        Ok(())
    }
}
