//! Previews a change of configuration, and stops one under which a workload's Pods would be refused.

use std::collections::BTreeSet;

use admission::Verdict;
use admission::config::{Configuration, Fields, Level, RuleLevel, Spec, is_glob};
use cluster::{ApiError, Cluster, IgnoreStatus};
use model::text::{counted, did_you_mean};
use report::ReportedRule;
use scan::namespace_names;
use scan::preview::{ConfigChange, Preview};

use super::config_flags::ConfigFlags;
use super::impact::describe;
use super::{Exit, modules, prompt, terminal};

#[derive(clap::Args)]
#[command(next_help_heading = "The preview")]
pub struct PreviewFlags {
    /// Show what would be denied and mutated, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Go ahead although some workloads' Pods would be refused
    #[arg(long)]
    allow_disruption: bool,
    /// List every object, however many there are
    #[arg(short, long)]
    verbose: bool,
}

pub struct Proposal<'p> {
    pub cluster: &'p Cluster,
    /// What the flags are applied to.
    pub base: &'p Fields,
    pub previous: Option<&'p Configuration>,
    pub may_ask: bool,
}

impl PreviewFlags {
    /// Returns an exit code if the command should end here. Answers at the prompt are added to `flags`.
    /// `extra_args` are the flags that equal the answers to earlier prompts.
    pub async fn preview_and_confirm(
        &self,
        proposal: Proposal<'_>,
        flags: &mut ConfigFlags,
        mut extra_args: Vec<String>,
    ) -> anyhow::Result<Option<Exit>> {
        let config = safeguards::configuration(&flags.apply(proposal.base)?)?;
        warn_about_names(proposal.cluster, flags, &config).await?;
        if !self.dry_run && !needs_preview(proposal.previous, &config) {
            return Ok(None);
        }
        let mut preview = run_preview(&proposal, &config).await?;
        if self.dry_run {
            terminal::print(&describe(&preview, self.verbose))?;
            terminal::say("This was a dry run. Nothing was changed.");
            return Ok(Some(if preview.errors.is_empty() { Exit::Success } else { Exit::Error }));
        }

        if preview.has_new_impact {
            let description = describe(&preview, self.verbose);
            if proposal.may_ask || (risk(&preview).is_some() && !self.allow_disruption) {
                terminal::say_always(&description);
            } else {
                terminal::say(&description);
            }
            if proposal.may_ask && !flags.names_exclusions() {
                flags.add_excluded_ns = offer_exclusions(&mut preview, proposal.previous)?;
                if !flags.add_excluded_ns.is_empty() {
                    extra_args
                        .push(if proposal.previous.is_some() { "--add-excluded-ns" } else { "--excluded-ns" }.into());
                    extra_args.extend(flags.add_excluded_ns.clone());
                }
            }
        }
        if !extra_args.is_empty() {
            let words: Vec<&str> = extra_args.iter().map(String::as_str).collect();
            terminal::say(&format!("The same without questions:\n  {}", prompt::command_as_typed(&words)));
        }

        let Some(risk) = risk(&preview) else { return Ok(None) };
        if self.allow_disruption
            || (proposal.may_ask && prompt::confirm(&format!("Under this configuration, {risk}. Go ahead?"))?)
        {
            return Ok(None);
        }
        terminal::error(&format!(
            "under this configuration, {risk}. Nothing was changed.\n{}",
            advice(&preview, proposal.previous)
        ));
        Ok(Some(Exit::Denied))
    }
}

/// The two ways out of an outage, `--suspend` and `--level Warn` alone, must not depend on listing a whole cluster.
pub fn needs_preview(old: Option<&Configuration>, new: &Configuration) -> bool {
    let is_unchanged_or_warn =
        |old: &Configuration| new.spec == old.spec || new.spec == Spec { level: Some(Level::Warn), ..old.spec.clone() };
    !new.spec.suspended && !old.is_some_and(is_unchanged_or_warn)
}

async fn run_preview(proposal: &Proposal<'_>, new: &Configuration) -> anyhow::Result<Preview> {
    let Proposal { cluster, previous: old, .. } = *proposal;
    let will_replace_psa_plugin = old.is_none() && cluster.has_built_in_admission("kube-public").await? == Some(false);
    if will_replace_psa_plugin {
        terminal::note("the API server's Pod Security Admission is off, so the webhook will enforce namespace labels");
    }
    let change = ConfigChange { cluster, modules: &modules::for_command()?, old, new, will_replace_psa_plugin };
    let bar = terminal::object_bar("Judging the cluster's workloads");
    let preview = change.preview(&|read, found| terminal::advance(&bar, read, found)).await?;
    drop(bar);
    for error in &preview.errors {
        terminal::warning(&format!("the preview is incomplete: {error}"));
    }
    if !preview.platform_namespaces.is_empty() {
        let names: Vec<&str> = preview.platform_namespaces.iter().map(String::as_str).collect();
        terminal::note(&format!("left alone, because they have the label of AKS's add-ons: {}", names.join(", ")));
    }
    Ok(preview)
}

/// Why the change should not go ahead. It completes "Under this configuration,".
fn risk(preview: &Preview) -> Option<String> {
    let running_pods: usize = preview.stranded().map(|workload| workload.running_pods).sum();
    let idle_workloads = preview.stranded().filter(|workload| workload.running_pods == 0).count();
    let mut risks = Vec::new();
    if running_pods > 0 {
        risks.push(format!("{} could not be replaced", counted(running_pods, "running Pod")));
    }
    if idle_workloads > 0 {
        risks.push(format!("{} could not start Pods", counted(idle_workloads, "idle workload")));
    }
    if risks.is_empty() && preview.may_miss_stranded {
        risks.push("some workloads could not be checked".into());
    }
    (!risks.is_empty()).then(|| risks.join(" and "))
}

/// The ways forward. None of them enforces less than `old` does.
fn advice(preview: &Preview, old: Option<&Configuration>) -> String {
    let stranded = preview.namespaces.iter().filter(|(_, impact)| !impact.stranded.is_empty());
    let names: Vec<&str> = stranded.map(|(name, _)| name.as_str()).collect();
    let namespaces = names.join(" ");
    let rules: BTreeSet<&ReportedRule> = preview.stranded().flat_map(|workload| &workload.rules).collect();
    let is_enforced = |rule: &&ReportedRule| {
        let in_force = rule.built_in().zip(old);
        in_force
            .is_some_and(|(rule, old)| safeguards::is_checked(rule, old) && old.rule_level(rule) == RuleLevel::Enforce)
    };
    let ways = if rules.is_empty() {
        "Remove the causes above, or add:".into()
    } else if rules.iter().any(|rule| rule.is(&pod_security::plugin::RULE)) {
        format!("Fix the workloads, exempt or relabel {namespaces}, or add:")
    } else if !rules.iter().all(|rule| follows_exclusions(rule)) {
        "Fix the workloads, change the policy groups that refuse them, or add:".into()
    } else if !names.iter().any(|name| is_enforced_in(name, old)) {
        format!(
            "Fix or exempt the workloads, or add one of:\n  --add-excluded-ns {namespaces}\n  --warn-ns {namespaces}"
        )
    } else if !rules.iter().any(is_enforced) {
        let at_warn: Vec<String> = rules.iter().map(|rule| format!("{rule}=Warn")).collect();
        format!("Fix or exempt the workloads, or add one of:\n  --rule {}", at_warn.join(","))
    } else {
        "Fix the workloads, or add:".into()
    };
    format!("{ways}\n  --allow-disruption")
}

/// Whether excluding the namespace would end any enforcement.
fn is_enforced_in(namespace: &str, config: Option<&Configuration>) -> bool {
    config
        .is_some_and(|config| config.enforces_any_rule() && config.strictest_level_in(namespace) == RuleLevel::Enforce)
}

/// Pod Security Admission and policy groups take no notice of the excluded namespaces.
fn follows_exclusions(rule: &ReportedRule) -> bool {
    rule.built_in().is_some_and(|rule| safeguards::all_rules().contains(&rule))
}

async fn warn_about_names(cluster: &Cluster, flags: &ConfigFlags, config: &Configuration) -> anyhow::Result<()> {
    for name in flags.removed_namespaces().iter().filter(|name| !is_glob(name) && config.excludes(name)) {
        terminal::warning(&format!("{name} stays excluded, because a glob matches it"));
    }
    let named = flags.named_namespaces();
    let existing =
        if named.is_empty() { None } else { namespace_names(cluster).await.ignore_status(&[ApiError::FORBIDDEN])? };
    let Some(existing) = existing else { return Ok(()) };
    for name in named.iter().filter(|name| !is_glob(name) && !existing.contains(name)) {
        let hint = did_you_mean(name, existing.iter().map(String::as_str));
        terminal::warning(&format!("the cluster has no namespace {name}; whoever makes it escapes enforcement.{hint}"));
    }
    Ok(())
}

/// Takes the chosen namespaces' stranded Pods out of the preview.
fn offer_exclusions(preview: &mut Preview, old: Option<&Configuration>) -> anyhow::Result<Vec<String>> {
    let names: Vec<String> =
        preview.namespaces.keys().filter(|name| !name.is_empty() && !is_enforced_in(name, old)).cloned().collect();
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
    for (_, impact) in preview.namespaces.iter_mut().filter(|(name, _)| excluded.contains(name)) {
        impact.stranded.retain(|_, workload| !workload.rules.iter().all(follows_exclusions));
    }
    Ok(excluded)
}
