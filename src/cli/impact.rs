//! Words what a change would do to each namespace.

use std::collections::BTreeSet;

use crate::engine::Verdict;
use crate::model::finding::Action;
use crate::model::rule::Rule;
use crate::model::text::{counted, printable};
use crate::report::{NO_NAMESPACE, plain_table};
use crate::scan::preview::{Affected, Impact, Preview};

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
    let join = |rules: BTreeSet<Rule>| rules.into_iter().map(|rule| rule.name()).collect::<Vec<&str>>().join(", ");
    let mut lines = Vec::new();
    for (workload, (pods, rules)) in &impact.stranded {
        lines.push(format!(
            "stranded  {workload}: {} could not be replaced ({})",
            counted(*pods, "running Pod"),
            join(rules.clone())
        ));
    }
    for Affected { result, is_autoscaled } in impact.objects.iter().take(limit) {
        let name = format!("{} {}", result.kind, result.name);
        for action in [Action::Deny, Action::Warn] {
            let rules = join(
                result
                    .findings
                    .iter()
                    .filter(|finding| finding.action == action)
                    .filter_map(|finding| finding.rule.built_in())
                    .collect(),
            );
            lines.extend((!rules.is_empty()).then(|| format!("{:9} {name}: {rules}", action.participle())));
        }
        lines.extend(
            result
                .is_mutated()
                .then(|| format!("mutated   {name}: {}", join(result.notices.iter().map(|it| it.rule).collect()))),
        );
        lines.extend(
            result
                .notices
                .iter()
                .filter(|it| it.overwrites)
                .map(|it| format!("            overwrites a value. {}", it.message)),
        );
        lines.extend(
            is_autoscaled.then(|| "            has an autoscaler, whose target is a share of the request".into()),
        );
    }
    lines.extend(
        (impact.objects.len() > limit)
            .then(|| format!("... and {} more; --dry-run lists them all", impact.objects.len() - limit)),
    );
    lines
}
