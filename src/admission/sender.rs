//! How far the sender of a request is trusted. Only the authenticated user counts, because anyone can write an
//! `ownerReference`.

use crate::config::Configuration;
use crate::{Attributes, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Person,
    /// The controller manager, or a service account in `kube-system`.
    Controller,
    Kubelet,
    /// A platform's own identity, or one of the configuration's `allowedUsers` or `allowedGroups`.
    Allowed,
    ServiceAccount,
    /// Any other `system:` user.
    System,
    /// The object is stored already, and nobody knows who sent it.
    Unknown,
}

impl Sender {
    pub fn of(attributes: &Attributes, config: &Configuration) -> Self {
        let user = attributes.user;
        if attributes.origin == Origin::Stored {
            Self::Unknown
        } else if is_controller(user.username) {
            Self::Controller
        } else if user.username.starts_with("system:node:") {
            Self::Kubelet
        } else if config.allows_user(user) {
            Self::Allowed
        } else if user.username.starts_with("system:serviceaccount:") {
            Self::ServiceAccount
        } else if user.username.starts_with("system:") {
            Self::System
        } else {
            Self::Person
        }
    }
}

pub(crate) fn is_controller(username: &str) -> bool {
    username.starts_with("system:serviceaccount:kube-system:") || username == "system:kube-controller-manager"
}
