//! Collects groups from a cluster and from files, with the resource types that their rules name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use admission::config::{ConfigError, Configuration};
use cluster::{
    ApiError, Cluster, DeploymentSafeguards, DiscoveredType, GroupDefinitions, IgnoreStatus, Reason, ResourceType,
    StoredGroup,
};
use kubewarden::{Group, GroupMatcher, is_group};
use kubewarden_host::{FileObjects, HostMode, Modules, NetworkHost};
use model::node::Node;
use parking_lot::Mutex;
use rayon::prelude::*;
use source::{Document, Source, group_error, read_group};

use super::policy::LazyGroup;
use super::time_budget::{TENANT_TIME, TimeBudget};
use super::{PolicyGroups, Precedence, Shared};
use crate::Purpose;
use crate::selection::served_in;

#[derive(Clone, Copy)]
pub struct GroupOptions<'o> {
    pub config: &'o Configuration,
    pub cluster: Option<&'o Cluster>,
    pub modules: &'o Arc<Modules>,
    pub purpose: Purpose,
    /// The rules that count, where not all do.
    pub only: &'o [String],
}

#[derive(Clone, Copy, Default)]
pub struct GroupFiles<'f, 's, 'a> {
    /// From `--policies`.
    pub policies: &'f [Document<'s, 'a>],
    /// The files that are being checked. `None` where live objects are.
    pub checked: Option<&'f [Document<'s, 'a>]>,
    /// For a namespaced group that names none.
    pub default_namespace: &'f str,
}

impl PolicyGroups {
    pub fn none(options: GroupOptions) -> Self {
        Self::with_host(options, None)
    }

    fn with_host(options: GroupOptions, files: Option<FileObjects>) -> Self {
        let mut network_host = NetworkHost::new(options.config, options.cluster.cloned(), HostMode::Batch);
        network_host.files = files;
        let network_host = Arc::new(network_host);
        let shared = Shared {
            modules: options.modules.clone(),
            host: network_host.clone(),
            network_host,
            errors: Mutex::default(),
            notes: Mutex::default(),
            gaps: Mutex::default(),
        };
        Self { groups: BTreeMap::new(), shared: shared.into(), types: BTreeMap::new(), invalid: BTreeSet::new() }
    }

    /// Only this group, which need not be stored.
    pub(crate) fn of_one(options: GroupOptions, group: Group) -> Result<Self, ConfigError> {
        let mut groups = Self::none(options);
        groups.add(group, Precedence::Replaceable, options)?;
        Ok(groups)
    }

    /// Only the cluster's.
    pub async fn stored(options: GroupOptions<'_>) -> Result<Self, ApiError> {
        Self::gather(options, GroupFiles::default()).await
    }

    pub async fn gather(options: GroupOptions<'_>, files: GroupFiles<'_, '_, '_>) -> Result<Self, ApiError> {
        let mut groups = Self::with_host(options, files.checked.map(|_| FileObjects::default()));
        if let Some(cluster) = options.cluster {
            groups.add_stored(cluster, options).await?;
        }
        groups.add_from_files(files, options);
        for name in options.only.iter().filter(|name| name.starts_with("group/")) {
            if !groups.groups.values().any(|group| group.rule.name == *name) {
                let wanted = "with backgroundAudit and a rule for CREATE without wildcards";
                groups.shared.error(format!("there is no {name} {wanted}"));
            }
        }
        if groups.is_empty() {
            return Ok(groups);
        }
        if let Some(cluster) = options.cluster {
            groups.discover_types(cluster).await?;
        }
        let is_crd =
            |version: &str, kind: &str| version == "apiextensions.k8s.io/v1" && kind == "CustomResourceDefinition";
        for documents in [files.policies, files.checked.unwrap_or_default()] {
            for (_, node) in objects_in(documents, is_crd) {
                groups.add_type_of_crd(node.get("spec"));
            }
        }
        Ok(groups)
    }

    async fn add_stored(&mut self, cluster: &Cluster, options: GroupOptions<'_>) -> Result<(), ApiError> {
        if cluster.discover_version(kubewarden::API_VERSION).await?.is_empty() {
            return Ok(());
        }
        let definitions =
            match DeploymentSafeguards::read(cluster).await?.and_then(|settings| settings.group_definitions()) {
                Some(known) => Some(known),
                None => GroupDefinitions::read(cluster).await.ignore_status(&[ApiError::FORBIDDEN])?,
            };
        if definitions == Some(GroupDefinitions::Foreign) {
            self.shared.note("this cluster's policy groups are Kubewarden's own, and are left to it".into());
            return Ok(());
        }
        let all_stored = match StoredGroup::list(cluster).await {
            Err(error) if error.is(ApiError::FORBIDDEN) => {
                self.shared.error(error.to_string());
                Vec::new()
            }
            listed => listed?,
        };
        for stored in all_stored {
            let key = stored.key();
            // Another configuration may allow a module that the present one forbids.
            let is_judged_again = |reason: Reason| {
                options.purpose == Purpose::Preview
                    && reason == Reason::Invalid
                    && stored.status().is_some_and(|status| status.message != kubewarden::no_room_in_namespace())
            };
            if let Some(status) = stored.status().filter(|it| it.is_left_out() && !is_judged_again(it.reason)) {
                self.shared.note(format!("the policy group {key} is left out, as in the cluster: {}", status.message));
                continue;
            }
            let group = Group::from_resource(stored.as_json(), stored.namespace(), options.config);
            match group.and_then(|group| self.add(group, Precedence::Replaceable, options)) {
                Ok(_) => {}
                Err(error) if stored.is_active() && options.purpose != Purpose::Preview => {
                    self.shared.error(format!("the policy group {key} cannot be evaluated here: {error}"));
                }
                Err(error) => {
                    self.shared.note(format!("the policy group {key} is left out, as in the cluster: {error}"))
                }
            }
        }
        Ok(())
    }

    fn add_from_files(&mut self, files: GroupFiles, options: GroupOptions) {
        // The specs from `--policies`, by key. Its folder is often among the checked files too.
        let mut always: HashMap<String, Node> = HashMap::new();
        let sources =
            [(files.policies, Precedence::Always), (files.checked.unwrap_or_default(), Precedence::Replaceable)];
        for (documents, precedence) in sources {
            for (source, node) in objects_in(documents, is_group) {
                let added = read_group(node, files.default_namespace, options.config).and_then(|group| {
                    if precedence == Precedence::Always {
                        self.groups.remove(&(group.key(), Precedence::Replaceable));
                        always.insert(group.key(), node.get("spec"));
                    } else if always.get(&group.key()) == Some(&node.get("spec")) {
                        return Ok(());
                    }
                    // One that its author is working on is checked whole, whether or not anything matches it.
                    if let Some(group) = self.add(group, precedence, options)? {
                        group.load();
                    }
                    Ok(())
                });
                if let Err(error) = added {
                    self.invalid.insert((source.name.clone(), node.offset));
                    self.shared.errors.lock().insert(group_error(source, node, &error));
                }
            }
        }
    }

    /// `None` for a group that this scan leaves out.
    fn add(
        &mut self,
        group: Group,
        precedence: Precedence,
        options: GroupOptions,
    ) -> Result<Option<&LazyGroup>, ConfigError> {
        let is_audit = options.purpose.is_audit();
        let is_tenant = group.tenant().is_some();
        let matcher = GroupMatcher::new(&group, is_audit)?;
        let is_wanted = (options.only.is_empty() || options.only.contains(&group.rule.name))
            && (group.spec.background_audit || !is_audit)
            && !matcher.rules().is_empty();
        let is_unsafe = options.purpose == Purpose::BackgroundAudit && !may_run_in_webhook(&group);
        if !is_wanted || is_unsafe {
            return Ok(None);
        }
        let key = (group.key(), precedence);
        let time_budget = TimeBudget::new((is_audit && is_tenant).then_some(TENANT_TIME));
        self.groups.insert(key.clone(), LazyGroup::new(group, matcher, time_budget, self.shared.clone()));
        Ok(self.groups.get(&key))
    }

    async fn discover_types(&mut self, cluster: &Cluster) -> Result<(), ApiError> {
        let all_rules = self.groups.values().flat_map(|group| group.matcher.rules());
        let rules: Vec<_> = all_rules.filter(|rule| !rule.has_wildcard()).collect();
        let api_groups: BTreeSet<&String> = rules.iter().flat_map(|rule| &rule.api_groups).collect();
        for api_group in api_groups {
            for served in served_in(cluster, api_group, &mut |error| self.shared.error(error.message)).await? {
                if rules
                    .iter()
                    .any(|rule| rule.covers_group(api_group) && rule.covers_resource(&served.resource.plural))
                {
                    self.types.entry((api_group.clone(), served.resource.kind.to_string())).or_insert(served);
                }
            }
        }
        Ok(())
    }

    fn add_type_of_crd(&mut self, spec: Node) {
        let kind = spec.get("names").str("kind").to_owned();
        let plural = spec.get("names").str("plural").to_owned();
        let resource = ResourceType { api_version: "".into(), kind: kind.clone().into(), plural: plural.into() };
        let served = DiscoveredType { resource, is_namespaced: spec.str("scope") != "Cluster", can_be_listed: false };
        self.types.entry((spec.str("group").into(), kind)).or_insert(served);
    }
}

/// CEL has no limit on its time here, and a tenant must not be able to hold up the webhook's own work.
pub(crate) fn may_run_in_webhook(group: &Group) -> bool {
    group.tenant().is_none() || group.spec.match_conditions.is_empty()
}

/// `is_wanted` gets each object's API version and kind.
fn objects_in<'s, 'a>(
    documents: &[Document<'s, 'a>],
    is_wanted: fn(&str, &str) -> bool,
) -> Vec<(&'s Source, Node<'a>)> {
    // The webhook has no files, and should start no threads for them.
    if documents.is_empty() {
        return Vec::new();
    }
    let objects = documents
        .par_iter()
        .flat_map_iter(|document| document.manifests.iter().map(|manifest| (document.source, manifest.node)));
    objects.filter(|(_, node)| is_wanted(node.str("apiVersion"), node.str("kind"))).collect()
}
