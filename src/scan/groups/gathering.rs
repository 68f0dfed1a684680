//! Collects groups from a cluster and from files, with what it takes to match them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::patience::{Patience, TENANT_TIME};
use super::{Entry, Groups};
use crate::cluster::{
    ApiError, Cluster, GroupDefinitions, GroupStatus, ResourceType, Selection, Served, Settings, StoredGroup, Tolerate,
    types,
};
use crate::config::{ConfigError, Policy};
use crate::groups::{self, Group, Matcher, is_group};
use crate::host::{FileObjects, Modules, Outside, Pace};
use crate::model::kind::Kind;
use crate::model::node::Node;
use crate::scan::Purpose;
use crate::scan::selection::served_in;
use crate::source::{Document, Remark, group_error, read_group};

#[derive(Clone, Copy)]
pub struct Setting<'s> {
    pub policy: &'s Policy,
    pub cluster: Option<&'s Cluster>,
    pub modules: &'s Arc<Modules>,
    pub has_files: bool,
    pub purpose: Purpose,
    /// The rules that count, where not all do.
    pub only: &'s [String],
}

impl Groups {
    pub fn new(setting: Setting) -> Self {
        let mut outside = Outside::new(setting.policy, setting.cluster.cloned(), Pace::Batch);
        outside.files = setting.has_files.then(FileObjects::default);
        let outside = Arc::new(outside);
        Self {
            entries: Default::default(),
            modules: setting.modules.clone(),
            host: outside.clone(),
            outside,
            facts: Default::default(),
            types: Default::default(),
            namespace_labels: HashMap::new(),
            user: json!({"username": "kubectl-safeguards", "groups": ["system:authenticated"]}),
            invalid: BTreeSet::new(),
            errors: Mutex::default(),
            notes: Mutex::default(),
            gaps: Mutex::default(),
        }
    }

    /// The cluster's groups, then those in `documents`, and then what the cluster knows about what they name.
    pub async fn gather(
        setting: Setting<'_>,
        documents: &[&[Document<'_, '_>]],
        namespace: &str,
    ) -> Result<Self, ApiError> {
        let mut groups = Self::new(setting);
        if let Some(cluster) = setting.cluster {
            groups.add_stored(cluster, setting).await?;
        }
        let nodes = || {
            let documents = documents.iter().copied().flatten();
            documents.flat_map(|document| document.manifests.iter().map(|manifest| (document.source, manifest.node)))
        };
        for (source, node) in nodes().filter(|(_, node)| is_group(node.str("apiVersion"), node.str("kind"))) {
            match read_group(node, namespace, setting.policy).and_then(|group| groups.add(group, setting)) {
                // One that its author is working on is checked whole, whether or not anything matches it.
                Ok(key) => _ = groups.entries.get(&key).and_then(|entry| groups.loaded(entry)),
                Err(error) => {
                    groups.invalid.insert((source.name.clone(), node.offset));
                    groups.error(group_error(source, node, &error));
                }
            }
        }
        let is_known = |name: &String| groups.entries.values().any(|entry| *entry.rule == **name);
        for name in setting.only.iter().filter(|name| name.starts_with("group/") && !is_known(name)) {
            groups.error(Remark::general(format!(
                "there is no {name} with backgroundAudit and a rule for CREATE without wildcards"
            )));
        }
        if !groups.is_empty() {
            if let Some(cluster) = setting.cluster {
                groups.learn_from_cluster(cluster, namespace).await?;
            }
            nodes().for_each(|(_, node)| groups.learn(node));
        }
        Ok(groups)
    }

    async fn add_stored(&mut self, cluster: &Cluster, setting: Setting<'_>) -> Result<(), ApiError> {
        if cluster.served(groups::API_VERSION).await?.is_empty() {
            return Ok(());
        }
        let definitions = match Settings::read(cluster).await?.and_then(|settings| settings.group_definitions()) {
            Some(known) => Some(known),
            None => GroupDefinitions::read(cluster).await.tolerate(&[ApiError::FORBIDDEN])?,
        };
        if definitions == Some(GroupDefinitions::Foreign) {
            self.note("this cluster's policy groups are Kubewarden's own, and are left to it".into());
            return Ok(());
        }
        let stored = match StoredGroup::list(cluster).await {
            Err(error) if error.is(ApiError::FORBIDDEN) => {
                self.error(Remark::general(error.to_string()));
                Vec::new()
            }
            listed => listed?,
        };
        for stored in stored {
            let key = stored.key();
            if let Some(status) = stored.status().filter(GroupStatus::is_left_out) {
                self.note(format!("the policy group {key} is left out, as in the cluster: {}", status.message));
                continue;
            }
            let checked = Group::from_resource(&stored.0, stored.namespace(), setting.policy);
            match checked.and_then(|group| self.add(group, setting)) {
                Err(error) if stored.is_active() => {
                    self.error(Remark::general(format!("the policy group {key} cannot be evaluated here: {error}")));
                }
                Err(error) => self.note(format!("the policy group {key} is left out, as in the cluster: {error}")),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, group: Group, setting: Setting) -> Result<String, ConfigError> {
        let is_audit = setting.purpose != Purpose::Check;
        let (key, matcher) = (group.key(), Matcher::new(&group, is_audit)?);
        let is_wanted = setting.only.is_empty() || setting.only.contains(&group.rule_name());
        // Nothing bounds the memory that CEL takes here, and the webhook's is not a tenant's to spend.
        let is_unsafe = setting.purpose == Purpose::BackgroundAudit
            && group.tenant().is_some()
            && !group.spec.match_conditions.is_empty();
        if is_wanted && !is_unsafe && !matcher.rules().is_empty() && (group.spec.background_audit || !is_audit) {
            let budget = (is_audit && group.tenant().is_some()).then_some(TENANT_TIME);
            let grants = group.members.iter().flat_map(|member| member.grants.iter().cloned()).collect();
            let (rule, waiting) = (group.rule_name().into(), Mutex::new(Some(group)));
            let entry =
                Entry { matcher, waiting, loaded: OnceLock::new(), rule, patience: Patience::new(budget), grants };
            self.entries.insert(key.clone(), entry);
        }
        Ok(key)
    }

    async fn learn_from_cluster(&mut self, cluster: &Cluster, namespace: &str) -> Result<(), ApiError> {
        let rules =
            || self.entries.values().flat_map(|entry| entry.matcher.rules()).filter(|rule| !rule.has_wildcard());
        let api_groups: BTreeSet<&String> = rules().flat_map(|rule| &rule.api_groups).collect();
        for api_group in api_groups {
            for served in served_in(cluster, api_group, &mut |error| self.error(error)).await? {
                if rules().any(|rule| rule.covers_group(api_group) && rule.covers_resource(&served.resource.plural)) {
                    self.types.entry((api_group.clone(), served.resource.kind.to_string())).or_insert(served);
                }
            }
        }
        if self.entries.values().any(|entry| entry.matcher.reads_namespace_labels()) {
            self.namespaces(cluster, namespace).await?.iter().for_each(|found| self.learn_labels(&found["metadata"]));
        }
        let review = cluster.create(&types::SELF_REVIEW.at("", ""), &json!({})).await;
        let review = review.tolerate(&[ApiError::FORBIDDEN, ApiError::NOT_FOUND])?;
        review.into_iter().for_each(|mut review| self.user = review["status"]["userInfo"].take());
        Ok(())
    }

    /// All of them, or else `own`, which is all that a role in one namespace can read.
    async fn namespaces(&self, cluster: &Cluster, own: &str) -> Result<Vec<Value>, ApiError> {
        let namespaces = ResourceType::of(Kind::Namespace);
        let error = match cluster.list(&namespaces.at("", ""), Selection::default()).await {
            Ok(all) => return Ok(all),
            Err(error) => error,
        };
        if !own.is_empty()
            && let Ok(found) = cluster.get(&namespaces.at("", own)).await
        {
            return Ok(Vec::from_iter(found));
        }
        self.error(Remark::general(cluster.confine(error, "list namespaces").await?));
        Ok(Vec::new())
    }

    fn learn(&mut self, node: Node) {
        match (node.str("apiVersion"), node.str("kind")) {
            ("v1", "Namespace") => self.learn_labels(&node.get("metadata").to_json()),
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => {
                let (spec, names) = (node.get("spec"), node.get("spec").get("names"));
                let [api_group, kind, plural] =
                    [spec.str("group"), names.str("kind"), names.str("plural")].map(String::from);
                let resource =
                    ResourceType { api_version: "".into(), kind: kind.clone().into(), plural: plural.into() };
                let served = Served { resource, is_namespaced: spec.str("scope") != "Cluster", can_be_listed: false };
                self.types.entry((api_group, kind)).or_insert(served);
            }
            _ => {}
        }
    }

    fn learn_labels(&mut self, metadata: &Value) {
        let labels = metadata["labels"].as_object().into_iter().flatten();
        let known = self.namespace_labels.entry(crate::cluster::text(&metadata["name"]).into()).or_default();
        known.extend(labels.map(|(key, value)| (key.clone(), crate::cluster::text(value).into())));
    }
}
