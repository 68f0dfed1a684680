//! Kubewarden's policy groups. A group has named members, each a policy module with its settings, and a boolean
//! expression over them, such as `signed() || (trusted_repo() && no_latest_tag())`.
//!
//! [`Group`] checks a group's spec, [`Evaluation`] runs its members, and [`GroupPolicy`] puts it in the admission
//! chain. This crate does no I/O: registries and the API server are behind [`Host`], and WebAssembly is behind
//! [`WasmModule`].

mod error;
mod evaluation;
mod expression;
mod group;
mod host;
mod limits;
mod matcher;
mod member;
mod module;
mod native;
mod pattern;
mod policy;
pub mod protected_resources;
pub mod signature;
mod spec;
mod tenant;

pub use error::{HostError, LimitError, ModuleError};
pub use evaluation::{Decision, Evaluation, MemberResult};
pub use group::{Group, GroupKind};
pub use host::{Freshness, Host, ObjectList, ObjectQuery, SignatureLookup};
pub use limits::MemberLimits;
pub use matcher::GroupMatcher;
pub use member::{Member, MemberOutcome, Rejection};
pub use module::{ModuleLocation, WasmMember, WasmModule};
pub use pattern::{Pattern, RegexCompileError};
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
