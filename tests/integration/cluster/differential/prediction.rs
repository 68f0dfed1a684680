//! What `dry-run --from-cluster` says of a case, and how that compares with the API server's reply.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cases::Case;
use super::namespaces::Site;
use crate::support::api::dry_run::{Reply, User};
use crate::support::objects::list;
use crate::support::run::dry_run;

const LIMIT_RANGE: &str = "limit-range";
const POD_SECURITY: &str = "pod-security-admission";

pub struct Finding {
    pub rule: String,
    pub action: String,
    message: String,
    /// "" for a finding about the object itself.
    pub made_kind: String,
}

pub struct Prediction {
    pub verdict: String,
    pub findings: Vec<Finding>,
    pub patch: json_patch::Patch,
    /// The mutating webhook's warnings.
    notices: Vec<String>,
    /// Whether the API server's own plugin enforces Pod Security there, and not the webhook.
    has_enforce_label: bool,
}

pub fn predict(cases: &[Case], user: &User) -> Vec<Prediction> {
    let input = list(cases.iter().map(|case| case.manifest.clone())).to_string();
    let run = |format: &str| {
        let run = dry_run(&input, &format!("--from-cluster {} -o {format}", user.flags()));
        assert!(run.code < 2, "{run}");
        run
    };
    let results = run("json").results();
    assert_eq!(results.len(), cases.len());
    // The JSON report has the patch, and the table has the words that announce it.
    let has_patch = results.iter().any(|result| result["patch"] != json!([]));
    let table = if has_patch { run("table").out } else { String::new() };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let finding = |finding: &Value| Finding {
        rule: text(&finding["rule"]),
        action: text(&finding["action"]),
        message: text(&finding["message"]),
        made_kind: text(&finding["madeKind"]),
    };
    let prediction = |(case, result): (&Case, Value)| Prediction {
        verdict: text(&result["verdict"]),
        findings: result["findings"].as_array().unwrap().iter().map(finding).collect(),
        patch: serde_json::from_value(result["patch"].clone()).unwrap(),
        notices: notices(&table, case.name()),
        has_enforce_label: Site::named(case.namespace()).is_some_and(|site| site.pod_security.contains("enforce=")),
    };
    cases.iter().zip(results).map(prediction).collect()
}

fn notices(table: &str, wanted: &str) -> Vec<String> {
    let mut notices = Vec::new();
    for row in table.lines() {
        let cells: Vec<&str> = row.split("   ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
        if let [_, _, name, "mutated", rule, message] = cells[..]
            && name == wanted
            && rule != LIMIT_RANGE
        {
            notices.push(format!("[{rule}] {message}"));
        }
    }
    notices
}

impl Finding {
    /// In the words that the sender gets.
    fn as_sent(&self) -> String {
        let message = self.message.trim_start_matches("Its Pods would be refused: ");
        let message = message.trim_end_matches(&format!(" (in its {}s)", self.made_kind));
        let names_its_rule = self.is_safeguard() || (self.is_group() && self.action == "warn");
        if names_its_rule { format!("[{}] {message}", self.rule) } else { message.into() }
    }

    pub fn is_group(&self) -> bool {
        self.rule.starts_with("group/")
    }

    fn is_safeguard(&self) -> bool {
        !self.is_group() && self.rule != LIMIT_RANGE && self.rule != POD_SECURITY
    }
}

impl Prediction {
    pub fn with_action(&self, action: &str, made_kind: &str) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.action == action && finding.made_kind == made_kind).collect()
    }

    /// The API server stops at the first of its own plugins that refuses, though `dry-run` goes on.
    fn denials_by_plugin(&self, made_kind: &str) -> Vec<&Finding> {
        let by = |rule: &str| {
            let mut denials = self.with_action("deny", made_kind);
            denials.retain(|finding| finding.rule == rule);
            denials
        };
        if !by(LIMIT_RANGE).is_empty() {
            return by(LIMIT_RANGE);
        }
        let mut denials = by(POD_SECURITY);
        denials.retain(|finding| self.has_enforce_label || finding.message.starts_with("metadata.labels"));
        denials
    }

    /// `made_kind` is that of the object which a controller sent, or "" for the case's own.
    pub fn check_verdict(&self, made_kind: &str, reply: &Reply) -> Result<(), String> {
        let denials = self.with_action("deny", made_kind);
        let by_plugin = self.denials_by_plugin(made_kind);
        let agrees = match reply.message().split_once("denied the request: ") {
            _ if reply.is_admitted() => denials.is_empty(),
            Some((_, message)) => by_plugin.is_empty() && is_from_one_webhook(message, &denials),
            None => !by_plugin.is_empty() && by_plugin.iter().all(|finding| is_from_plugin(reply, finding)),
        };
        if agrees {
            return Ok(());
        }
        let predicted: Vec<String> = denials.iter().map(|finding| finding.as_sent()).collect();
        Err(format!("predicted the denials {predicted:#?} {made_kind}\nand got {} {}", reply.code, reply.message()))
    }

    pub fn check_warnings(&self, reply: &Reply) -> Result<(), String> {
        let mut predicted: BTreeSet<String> = self.notices.iter().cloned().collect();
        if self.denials_by_plugin("").is_empty() {
            predicted.extend(self.with_action("warn", "").iter().map(|finding| finding.as_sent()));
        }
        let mut got = BTreeSet::new();
        let mut left_out = 0;
        for warning in &reply.warnings {
            // Kubernetes' advice on a field's value is not from admission.
            let is_advice = warning.starts_with("spec.") || warning.starts_with("metadata.");
            if let Some((count, _)) = warning.split_once(" more left out") {
                left_out += count.parse::<usize>().unwrap();
            } else if !is_advice {
                got.insert(warning.clone());
            }
        }
        if got.is_subset(&predicted) && got.len() + left_out == predicted.len() {
            return Ok(());
        }
        let missing: Vec<&String> = predicted.difference(&got).collect();
        let unforeseen: Vec<&String> = got.difference(&predicted).collect();
        Err(format!("only predicted the warnings {missing:#?}\nand only got {unforeseen:#?}"))
    }
}

/// The webhooks run side by side, and the sender gets the refusal of any one. The safeguards' lists all their denials.
fn is_from_one_webhook(message: &str, denials: &[&Finding]) -> bool {
    let (safeguards, others): (Vec<&Finding>, Vec<&Finding>) = denials.iter().partition(|it| it.is_safeguard());
    let lines: Vec<String> = safeguards.iter().map(|finding| finding.as_sent()).collect();
    let unprefixed = message.split_once(" is forbidden: ").map_or(message, |(_, rest)| rest);
    message == lines.join("\n") || others.iter().any(|finding| finding.as_sent() == unprefixed)
}

fn is_from_plugin(reply: &Reply, finding: &Finding) -> bool {
    let predicted = finding.as_sent();
    if finding.rule == POD_SECURITY {
        return reply.message().contains(&predicted);
    }
    // Where a default has made the Pod invalid, validation refuses it in words of its own before any bound is checked.
    if predicted.contains(", above ") {
        return reply.code == 422 && reply.message().contains(" than or equal to ");
    }
    // LimitRanger gives its reasons in no fixed order, and only those of the first LimitRange that is broken.
    let Some((_, reasons)) = reply.message().split_once(" is forbidden: ") else { return false };
    reasons.trim_matches(['[', ']']).split(", ").all(|reason| predicted.contains(reason))
}
