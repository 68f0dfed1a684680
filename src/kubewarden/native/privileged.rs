//! `pod-privileged`

use admission::config::Fields;
use model::pod::ContainerType;
use serde::Deserialize;

use super::{Made, Native};
use crate::{Caller, MemberInput, MemberOutcome};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Privileged {
    skip_init_containers: bool,
    skip_ephemeral_containers: bool,
}

pub fn new(settings: &Fields) -> Made {
    Ok(Box::new(super::read::<Privileged>(settings)?))
}

impl Native for Privileged {
    fn judge(&self, input: &MemberInput, _: &Caller) -> Result<MemberOutcome, String> {
        let Some(pod) = input.object()?.pod() else { return Ok(MemberOutcome::Accepted) };
        let roles = [
            (ContainerType::Regular, false),
            (ContainerType::Init, self.skip_init_containers),
            (ContainerType::Ephemeral, self.skip_ephemeral_containers),
        ];
        let found = roles.into_iter().filter(|(.., is_skipped)| !is_skipped).find_map(|(container_type, _)| {
            let container =
                pod.containers().find(|it| it.container_type == container_type && it.security().privileged)?;
            let message = ["Privileged ", container_type.adjective(), "container is not allowed"].concat();
            Some(MemberOutcome::rejected(message, &container.path(&["securityContext", "privileged"])))
        });
        Ok(found.unwrap_or(MemberOutcome::Accepted))
    }
}
