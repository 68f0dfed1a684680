//! Policy groups: members combined by an expression. Whatever needs I/O goes through the injected [`Host`].

mod conditions;
mod evaluation;
mod expression;
mod group;
mod host;
mod matching;
mod member;
mod native;
mod pattern;
pub mod reach;
pub mod signature;
mod spec;
mod tenant;

pub use evaluation::{Cause, Decision, Run, Step};
pub use group::{Group, Standing};
pub use host::{Caller, Host, Listing, Program, Query, Signatures};
pub use matching::{Matcher, Subject};
pub use member::{Input, Location, Member, Module, Outcome, Rejection};
pub use pattern::Pattern;
pub use spec::{GroupMode, GroupSpec, KindRef, MemberSpec, ResourceRule};
pub use tenant::{MAX_PER_NAMESPACE, no_room_in_namespace};

pub const API_GROUP: &str = "policies.kubewarden.io";
pub const API_VERSION: &str = "policies.kubewarden.io/v1";
pub const CLUSTER_KIND: &str = "ClusterAdmissionPolicyGroup";
pub const NAMESPACED_KIND: &str = "AdmissionPolicyGroup";
pub const CLUSTER_RESOURCE: &str = "clusteradmissionpolicygroups";
pub const NAMESPACED_RESOURCE: &str = "admissionpolicygroups";

pub fn is_group(api_version: &str, kind: &str) -> bool {
    matches!(kind, CLUSTER_KIND | NAMESPACED_KIND) && crate::model::kind::group_of(api_version) == API_GROUP
}
