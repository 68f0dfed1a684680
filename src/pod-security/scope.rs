//! The Pod under a check, and the standard that it is held to.

use std::cell::LazyCell;
use std::collections::HashMap;

use admission::Environment;
use admission::config::{PssLevel, PssVersion};
use admission::finding::{ContainerRef, Finding};
use admission::rule::Rule;
use model::path::FieldPath;
use model::pod::{Pod, PodContainer, SecurityContext};

pub struct Scope<'s, 'a> {
    pub pod: &'s Pod<'a>,
    pub level: PssLevel,
    pub version: PssVersion,
    /// Whether to see a template as the Pod that it makes, with the defaults that only Pods get.
    pub as_pod: bool,
    /// `None` without a cluster.
    pub server_minor: Option<u32>,
}

impl<'s, 'a> Scope<'s, 'a> {
    /// In a cluster, `latest` and any version beyond the server's mean the server's.
    pub fn new(
        pod: &'s Pod<'a>,
        level: PssLevel,
        version: PssVersion,
        as_pod: bool,
        environment: &dyn Environment,
    ) -> Self {
        let server_minor = environment.cluster_state().server_minor;
        let version = version.min(server_minor.map_or(PssVersion::Latest, PssVersion::Minor));
        Self { pod, level, version, as_pod, server_minor }
    }

    pub fn since(&self, minor: u32) -> bool {
        self.version.is_at_least(minor)
    }

    pub fn restricted_since(&self, minor: u32) -> bool {
        self.level == PssLevel::Restricted && self.since(minor)
    }

    /// A Windows Pod cannot set the Linux fields that Restricted demands.
    pub fn excuses_windows(&self) -> bool {
        self.since(25) && self.pod.spec.os.name == "windows"
    }

    /// Root in a user namespace is nobody on the node.
    pub fn excuses_user_namespace(&self) -> bool {
        self.since(35) && self.pod.spec.host_users == Some(false)
    }

    /// For annotations that name a container. It is built on first use, because most Pods have none.
    pub fn containers_by_name(
        &self,
    ) -> LazyCell<HashMap<&'a str, ContainerRef<'a>>, impl FnOnce() -> HashMap<&'a str, ContainerRef<'a>>> {
        LazyCell::new(|| self.pod.containers().map(|container| (container.name, container.into())).collect())
    }

    pub fn container_contexts(&self) -> impl Iterator<Item = SecurityContextRef<'s, 'a>> + use<'s, 'a> {
        let pod = self.pod;
        pod.containers().map(move |container| SecurityContextRef {
            fields: container.security(),
            container: Some(container),
            pod,
        })
    }

    /// The Pod's security context, then each container's.
    pub fn security_contexts(&self) -> impl Iterator<Item = SecurityContextRef<'s, 'a>> + use<'s, 'a> {
        let of_pod = SecurityContextRef { fields: &self.pod.spec.security, container: None, pod: self.pod };
        std::iter::once(of_pod).chain(self.container_contexts())
    }
}

/// A `securityContext`, with the container that it belongs to. The Pod's own has none.
pub struct SecurityContextRef<'s, 'a> {
    pub fields: &'s SecurityContext<'a>,
    pub container: Option<PodContainer<'s, 'a>>,
    pod: &'s Pod<'a>,
}

impl<'a> SecurityContextRef<'_, 'a> {
    /// A finding at `keys` below the security context. `message` gets the whole path.
    pub fn finding(&self, rule: &'static Rule, keys: &[&'a str], message: impl FnOnce(&str) -> String) -> Finding<'a> {
        self.finding_at(rule, self.path(keys), message)
    }

    pub fn finding_at(
        &self,
        rule: &'static Rule,
        path: FieldPath<'a>,
        message: impl FnOnce(&str) -> String,
    ) -> Finding<'a> {
        let message = message(&path.text());
        Finding { container: self.container.map(Into::into), ..Finding::new(rule, path, message) }
    }

    pub fn path(&self, keys: &[&'a str]) -> FieldPath<'a> {
        let context = match self.container {
            Some(container) => container.path(&["securityContext"]),
            None => self.pod.path(&["spec", "securityContext"]),
        };
        context.keys(keys)
    }
}
