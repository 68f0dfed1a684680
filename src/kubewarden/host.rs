//! What members need from outside the request: registries and the cluster's other objects.

use std::sync::Arc;

use serde_json::Value;

use crate::signature::{SignedImage, TrustRoot};
use crate::{HostError, MemberLimits};

/// Answers what Kubewarden calls host calls. An error means that there was no answer, so it makes the member fail and
/// never makes it reject.
pub trait Host: Send + Sync {
    /// Returns one result for each image, in order.
    fn signatures(&self, images: &[&str], freshness: Freshness, limits: &MemberLimits) -> Vec<SignatureLookup>;

    /// Returns `None` where the registry says that there is no such image.
    fn digest(&self, image: &str, limits: &MemberLimits) -> Result<Option<String>, HostError>;

    fn trust_root(&self) -> Result<&TrustRoot, HostError>;

    fn objects(&self, query: &ObjectQuery, limits: &MemberLimits) -> Result<Arc<ObjectList>, HostError>;

    /// Whether time spent waiting for this host counts against a member's timeout. It does in the webhook, where the
    /// API server is waiting too. It does not in a command or an audit.
    fn counts_waiting_time(&self) -> bool;
}

/// Holds `None` where the registry says that there is no such image.
pub type SignatureLookup = Result<Option<Arc<SignedImage>>, HostError>;

/// How old a cached answer may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Cached,
    /// The cached signatures did not verify, so the registry should be asked again unless it was asked just now.
    Recent,
}

/// A list or get request. Every field but `api_version` and `kind` may be empty, and then matches any object.
#[derive(Clone, Debug, Default)]
pub struct ObjectQuery {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub label_selector: String,
    pub field_selector: String,
}

#[derive(Default)]
pub struct ObjectList {
    /// The name of the resource, such as `services`.
    pub plural: String,
    pub items: Vec<Value>,
}
