//! `unique-service-selector-policy`

use model::object::{Body, Object};
use model::path::FieldPath;

use super::Native;
use crate::{Caller, MemberInput, MemberOutcome};

/// Keeps a report linear where thousands of Services share a selector.
const MAX_NAMES: usize = 20;

pub struct UniqueSelector;

impl Native for UniqueSelector {
    fn judge(&self, input: &MemberInput, caller: &Caller) -> Result<MemberOutcome, String> {
        let service @ Object { body: Body::Service(spec), .. } = input.object()? else {
            return Ok(MemberOutcome::Accepted);
        };
        caller.may_read("v1", "Service")?;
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
