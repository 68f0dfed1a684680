//! What one run of a member may do: how long it may take, and which objects it may read.

use std::sync::Arc;
use std::time::Instant;

use crate::{KindRef, LimitError};

#[derive(Clone)]
pub struct MemberLimits {
    pub deadline: Instant,
    /// Whether its group is namespaced. Such a member gets less memory, and may contact only configured registries.
    pub is_tenant: bool,
    /// The member's `contextAwareResources`.
    pub grants: Arc<[KindRef]>,
}

impl MemberLimits {
    pub fn check_time(&self) -> Result<(), LimitError> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(LimitError::OutOfTime) }
    }

    pub fn check_grant(&self, api_version: &str, kind: &str) -> Result<(), LimitError> {
        if self.grants.iter().any(|grant| grant.is(api_version, kind)) {
            return Ok(());
        }
        Err(LimitError::NotGranted { api_version: api_version.into(), kind: kind.into() })
    }
}
