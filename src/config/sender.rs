//! Who sent a request. It is known by the authenticated user, because anyone can write an `ownerReference`.

use super::name_patterns::NamePatterns;
use super::{ConfigError, Spec};

/// Cloud controllers and node bootstrappers whose names do not start with `system:`.
const PLATFORM_USERS: [&str; 6] = [
    "aksService",
    "acsService",
    "nodeclient",
    "eks:*",
    "k3s-cloud-controller-manager",
    "rke2-cloud-controller-manager",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Person,
    /// The controller manager, or a service account in `kube-system`.
    Controller,
    Kubelet,
    /// One of the allowed users or groups.
    Allowed,
    ServiceAccount,
    /// Any other `system:` user.
    System,
    /// The object is already stored, and nobody knows who sent it.
    Unknown,
}

#[derive(Debug)]
pub struct Senders {
    users: NamePatterns,
    groups: NamePatterns,
}

impl Senders {
    pub fn new(spec: &Spec) -> Result<Self, ConfigError> {
        let users = PLATFORM_USERS.into_iter().chain(spec.allowed_users.iter().map(String::as_str));
        let groups = spec.allowed_groups.iter().map(String::as_str);
        Ok(Self {
            users: NamePatterns::new(users).map_err(|why| ConfigError::new("allowedUsers", why))?,
            groups: NamePatterns::new(groups).map_err(|why| ConfigError::new("allowedGroups", why))?,
        })
    }

    pub fn classify<'g>(&self, user: &str, mut groups: impl Iterator<Item = &'g str>) -> Sender {
        if is_controller(user) {
            Sender::Controller
        } else if user.starts_with("system:node:") {
            Sender::Kubelet
        } else if self.users.matches(user) || groups.any(|group| self.groups.matches(group)) {
            Sender::Allowed
        } else if user.starts_with("system:serviceaccount:") {
            Sender::ServiceAccount
        } else if user.starts_with("system:") {
            Sender::System
        } else {
            Sender::Person
        }
    }
}

pub(super) fn is_controller(user: &str) -> bool {
    user.starts_with("system:serviceaccount:kube-system:") || user == "system:kube-controller-manager"
}
