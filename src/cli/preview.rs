//! Stands between the user and a change that strands running Pods.

use super::config_flags::ConfigFlags;
use super::hosting_flags::this_command;
use super::impact::describe;
use super::{Exit, prompt, terminal};
use crate::cluster::{ApiError, Cluster, Tolerate};
use crate::config::{Fields, Policy, is_glob};
use crate::engine::Verdict;
use crate::model::rule::Rule;
use crate::model::text::{counted, did_you_mean};
use crate::scan::namespace_names;
use crate::scan::preview::Preview;

/// Per namespace, before a change. `--dry-run` lists them all.
const LISTED: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "The preview")]
pub struct PreviewFlags {
    /// Show what would be denied and mutated, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead although some running Pods could not be replaced
    #[arg(long)]
    allow_disruption: bool,
}

pub struct Proposal<'p> {
    pub cluster: &'p Cluster,
    /// What the flags are applied to.
    pub base: &'p Fields,
    pub previous: Option<&'p Policy>,
    pub may_ask: bool,
}

impl PreviewFlags {
    /// `Some` ends the command there. Answers at the prompt are added to `flags`; `chosen` holds earlier ones, as words.
    pub async fn review(
        &self,
        proposal: Proposal<'_>,
        flags: &mut ConfigFlags,
        mut chosen: Vec<String>,
    ) -> anyhow::Result<Option<Exit>> {
        let policy = Policy::from_fields(&flags.apply(proposal.base)?)?;
        warn_about_names(proposal.cluster, flags, &policy).await?;
        let mut preview = Preview::default();
        let is_new = proposal.previous.is_none();
        let starts_standing_in = is_new && proposal.cluster.has_built_in_admission("kube-public").await? == Some(false);
        if starts_standing_in {
            terminal::note(
                "the API server's Pod Security Admission is off, so the webhook will enforce namespace labels",
            );
        }
        if self.dry_run || starts_standing_in || policy.may_be_stricter_than(proposal.previous) {
            let counter = terminal::object_bar("Judging the cluster's workloads");
            preview = Preview::of(proposal.cluster, &policy, proposal.previous, starts_standing_in, &|read, found| {
                terminal::advance(&counter, read, found)
            })
            .await?;
            drop(counter);
            preview.errors.iter().for_each(|error| terminal::warning(&format!("the preview is incomplete: {error}")));
            if self.dry_run {
                terminal::print(&describe(&preview, usize::MAX))?;
            } else if !preview.namespaces.is_empty() {
                terminal::say(&describe(&preview, LISTED));
            }
        }
        if self.dry_run {
            terminal::say("This was a dry run. Nothing was changed.");
            return Ok(Some(if preview.errors.is_empty() { Exit::Success } else { Exit::Error }));
        }
        if proposal.may_ask && !flags.names_exclusions() {
            let excluded = offer_exclusions(&mut preview)?;
            chosen.extend(
                (!excluded.is_empty())
                    .then(|| if proposal.previous.is_some() { "--add-excluded-ns" } else { "--excluded-ns" }.into()),
            );
            chosen.extend(excluded.clone());
            flags.add_excluded_ns = excluded;
        }
        if !chosen.is_empty() {
            terminal::say(&format!(
                "The same without questions:\n  {}",
                this_command(&chosen.iter().map(String::as_str).collect::<Vec<&str>>())
            ));
        }
        let risk = match preview.stranded_pods() {
            _ if self.allow_disruption => return Ok(None),
            0 if preview.errors.is_empty() => return Ok(None),
            0 => "some workloads could not be checked".to_owned(),
            count => format!("{} could not be replaced", counted(count, "running Pod")),
        };
        if proposal.may_ask && prompt::confirm(&format!("Under this configuration, {risk}. Go ahead?"))? {
            return Ok(None);
        }
        let stranded =
            preview.namespaces.iter().filter(|(_, impact)| impact.stranded_pods() > 0).map(|(name, _)| name.as_str());
        let namespaces =
            Some(stranded.collect::<Vec<&str>>().join(" ")).filter(|names| !names.is_empty()).unwrap_or("NAME".into());
        let mut all_stranded = preview.namespaces.values().flat_map(|impact| impact.stranded.values());
        let ways_out = match all_stranded.any(|(_, rules)| rules.contains(&Rule::Admission)) {
            true => format!("Fix the workloads, exempt or relabel {namespaces}, or add:"),
            false => format!(
                "Fix or exempt the workloads, or add one of:\n  --add-excluded-ns {namespaces}\n  --warn-ns {namespaces}"
            ),
        };
        terminal::error(&format!(
            "under this configuration, {risk}. Nothing was changed.\n{ways_out}\n  --allow-disruption"
        ));
        Ok(Some(Exit::Denied))
    }
}

async fn warn_about_names(cluster: &Cluster, flags: &ConfigFlags, policy: &Policy) -> anyhow::Result<()> {
    for name in flags.removed_namespaces().iter().filter(|name| !is_glob(name) && policy.excludes(name)) {
        terminal::warning(&format!("{name} stays excluded, because a glob matches it"));
    }
    let named = flags.named_namespaces();
    let existing =
        if named.is_empty() { None } else { namespace_names(cluster).await.tolerate(&[ApiError::FORBIDDEN])? };
    let Some(existing) = existing else { return Ok(()) };
    for name in named.iter().filter(|name| !is_glob(name) && !existing.contains(name)) {
        let hint = did_you_mean(name, existing.iter().map(String::as_str));
        terminal::warning(&format!("the cluster has no namespace {name}; whoever makes it escapes enforcement.{hint}"));
    }
    Ok(())
}

/// Takes the chosen namespaces' stranded Pods out of the preview.
fn offer_exclusions(preview: &mut Preview) -> anyhow::Result<Vec<String>> {
    let names: Vec<String> = preview.namespaces.keys().filter(|name| !name.is_empty()).cloned().collect();
    let width = names.iter().map(String::len).max().unwrap_or_default();
    let label = |name: &String| {
        let impact = &preview.namespaces[name];
        let stranded = Some(impact.stranded_pods())
            .filter(|count| *count > 0)
            .map(|count| format!(", {} stranded", counted(count, "Pod")));
        format!(
            "{name:width$}  {} denied, {} mutated{}",
            impact.with_verdict(Verdict::Denied),
            impact.mutated(),
            stranded.unwrap_or_default()
        )
    };
    let items: Vec<String> = names.iter().map(label).collect();
    let indexes = if items.is_empty() {
        Vec::new()
    } else {
        prompt::choose_many("Namespaces to exclude (Space selects, Enter goes on)", &items)?
    };
    let excluded: Vec<String> = indexes.into_iter().map(|index| names[index].clone()).collect();
    // Pod Security Admission takes no notice of an exclusion.
    for (_, impact) in preview.namespaces.iter_mut().filter(|(name, _)| excluded.contains(name)) {
        impact.stranded.retain(|_, (_, rules)| rules.contains(&Rule::Admission));
    }
    Ok(excluded)
}
