//! Kubewarden's policy groups: members combined by an expression. Whatever needs I/O goes through a [`Host`].

mod error;
mod evaluation;
mod expression;
mod group;
mod host;
mod matcher;
mod member;
mod native;
mod pattern;
mod policy;
pub mod protected_resources;
pub mod signature;
mod spec;
mod tenant;

pub use error::ModuleError;
pub use evaluation::{Decision, Evaluation, MemberResult};
pub use group::{Group, GroupKind};
pub use host::{Caller, Host, Listing, Program, Query, Signatures};
pub use matcher::GroupMatcher;
pub use member::{Location, Member, MemberInput, MemberOutcome, Module, Rejection};
pub use pattern::Pattern;
pub use policy::{GroupPolicy, Observer};
pub use spec::{GroupMode, GroupSpec, KindRef, MemberSpec};
pub use tenant::{MAX_PER_NAMESPACE, no_room_in_namespace};

pub const API_GROUP: &str = "policies.kubewarden.io";
pub const API_VERSION: &str = "policies.kubewarden.io/v1";
pub const CLUSTER_KIND: &str = "ClusterAdmissionPolicyGroup";
pub const NAMESPACED_KIND: &str = "AdmissionPolicyGroup";
pub const CLUSTER_RESOURCE: &str = "clusteradmissionpolicygroups";
pub const NAMESPACED_RESOURCE: &str = "admissionpolicygroups";

pub fn is_group(api_version: &str, kind: &str) -> bool {
    matches!(kind, CLUSTER_KIND | NAMESPACED_KIND) && model::kind::group_of(api_version) == API_GROUP
}
