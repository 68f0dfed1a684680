//! Words what a change would do to each namespace.

use std::collections::BTreeSet;

use admission::Verdict;
use admission::finding::Action;
use admission::rule::RuleId;
use model::text::{counted, printable};
use report::{NO_NAMESPACE, ReportedRule, plain_table};
use scan::preview::{Affected, Impact, Preview};

pub fn describe(preview: &Preview, limit: usize) -> String {
    if preview.namespaces.is_empty() {
        return "Nothing in the cluster would be denied, warned about or mutated.".into();
    }
    let heading = |name: &str| if name.is_empty() { NO_NAMESPACE } else { name }.to_owned();
    let mut lines = vec!["What runs keeps running. When these objects are next changed or made anew:".to_owned()];
    for (name, impact) in &preview.namespaces {
        lines.push(format!("\n{}", heading(name)));
        lines.extend(describe_namespace(impact, limit).iter().map(|line| format!("  {}", printable(line))));
    }
    let rows = preview.namespaces.iter().map(|(name, impact)| {
        let counts = [
            impact.with_verdict(Verdict::Denied),
            impact.with_verdict(Verdict::Warned),
            impact.mutated(),
            impact.stranded_pods(),
        ];
        let [denied, warned, mutated, stranded] = counts.map(|count| count.to_string());
        [heading(name), denied, warned, mutated, stranded]
    });
    format!(
        "{}\n\n{}\n",
        lines.join("\n"),
        plain_table(["NAMESPACE", "DENIED", "WARNED", "MUTATED", "STRANDED PODS"], rows)
    )
}

fn describe_namespace(impact: &Impact, limit: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for (workload, stranded) in &impact.stranded {
        let effect = match stranded.running_pods {
            0 => "its next Pods would be refused".into(),
            count => format!("{} could not be replaced", counted(count, "running Pod")),
        };
        lines.push(format!("stranded  {workload}: {effect} ({})", names(&stranded.rules)));
    }
    for affected in impact.objects.iter().take(limit) {
        describe_object(affected, &mut lines);
    }
    if impact.objects.len() > limit {
        lines.push(format!("... and {} more; --dry-run lists them all", impact.objects.len() - limit));
    }
    lines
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
        let rules = result.notices.iter().map(|notice| RuleId::BuiltIn(notice.rule).into()).collect();
        lines.push(format!("mutated   {name}: {}", names(&rules)));
    }
    for notice in result.notices.iter().filter(|notice| notice.overwrites) {
        lines.push(format!("            overwrites a value. {}", notice.message));
    }
    if *is_autoscaled {
        lines.push("            has an autoscaler, whose target is a share of the request".into());
    }
}

fn names(rules: &BTreeSet<ReportedRule>) -> String {
    rules.iter().map(|rule| rule.name()).collect::<Vec<&str>>().join(", ")
}
