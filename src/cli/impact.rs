//! Words what a change would do to each namespace.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use admission::Verdict;
use admission::finding::Action;
use admission::rule::RuleId;
use model::text::{counted, printable};
use report::{NO_NAMESPACE, ReportedRule, plain_table};
use scan::capacity::AddedRequests;
use scan::preview::{Affected, Impact, Preview, Stranded};

/// A preview that would be longer is summarised.
const MAX_LINES: usize = 80;
/// In a summary.
const LISTED: usize = 15;

pub fn describe(preview: &Preview, is_verbose: bool) -> String {
    if preview.namespaces.is_empty() {
        return "Nothing in the cluster would be denied, warned about or mutated.".into();
    }
    let mut lines = in_full(preview);
    let is_summary = !is_verbose && lines.len() + preview.namespaces.len() > MAX_LINES;
    if is_summary {
        lines = only_stranded(preview);
    }
    lines.push(table(preview, if is_summary { LISTED } else { usize::MAX }));
    let capacity = &preview.capacity;
    if !capacity.namespaces.is_empty() {
        lines.push(format!("\nThe mutations would add requests for {}.", capacity.added));
        if let Some(allocatable) = capacity.allocatable {
            lines.push(format!("Pods now request {}, and the Nodes have {allocatable}.", capacity.requested));
        }
    }
    if is_summary {
        lines.push("\nThe same command with --dry-run --verbose lists every object.".into());
    }
    lines.join("\n") + "\n"
}

fn heading(namespace: &str) -> String {
    if namespace.is_empty() { NO_NAMESPACE } else { namespace }.into()
}

fn in_full(preview: &Preview) -> Vec<String> {
    let mut lines = vec!["What runs keeps running. When these objects are next changed or made anew:".to_owned()];
    for (name, impact) in &preview.namespaces {
        let mut details: Vec<String> =
            impact.stranded.iter().map(|(workload, it)| describe_stranded(workload, it)).collect();
        for affected in &impact.objects {
            describe_object(affected, &mut details);
        }
        if let Some(AddedRequests { added, quotas }) = preview.capacity.namespaces.get(name) {
            details.push(format!("requests  {added} more"));
            details.extend(quotas.iter().map(|room| format!("            the ResourceQuota {room}")));
        }
        lines.extend([String::new(), heading(name)]);
        lines.extend(details.iter().map(|line| format!("  {}", printable(line))));
    }
    lines.push(String::new());
    lines
}

fn only_stranded(preview: &Preview) -> Vec<String> {
    let mut lines = Vec::new();
    for (namespace, impact) in &preview.namespaces {
        for (workload, stranded) in &impact.stranded {
            lines.push(printable(&describe_stranded(&format!("{workload} in {namespace}"), stranded)).into_owned());
        }
    }
    if lines.len() > LISTED {
        let left_out = lines.split_off(LISTED).len();
        lines.push(format!("... and {} more stranded", counted(left_out, "workload")));
    }
    lines.push("What runs keeps running. When objects are next changed or made anew:\n".into());
    lines
}

/// Past `limit` namespaces, it shows the worst and a total.
fn table(preview: &Preview, limit: usize) -> String {
    let counts_of = |impact: &Impact| {
        [
            impact.with_verdict(Verdict::Denied),
            impact.with_verdict(Verdict::Warned),
            impact.mutated(),
            impact.stranded_pods(),
        ]
    };
    let mut rows: Vec<(String, [usize; 4])> =
        preview.namespaces.iter().map(|(name, impact)| (heading(name), counts_of(impact))).collect();
    if rows.len() > limit {
        let total = std::array::from_fn(|column| rows.iter().map(|(_, counts)| counts[column]).sum());
        rows.sort_by_key(|(_, [denied, warned, mutated, stranded])| Reverse([*stranded, *denied, *mutated, *warned]));
        rows.truncate(limit);
        rows.push((format!("(all {})", preview.namespaces.len()), total));
    }
    let as_text = |(name, counts): (String, [usize; 4])| {
        let [denied, warned, mutated, stranded] = counts.map(|count| count.to_string());
        [name, denied, warned, mutated, stranded]
    };
    plain_table(["NAMESPACE", "DENIED", "WARNED", "MUTATED", "STRANDED PODS"], rows.into_iter().map(as_text))
}

fn describe_stranded(workload: &str, stranded: &Stranded) -> String {
    let effect = match stranded.running_pods {
        0 => "its next Pods would be refused".into(),
        count => format!("{} could not be replaced", counted(count, "running Pod")),
    };
    format!("stranded  {workload}: {effect} ({})", names(&stranded.rules))
}

fn describe_object(Affected { result, is_autoscaled }: &Affected, lines: &mut Vec<String>) {
    let name = format!("{} {}", result.kind, result.name);
    for action in [Action::Deny, Action::Warn] {
        let findings = result.findings.iter().filter(|finding| finding.action == action);
        let rules: BTreeSet<ReportedRule> = findings.map(|finding| finding.rule.clone()).collect();
        if !rules.is_empty() {
            lines.push(format!("{:9} {name}: {}", action.past_tense(), names(&rules)));
        }
    }
    if result.is_mutated() {
        let rules = result.mutations.iter().map(|mutation| RuleId::BuiltIn(mutation.rule).into()).collect();
        lines.push(format!("mutated   {name}: {}", names(&rules)));
    }
    for mutation in result.mutations.iter().filter(|mutation| mutation.overwrites) {
        lines.push(format!("            overwrites a value. {}", mutation.message));
    }
    if *is_autoscaled {
        lines.push("            has an autoscaler, whose target is a share of the request".into());
    }
}

fn names(rules: &BTreeSet<ReportedRule>) -> String {
    rules.iter().map(|rule| rule.name()).collect::<Vec<&str>>().join(", ")
}
