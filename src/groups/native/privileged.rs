//! `pod-privileged`

use serde::Deserialize;

use super::{Made, Native};
use crate::config::Fields;
use crate::groups::{Caller, Input, Outcome};
use crate::model::pod::Role;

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
    fn judge(&self, input: &Input, _: &Caller) -> Result<Outcome, String> {
        let Some(pod) = input.pod()? else { return Ok(Outcome::Accepted) };
        let roles = [
            (Role::Regular, false),
            (Role::Init, self.skip_init_containers),
            (Role::Ephemeral, self.skip_ephemeral_containers),
        ];
        let found = roles.into_iter().filter(|(.., is_skipped)| !is_skipped).find_map(|(role, _)| {
            let container = pod.containers().find(|it| it.role == role && it.security().privileged)?;
            let message = ["Privileged ", role.adjective(), "container is not allowed"].concat();
            Some(Outcome::rejected(message, &container.path(&["securityContext", "privileged"])))
        });
        Ok(found.unwrap_or(Outcome::Accepted))
    }
}
