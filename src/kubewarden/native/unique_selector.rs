//! Kubewarden's `unique-service-selector-policy`, which rejects a Service that has another Service's selector.

use model::object::Body;
use model::path::FieldPath;

use super::NativeModule;
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::{MemberLimits, MemberOutcome};

/// Without this limit, a report on thousands of Services that share a selector would name each of them for every other.
const MAX_NAMES: usize = 20;

pub(super) struct UniqueSelector;

impl NativeModule for UniqueSelector {
    fn validate(&self, input: &MemberInput, limits: &MemberLimits) -> Result<MemberOutcome, NativeError> {
        let service = input.object()?;
        let Body::Service(spec) = &service.body else {
            return Ok(MemberOutcome::Accepted);
        };
        limits.check_grant("v1", "Service")?;
        let Some(routes) = spec.routes(input.request.namespace) else { return Ok(MemberOutcome::Accepted) };
        let cluster_state = input.context.environment.stored_so_far().cluster_state();
        let others: Vec<&str> = cluster_state
            .services
            .with_selector(&routes)
            .filter(|name| *name != service.name())
            .take(MAX_NAMES)
            .collect();
        if others.is_empty() {
            return Ok(MemberOutcome::Accepted);
        }
        let message = format!("service is using selector(s) already defined by these services: {others:?}");
        Ok(MemberOutcome::rejected(message, &FieldPath::of(&["spec", "selector"])))
    }
}
