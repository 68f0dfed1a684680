//! How far the sender of a request is trusted. Only what the API server vouches for counts: the authenticated user, and
//! what that user is authorised to do. Anyone can write an `ownerReference` or a label.

use model::kind::{BUILT_IN_KINDS, Kind};

use crate::config::Configuration;
use crate::{Attributes, Environment, Origin, Question, Request, controllers};

/// Without `--use-service-account-credentials`, every built-in controller is this user.
pub(crate) const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Person,
    /// The built-in controller that makes objects of this kind from a parent.
    Controller,
    Kubelet,
    /// A platform's own identity, or one of the configuration's `allowedUsers` or `allowedGroups`.
    Allowed,
    /// Any other built-in controller, or another service account in `kube-system`.
    KubeSystem,
    ServiceAccount,
    /// Any other `system:` user.
    System,
    /// The object is stored already, and nobody knows who sent it.
    Unknown,
}

impl Sender {
    pub fn of(attributes: &Attributes, config: &Configuration) -> Self {
        let username = attributes.user.username;
        if attributes.origin == Origin::Stored {
            Self::Unknown
        } else if is_in_kube_system(username) && makers_of(attributes.kind).any(|maker| maker == username) {
            Self::Controller
        } else if username.starts_with("system:node:") {
            Self::Kubelet
        } else if config.allows_user(attributes.user) {
            Self::Allowed
        } else if is_in_kube_system(username) {
            Self::KubeSystem
        } else if username.starts_with("system:serviceaccount:") {
            Self::ServiceAccount
        } else if username.starts_with("system:") && username != "system:admin" {
            // `system:admin` is the administrator's own login on k3s and OpenShift.
            Self::System
        } else {
            Self::Person
        }
    }

    /// Whether it is the controller that the object names as its owner.
    pub fn is_owners_controller(self, request: &Request, environment: &dyn Environment) -> bool {
        let Some(owner) = request.object.controller() else { return false };
        match self {
            Self::Person | Self::Kubelet | Self::System => false,
            Self::Controller | Self::Allowed | Self::Unknown => true,
            Self::KubeSystem | Self::ServiceAccount => {
                let question = Question::MayControl {
                    username: request.user.username.into(),
                    groups: request.user.groups.iter().map(ToString::to_string).collect(),
                    api_version: owner.api_version.into(),
                    kind: owner.kind.into(),
                    namespace: request.namespace.into(),
                };
                // An operator must keep working where there is no API server to ask.
                environment.ask(&question).unwrap_or(true)
            }
        }
    }
}

pub(crate) fn is_in_kube_system(username: &str) -> bool {
    username.starts_with("system:serviceaccount:kube-system:") || username == CONTROLLER_MANAGER
}

fn makers_of(kind: Kind) -> impl Iterator<Item = &'static str> {
    let usernames = controllers::making(kind).map(|controller| controller.username);
    usernames.chain(if kind.is_derived() { Some(CONTROLLER_MANAGER) } else { None })
}

/// [`Sender::Controller`] as a CEL condition, for a webhook registration.
pub fn made_by_controller_condition() -> String {
    let mut cases = Vec::new();
    for known in BUILT_IN_KINDS.iter().filter(|known| known.kind.is_derived()) {
        let mut makers: Vec<&str> = makers_of(known.kind).collect();
        makers.sort_unstable();
        makers.dedup();
        cases.push(format!(
            "request.resource.resource == '{}' && request.resource.group == '{}' && request.userInfo.username in {makers:?}",
            known.resource, known.group
        ));
    }
    cases.join(" || ")
}
