//! The user who would send the objects that a command checks.

use admission::UserInfo;
use bumpalo::Bump;
use cluster::{ApiError, Cluster, ConnectionOptions, IgnoreStatus};
use model::json::node_from_value;
use serde_json::{Value, json};

/// A Kubernetes `UserInfo`.
pub struct User(Value);

impl Default for User {
    /// A person with no special rights.
    fn default() -> Self {
        Self(json!({"username": "kubectl-safeguards", "groups": ["system:authenticated"]}))
    }
}

impl User {
    /// The one that `--as` and `--as-group` name, where there is no cluster to ask.
    pub fn impersonated(connection: &ConnectionOptions) -> Self {
        let Some(username) = &connection.impersonate else { return Self::default() };
        let mut groups = connection.impersonate_groups.clone();
        groups.push("system:authenticated".into());
        Self(json!({"username": username, "groups": groups}))
    }

    /// The caller, as the API server knows them.
    pub async fn of(cluster: &Cluster) -> Result<Self, ApiError> {
        let review = cluster.who_am_i().await;
        Ok(match review.ignore_status(&[ApiError::FORBIDDEN, ApiError::NOT_FOUND])? {
            Some(user) => Self(json!(user)),
            None => Self::default(),
        })
    }

    pub fn info<'a>(&'a self, arena: &'a Bump) -> UserInfo<'a> {
        UserInfo::read(node_from_value(arena, &self.0), arena)
    }
}
