//! Gives each loaded group its webhook in the groups' registration, and writes each group's status.

use std::collections::HashMap;
use std::time::Duration;

use admission::config::Configuration;
use cluster::registration::{self, Credentials, Registration, Webhook};
use cluster::{ApiError, Cluster, DeploymentSafeguards, GroupDefinitions, GroupStatus, Reason, StoredGroup};
use futures::{StreamExt, TryStreamExt};
use kubewarden::Group;

use super::GroupController;
use super::loader::LoadState;
use crate::webhook::State;

/// etcd takes objects of up to 1.5 MiB, and the API server adds its managed fields.
const MAX_REGISTRATION_BYTES: usize = 1 << 20;
/// With the limit on groups in a namespace, this keeps one tenant from filling the registration.
const MAX_TENANT_WEBHOOK_BYTES: usize = 7 << 10;
/// The time for the API servers to load a registration, so that a status says `active` only once that is true.
const UNTIL_CALLED: Duration = Duration::from_millis(250);
const CONCURRENT_STATUS_WRITES: usize = 8;
const WEBHOOKS_PER_DRY_RUN: usize = 64;

pub struct Registrar<'r> {
    groups: &'r GroupController,
    cluster: &'r Cluster,
    state: &'r State,
    /// By the group's key. The API server is not asked again until the webhook changes.
    refusals: HashMap<String, Refusal>,
}

/// A webhook that the API server refused in a dry run.
struct Refusal {
    webhook: Webhook,
    message: String,
}

/// What a pass will write for one group.
struct Plan<'p> {
    stored: &'p StoredGroup,
    wanted: Option<Webhook>,
    /// The group's present webhook, which stays if the API server refuses the wanted one.
    registered: Option<Webhook>,
    /// `None` leaves the status to a replica that has got further with the group.
    status: Option<(Reason, String)>,
}

impl<'r> Registrar<'r> {
    pub fn new(groups: &'r GroupController, cluster: &'r Cluster, state: &'r State) -> Self {
        Self { groups, cluster, state, refusals: HashMap::new() }
    }

    /// Returns whether it wrote the registration although no group had changed, as it does to undo somebody's edit.
    pub async fn pass(&mut self) -> Result<bool, ApiError> {
        let cluster = self.cluster;
        let registration = Registration::read(cluster, registration::groups::address()).await?;
        let Some(safeguards) = DeploymentSafeguards::read(cluster).await? else { return registration.remove().await };
        let stored = match safeguards.group_definitions() {
            // The loader's list will not do. It may be older than the registration, and lack a group that another
            // replica has just registered.
            Some(GroupDefinitions::Ours) => StoredGroup::list(cluster).await?,
            Some(GroupDefinitions::Foreign | GroupDefinitions::Absent) => Vec::new(),
            // Another pass follows when the status says who owns the CRDs.
            None => return Ok(false),
        };
        if safeguards.is_suspended() || stored.is_empty() {
            let has_removed = registration.remove().await?;
            let status = GroupStatus::suspended();
            futures::future::try_join_all(stored.iter().map(|group| group.write_status(cluster, &status))).await?;
            return Ok(has_removed);
        }
        // In each of these cases, another pass follows when what is missing has been written or loaded.
        let Some(credentials) = Credentials::read(cluster).await? else { return Ok(false) };
        if self.state.generation() < safeguards.generation() {
            return Ok(false);
        }
        let Some(config) = self.state.config.load_full() else { return Ok(false) };

        let mut plans: Vec<Plan> =
            stored.iter().map(|group| self.plan(group, &registration, &config, &credentials)).collect();
        self.drop_refused_webhooks(&mut plans, &registration, &safeguards).await?;
        drop_oversized_webhooks(&mut plans);
        let webhooks: Vec<Webhook> = plans.iter().filter_map(|plan| plan.wanted.clone()).collect();
        let has_same_groups = have_same_endpoints(&webhooks, registration.webhooks());
        let has_written = registration.write(&safeguards, webhooks).await?;
        self.write_statuses(plans).await?;
        Ok(has_written && has_same_groups)
    }

    fn plan<'p>(
        &self,
        stored: &'p StoredGroup,
        registration: &Registration,
        config: &Configuration,
        credentials: &Credentials,
    ) -> Plan<'p> {
        let (registered, registered_generation) = registration::groups::find(registration, stored).unzip();
        let mut registered = registered.cloned();
        if let Some((webhook, generation)) = registered.as_mut().zip(registered_generation) {
            webhook.client_config = registration::groups::group_client_config(stored, generation, credentials);
        }
        let is_registered = registered_generation == Some(stored.generation());
        let mut plan = Plan { stored, wanted: registered.clone(), registered, status: None };
        match self.load_state(stored) {
            LoadState::Loaded(served) => {
                plan.wanted = Some(registration::groups::webhook(stored, &served.group, config, credentials));
                plan.status = Some((Reason::Active, describe_members(&served.group)));
            }
            LoadState::Invalid(message) => {
                plan.wanted = None;
                plan.status = Some((Reason::Invalid, message));
            }
            LoadState::Loading if stored.status().is_some() || is_registered => {}
            LoadState::Loading => plan.status = Some((Reason::Loading, "Its modules are being loaded".into())),
            LoadState::Incomplete { reason, message } => {
                let effect = match registered_generation {
                    None => "The group is not in force",
                    Some(_) if is_registered => "That member fails, so requests that need it are refused",
                    Some(_) => "Until the webhook restarts, the version before this edit stays in force",
                };
                plan.status = Some((reason, format!("{}. {effect}", message.trim_end_matches('.'))));
            }
        }
        plan
    }

    fn load_state(&self, stored: &StoredGroup) -> LoadState {
        match self.groups.tracked.lock().get(&stored.key()) {
            Some(group) if group.uid == stored.uid() && group.generation == stored.generation() => group.state.clone(),
            _ => LoadState::Loading,
        }
    }

    /// One bad `matchCondition` would make the API server refuse the whole registration, so each new webhook goes
    /// through a dry run first.
    async fn drop_refused_webhooks(
        &mut self,
        plans: &mut [Plan<'_>],
        registration: &Registration<'_>,
        owner: &DeploymentSafeguards,
    ) -> Result<(), ApiError> {
        self.refusals.retain(|key, refusal| {
            plans.iter().any(|plan| plan.stored.key() == *key && plan.wanted.as_ref() == Some(&refusal.webhook))
        });
        let mut untried: Vec<(String, &Webhook)> = Vec::new();
        for plan in plans.iter() {
            if let Some(webhook) = &plan.wanted
                && plan.wanted != plan.registered
                && !self.refusals.contains_key(&plan.stored.key())
            {
                untried.push((plan.stored.key(), webhook));
            }
        }
        // Most batches are accepted. One that is refused is halved until the webhook at fault is alone.
        let mut batches: Vec<_> = untried.chunks(WEBHOOKS_PER_DRY_RUN).collect();
        while let Some(batch) = batches.pop() {
            let webhooks = batch.iter().map(|(_, webhook)| Webhook::clone(webhook)).collect();
            let Err(error) = registration.dry_run(owner, webhooks).await else { continue };
            let is_invalid = error.is(ApiError::BAD_REQUEST) || error.is(ApiError::INVALID);
            match (batch, &error) {
                ([(key, webhook)], ApiError::Refused { message, .. }) if is_invalid => {
                    let refusal = Refusal { webhook: Webhook::clone(webhook), message: without_index(message) };
                    self.refusals.insert(key.clone(), refusal);
                }
                ([_, _, ..], _) if is_invalid || error.is(ApiError::TOO_LARGE) => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)));
                }
                _ => return Err(error),
            }
        }
        for plan in plans {
            if let Some(Refusal { message, .. }) = self.refusals.get(&plan.stored.key()) {
                plan.status = Some((Reason::Refused, format!("The API server refuses its webhook: {message:.2000}")));
                plan.wanted = plan.registered.clone();
            }
        }
        Ok(())
    }

    async fn write_statuses(&self, plans: Vec<Plan<'_>>) -> Result<(), ApiError> {
        let becomes_active = |plan: &Plan| !plan.stored.is_active() && matches!(plan.status, Some((Reason::Active, _)));
        if plans.iter().any(becomes_active) {
            tokio::time::sleep(UNTIL_CALLED).await;
        }
        let write = async |plan: Plan| {
            let Some((reason, message)) = plan.status else { return Ok(()) };
            let status = GroupStatus { reason, message, is_registered: plan.wanted.is_some() };
            plan.stored.write_status(self.cluster, &status).await
        };
        futures::stream::iter(plans).map(write).buffer_unordered(CONCURRENT_STATUS_WRITES).try_collect().await
    }
}

/// A webhook's `clientConfig` holds its group's name, UID and generation, and the CAs.
fn have_same_endpoints(new: &[Webhook], old: &[Webhook]) -> bool {
    new.iter().map(|webhook| &webhook.client_config).eq(old.iter().map(|webhook| &webhook.client_config))
}

/// The cluster-wide groups come first in `plans`, so it is the newest tenants' groups that find no room.
fn drop_oversized_webhooks(plans: &mut [Plan]) {
    let mut room = MAX_REGISTRATION_BYTES;
    for plan in plans {
        let Some(webhook) = &plan.wanted else { continue };
        let size = json_size(webhook);
        let size_without_cas = size - json_size(&webhook.client_config.ca_bundle);
        let problem = if !plan.stored.namespace().is_empty() && size_without_cas > MAX_TENANT_WEBHOOK_BYTES {
            format!("Its rules, selector and conditions take more than {} KiB", MAX_TENANT_WEBHOOK_BYTES >> 10)
        } else if size > room {
            "The registration has no room for another group".into()
        } else {
            room -= size;
            continue;
        };
        plan.wanted = None;
        plan.status = Some((Reason::Refused, problem));
    }
}

fn json_size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Takes `webhooks[3].` out of the API server's message, since that index means nothing to a group's author.
fn without_index(message: &str) -> String {
    let after_each_index = message.split("webhooks[").skip(1).filter_map(|part| part.split_once("]."));
    let shortened: String = after_each_index.map(|(_index, rest)| rest).collect();
    if shortened.is_empty() { message.into() } else { shortened }
}

fn describe_members(group: &Group) -> String {
    let mut native = Vec::new();
    let mut web_assembly = Vec::new();
    for member in &group.members {
        match member.location() {
            None => native.push(member.name.as_str()),
            Some(_) => web_assembly.push(member.name.as_str()),
        }
    }
    let mut sentences = Vec::new();
    if !native.is_empty() {
        sentences.push(format!("Running natively, with no download: {}", native.join(", ")));
    }
    if !web_assembly.is_empty() {
        sentences.push(format!("Running as WebAssembly: {}", web_assembly.join(", ")));
    }
    sentences.join(". ")
}
