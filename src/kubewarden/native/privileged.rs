//! Kubewarden's `pod-privileged`, which rejects privileged containers.

use admission::config::Fields;
use model::pod::ContainerType;
use serde::Deserialize;

use super::{BuildResult, NativeModule};
use crate::error::NativeError;
use crate::member::MemberInput;
use crate::{MemberLimits, MemberOutcome};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Privileged {
    skip_init_containers: bool,
    skip_ephemeral_containers: bool,
}

pub(super) fn build(settings: &Fields) -> BuildResult {
    Ok(Box::new(super::read_settings::<Privileged>(settings)?))
}

impl Privileged {
    fn skips(&self, container_type: ContainerType) -> bool {
        match container_type {
            ContainerType::Regular => false,
            ContainerType::Init => self.skip_init_containers,
            ContainerType::Ephemeral => self.skip_ephemeral_containers,
        }
    }
}

impl NativeModule for Privileged {
    fn validate(&self, input: &MemberInput, _: &MemberLimits) -> Result<MemberOutcome, NativeError> {
        let Some(pod) = input.object()?.pod() else { return Ok(MemberOutcome::Accepted) };
        for container_type in [ContainerType::Regular, ContainerType::Init, ContainerType::Ephemeral] {
            if self.skips(container_type) {
                continue;
            }
            let privileged = pod
                .containers()
                .find(|container| container.container_type == container_type && container.security().privileged);
            if let Some(container) = privileged {
                let message = ["Privileged ", container_type.adjective(), "container is not allowed"].concat();
                return Ok(MemberOutcome::rejected(message, &container.path(&["securityContext", "privileged"])));
            }
        }
        Ok(MemberOutcome::Accepted)
    }
}
