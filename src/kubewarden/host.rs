//! What members need from outside, and the modules that are not built in.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::signature::{SignedImage, TrustRoot};
use super::{KindRef, MemberOutcome};

/// `None` where the registry says that there is no such image.
pub type Signatures = Result<Option<Arc<SignedImage>>, String>;

/// An error means that there was no answer, which is never a reason to reject.
pub trait Host: Send + Sync {
    /// With `is_doubted`, because what was remembered did not verify, the registry may be asked again.
    fn signatures(&self, images: &[&str], is_doubted: bool, caller: &Caller) -> Vec<Signatures>;
    fn digest(&self, image: &str, caller: &Caller) -> Result<Option<String>, String>;
    fn trust(&self) -> Result<&TrustRoot, String>;
    fn objects(&self, query: &Query, caller: &Caller) -> Result<Arc<Listing>, String>;
    /// Whether the time that a member waits for answers is left out of its limit, as it is where no request waits.
    fn is_patient(&self) -> bool;
}

/// The member that asks, and its limits.
#[derive(Clone)]
pub struct Caller {
    pub deadline: Instant,
    pub is_tenant: bool,
    pub grants: Arc<[KindRef]>,
}

impl Caller {
    pub fn check_time(&self) -> Result<(), String> {
        if Instant::now() < self.deadline { Ok(()) } else { Err("it ran out of time".into()) }
    }

    pub fn may_read(&self, api_version: &str, kind: &str) -> Result<(), String> {
        match self.grants.iter().any(|grant| grant.is(api_version, kind)) {
            true => Ok(()),
            false => Err(format!("it may not read {api_version} {kind}, which is not in its contextAwareResources")),
        }
    }
}

/// Each part but the kind may be empty, for "any".
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub labels: String,
    pub fields: String,
}

#[derive(Default)]
pub struct Listing {
    pub plural: String,
    pub items: Vec<Value>,
}

/// A compiled WebAssembly module. Each call starts from a fresh instance.
pub trait Program: Send + Sync {
    fn validate(&self, request: &str, settings: &str, host: &Arc<dyn Host>, caller: Caller) -> MemberOutcome;
}
