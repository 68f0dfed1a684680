//! Gives each loaded group its entry in the registration, and says in its status whether it has one.

use std::collections::HashMap;
use std::time::Duration;

use cluster::registration::{self, Registration, groups as entries};
use cluster::{ApiError, Cluster, GroupDefinitions, GroupStatus, Reason, Settings, StoredGroup, text};
use futures::{StreamExt, TryStreamExt};
use kubewarden::Group;
use serde_json::Value;

use super::Groups;
use super::loading::Progress;
use crate::webhook::State;

/// etcd takes 1.5 MiB, and the API server adds its own records.
const MAX_REGISTRATION: usize = 1 << 20;
/// With the limit on groups, this keeps one namespace from filling the registration.
const MAX_TENANT_ENTRY: usize = 6 << 10;
/// For the API servers to load a registration, so that `active` is true when it is read.
const UNTIL_CONSULTED: Duration = Duration::from_millis(250);
const STATUSES_AT_ONCE: usize = 8;

pub struct Registrar<'r> {
    groups: &'r Groups,
    cluster: &'r Cluster,
    state: &'r State,
    /// By group: the entry that the API server refused, and why, so that it is not asked again.
    refused: HashMap<String, (Value, String)>,
}

struct Plan<'p> {
    stored: &'p StoredGroup,
    entry: Option<Value>,
    /// The entry that stands if this one is refused.
    registered: Option<Value>,
    /// `None` leaves the status to a replica that knows more.
    status: Option<(Reason, String)>,
}

impl<'r> Registrar<'r> {
    pub fn new(groups: &'r Groups, cluster: &'r Cluster, state: &'r State) -> Self {
        Self { groups, cluster, state, refused: HashMap::new() }
    }

    /// Returns whether it undid somebody else's change to the registration.
    pub async fn pass(&mut self) -> Result<bool, ApiError> {
        let (cluster, registration) = (self.cluster, Registration::read(self.cluster, entries::address()).await?);
        let settings = Settings::read(cluster).await?;
        let is_installed = settings.is_some();
        let stored = GroupDefinitions::read(cluster).await?.our_groups(cluster).await?;
        let Some(settings) = settings.filter(|settings| !settings.is_suspended() && !stored.is_empty()) else {
            let (has_removed, status) = (registration.remove(cluster).await?, GroupStatus::suspended());
            let reports = stored.iter().filter(|_| is_installed).map(|group| group.report(cluster, &status));
            return futures::future::try_join_all(reports).await.map(|_| has_removed);
        };
        let ca_bundle = registration::trusted_authorities(cluster).await?;
        // The configuration's loader brings this round again once it has caught up.
        let config = self.state.config.load_full().filter(|_| self.state.generation() >= settings.generation());
        let Some((config, ca_bundle)) = config.zip(ca_bundle) else { return Ok(false) };
        let current = registration.current().cloned().unwrap_or_default();
        let entry = |stored: &StoredGroup, group: &Group| entries::entry(stored, group, &config, &ca_bundle);
        let mut plans: Vec<Plan> = stored.iter().map(|group| self.plan(group, &current, &ca_bundle, entry)).collect();
        self.try_out(&mut plans, &registration, &settings).await?;
        fit(&mut plans);

        let webhooks: Vec<Value> = plans.iter().filter_map(|plan| plan.entry.clone()).collect();
        let paths = |entries: &[Value]| -> Vec<Value> { entries.iter().map(|it| it["clientConfig"].clone()).collect() };
        let is_news = paths(&webhooks) != paths(cluster::items(&current["webhooks"]));
        let has_written = registration.write(cluster, &settings, webhooks).await?;
        if plans.iter().any(|plan| !plan.stored.is_active() && matches!(plan.status, Some((Reason::Active, _)))) {
            tokio::time::sleep(UNTIL_CONSULTED).await;
        }
        let report = async |Plan { stored, entry, status, .. }: Plan| {
            let Some((reason, message)) = status else { return Ok(()) };
            stored.report(cluster, &GroupStatus { reason, message, is_registered: entry.is_some() }).await
        };
        let reports = futures::stream::iter(plans).map(report);
        reports.buffer_unordered(STATUSES_AT_ONCE).try_collect::<()>().await.map(|()| has_written && !is_news)
    }

    fn plan<'p>(
        &self,
        stored: &'p StoredGroup,
        registration: &Value,
        ca_bundle: &str,
        entry: impl Fn(&StoredGroup, &Group) -> Value,
    ) -> Plan<'p> {
        let (registered, generation) = entries::find(registration, stored).unzip();
        let mut registered = registered.cloned();
        registered.iter_mut().for_each(|entry| entry["clientConfig"]["caBundle"] = ca_bundle.into());
        let progress = match self.groups.slots().get(&stored.key()) {
            Some(slot) if slot.uid == stored.uid() && slot.generation == stored.generation() => slot.progress.clone(),
            _ => Progress::Loading,
        };

        let is_registered = generation == Some(stored.generation());
        let (entry, status) = match progress {
            Progress::Loaded(served) => {
                (Some(entry(stored, &served.group)), Some((Reason::Active, describe(&served.group))))
            }
            Progress::Invalid(message) => (None, Some((Reason::Invalid, message))),
            Progress::Loading if stored.status().is_some() || is_registered => (registered.clone(), None),
            Progress::Loading => (registered.clone(), Some((Reason::Loading, "Its modules are being loaded".into()))),
            Progress::Held { reason, message } => {
                let effect = match generation {
                    None => "The group is not in force",
                    Some(_) if is_registered => "That member fails, so requests that need it are refused",
                    Some(_) => "Until the webhook restarts, the version before this edit stays in force",
                };
                (registered.clone(), Some((reason, format!("{}. {effect}", message.trim_end_matches('.')))))
            }
        };
        Plan { stored, entry, registered, status }
    }

    /// One bad `matchCondition` would make the API server refuse the whole registration.
    async fn try_out(
        &mut self,
        plans: &mut [Plan<'_>],
        registration: &Registration,
        settings: &Settings,
    ) -> Result<(), ApiError> {
        self.refused.retain(|key, (entry, _)| {
            plans.iter().any(|plan| plan.stored.key() == *key && plan.entry.as_ref() == Some(entry))
        });
        let is_untried = |plan: &&Plan| plan.entry != plan.registered && !self.refused.contains_key(&plan.stored.key());
        let untried: Vec<(String, Value)> =
            plans.iter().filter(is_untried).filter_map(|plan| Some((plan.stored.key(), plan.entry.clone()?))).collect();
        // Most batches are good, so only one that is refused is split.
        let mut batches: Vec<&[(String, Value)]> = untried.chunks(64).collect();
        while let Some(batch) = batches.pop() {
            let webhooks = batch.iter().map(|(_, entry)| entry.clone()).collect();
            match (registration.try_out(self.cluster, settings, webhooks).await, batch) {
                (Err(ApiError::Refused { code: 400 | 422, message, .. }), [(key, entry)]) => {
                    self.refused.insert(key.clone(), (entry.clone(), without_position(&message)));
                }
                (Err(ApiError::Refused { code: 400 | 413 | 422, .. }), [_, _, ..]) => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)));
                }
                (other, _) => other?,
            }
        }
        for plan in plans {
            if let Some((_, message)) = self.refused.get(&plan.stored.key()) {
                plan.status = Some((Reason::Refused, format!("The API server refuses its webhook: {message:.2000}")));
                plan.entry = plan.registered.clone();
            }
        }
        Ok(())
    }
}

/// The cluster's own groups come first, so it is a tenant's that goes without.
fn fit(plans: &mut [Plan]) {
    let mut room = MAX_REGISTRATION;
    for plan in plans {
        let Some(entry) = &plan.entry else { continue };
        let (size, authorities) = (entry.to_string().len(), text(&entry["clientConfig"]["caBundle"]).len());
        let problem = if !plan.stored.namespace().is_empty() && size - authorities > MAX_TENANT_ENTRY {
            format!("Its rules, selector and conditions take more than {} KiB", MAX_TENANT_ENTRY >> 10)
        } else if size > room {
            "The registration has no room for another group".into()
        } else {
            room -= size;
            continue;
        };
        (plan.entry, plan.status) = (None, Some((Reason::Refused, problem)));
    }
}

/// The API server counts entries from the start of the registration, which means nothing to a group's author.
fn without_position(message: &str) -> String {
    let mut parts = message.split("webhooks[").skip(1).filter_map(|part| Some(part.split_once("].")?.1)).peekable();
    if parts.peek().is_some() { parts.collect() } else { message.into() }
}

fn describe(group: &Group) -> String {
    let names = |is_native: bool, words: &str| {
        let members = group.members.iter().filter(|member| member.location().is_none() == is_native);
        let names: Vec<&str> = members.map(|member| member.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{words}: {}", names.join(", ")))
    };
    let parts = [names(true, "Running natively, with no download"), names(false, "Running as WebAssembly")];
    parts.into_iter().flatten().collect::<Vec<String>>().join(". ")
}
