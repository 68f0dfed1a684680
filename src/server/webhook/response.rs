//! Encodes the answer to a review.

use std::collections::{BTreeMap, HashSet};

use admission::Admission;
use admission::finding::Cause;
use base64::Engine;
use model::text::printable;
use serde::Serialize;

/// The API server cuts every warning short once a response's warnings pass 4,096 characters, from all webhooks together.
pub const BUDGET_FOR_MUTATIONS: usize = 1200;
pub const BUDGET_FOR_FINDINGS: usize = 2400;
const MAX_WARNING: usize = 512;
const MAX_DENIALS_PER_RULE: usize = 50;
const MAX_DENIAL: usize = 2048;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response<'r> {
    uid: &'r str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
}

#[derive(Default, Serialize)]
pub struct Details {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub group: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub causes: Vec<Cause>,
}

struct Line<'l> {
    rule: &'l str,
    message: &'l str,
    /// Whether an earlier line is of the same rule.
    repeats_rule: bool,
}

impl<'r> Response<'r> {
    pub fn allow(uid: &'r str) -> Self {
        Self { uid, allowed: true, ..Self::default() }
    }

    pub fn deny(&mut self, message: String) {
        self.refuse(403, "Forbidden", message, None);
    }

    /// Denies with a line for each rule and message, up to a limit for each rule. Returns the rules.
    pub fn deny_with_lines<'l>(&mut self, lines: impl Iterator<Item = (&'l str, &'l str)>) -> Vec<&'l str> {
        let mut text = String::with_capacity(1024);
        let mut counts: Vec<(&str, usize)> = Vec::new();
        let mut left_out = 0;
        for (rule, message) in lines {
            let index = counts.iter().position(|(known, _)| *known == rule).unwrap_or(counts.len());
            if index == counts.len() {
                counts.push((rule, 0));
            }
            counts[index].1 += 1;
            if counts[index].1 > MAX_DENIALS_PER_RULE {
                left_out += 1;
            } else {
                push_line(&mut text, rule, &message[..message.floor_char_boundary(MAX_DENIAL)]);
            }
        }
        if left_out > 0 {
            text.extend(["\n", &left_out_note(left_out)]);
        }
        self.deny(text);
        counts.into_iter().map(|(rule, _)| rule).collect()
    }

    pub fn refuse(&mut self, code: u16, reason: &'static str, message: String, details: Option<Details>) {
        self.allowed = false;
        self.status = Some(Status { code, reason, message, details });
    }

    /// For the API server's audit log.
    pub fn annotate(&mut self, admission: &Admission) {
        for (key, value) in &admission.audit_annotations {
            self.audit_annotations.insert(key, printable(value).into_owned());
        }
    }

    pub fn patch(&mut self, operations: &[impl Serialize]) {
        if operations.is_empty() {
            return;
        }
        let mut json = Vec::with_capacity(1024);
        if serde_json::to_writer(&mut json, operations).is_ok() {
            self.patch_type = Some("JSONPatch");
            self.patch = Some(base64::prelude::BASE64_STANDARD.encode(json));
        }
    }

    /// Folds repeats, and says how many lines did not fit. Every rule gets a line before any gets a second.
    pub fn warn<'w>(&mut self, lines: impl Iterator<Item = (&'w str, &'w str)>, budget: usize) {
        let mut seen: HashSet<(&str, &str)> = HashSet::new();
        let mut rules: Vec<&str> = Vec::new();
        let mut distinct: Vec<Line> = Vec::new();
        for (rule, message) in lines.filter(|line| seen.insert(*line)) {
            let repeats_rule = rules.contains(&rule);
            if !repeats_rule {
                rules.push(rule);
            }
            distinct.push(Line { rule, message, repeats_rule });
        }
        if distinct.iter().map(|line| line.rule.len() + line.message.len() + 3).sum::<usize>() > budget {
            distinct.sort_by_key(|line| line.repeats_rule);
        }
        let mut used = 0;
        for (index, Line { rule, message, .. }) in distinct.iter().enumerate() {
            let warning = line(rule, &message[..message.floor_char_boundary(MAX_WARNING)]);
            used += warning.len();
            if used > budget {
                return self.warnings.push(left_out_note(distinct.len() - index));
            }
            self.warnings.push(warning);
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let size =
            self.status.as_ref().map_or(0, |status| status.message.len()) + self.patch.as_ref().map_or(0, String::len);
        let mut json = Vec::with_capacity(size + size / 16 + 256 + self.warnings.len() * 200);
        json.extend_from_slice(br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":"#);
        _ = serde_json::to_writer(&mut json, self);
        json.push(b'}');
        json
    }
}

fn left_out_note(count: usize) -> String {
    format!("{count} more left out; `kubectl safeguards dry-run` lists them all")
}

fn line(rule: &str, message: &str) -> String {
    let mut line = String::with_capacity(rule.len() + message.len() + 3);
    push_line(&mut line, rule, message);
    line
}

fn push_line(text: &mut String, rule: &str, message: &str) {
    text.extend([if text.is_empty() { "[" } else { "\n[" }, rule, "] ", &printable(message)]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_folded_within_the_budget_and_every_rule_is_heard() {
        let messages: Vec<String> = (0..500).map(|index| format!("container {index}\nis wrong")).collect();
        let lines = messages.iter().chain(&messages).map(|message| ("probes", message.as_str()));
        let mut response = Response::allow("");
        response.warn(lines.chain([("latest-tag", "last")]), BUDGET_FOR_FINDINGS);
        let warnings = response.warnings;
        assert_eq!(warnings[..2], ["[probes] container 0\\nis wrong", "[latest-tag] last"]);
        assert!(warnings.last().unwrap().starts_with(&format!("{} more left out", 501 - (warnings.len() - 1))));
        assert!(warnings.concat().len() < BUDGET_FOR_FINDINGS + 100);
    }
}
