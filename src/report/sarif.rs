//! SARIF 2.1.0, as GitHub code scanning takes it.

use std::collections::BTreeSet;
use std::io::Write;

use admission::finding::Action;
use model::text::printable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{ObjectResult, Report, ReportedFinding, ReportedRule, write_each};

const IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn write(report: &Report, out: &mut dyn Write) -> std::io::Result<()> {
    let findings: Vec<(&ObjectResult, &ReportedFinding)> =
        report.results.iter().flat_map(|result| result.findings.iter().map(move |finding| (result, finding))).collect();
    let rules: BTreeSet<&ReportedRule> = findings.iter().map(|(_, finding)| &finding.rule).collect();
    let rules: Vec<Value> = rules.into_iter().map(descriptor).collect();
    let tool = json!({"driver": {"name": "kubectl-safeguards", "version": model::VERSION, "rules": rules}});
    let errors =
        report.errors.iter().map(|error| json!({"level": "error", "message": {"text": text(&error.to_string())}}));
    let errors: Vec<Value> = errors.collect();
    let invocation = json!({"executionSuccessful": errors.is_empty(), "toolExecutionNotifications": errors});
    write!(
        out,
        r#"{{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","runs":[{{"tool":{tool},
"invocations":[{invocation}],"columnKind":"unicodeCodePoints","results":["#
    )?;
    write_each(&findings, out, |index, (result, finding), buffer| {
        buffer.extend_from_slice(if index == 0 { b"\n" } else { b",\n" });
        write_result(result, finding, buffer)
    })?;
    writeln!(out, "\n]}}]}}")
}

fn descriptor(id: &ReportedRule) -> Value {
    let Some(rule) = id.built_in() else { return json!({"id": id, "shortDescription": {"text": id.summary()}}) };
    json!({
        "id": id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.reason},
        "help": {"text": rule.remedy},
        "properties": {"tags": [if rule.is_best_practice() { "reliability" } else { "security" }]},
    })
}

fn write_result(result: &ObjectResult, finding: &ReportedFinding, out: &mut Vec<u8>) -> std::io::Result<()> {
    let (level, suppression) = match finding.action {
        Action::Deny => ("error", ""),
        Action::Warn => ("warning", ""),
        Action::Audit => ("note", ""),
        Action::Exempt => ("note", r#""suppressions":[{"kind":"external","status":"accepted"}],"#),
    };
    let title = result.title();
    out.extend_from_slice(br#"{"ruleId":"#);
    serde_json::to_writer(&mut *out, &finding.rule)?;
    write!(out, r#","level":"{level}",{suppression}"message":{{"text":"#)?;
    serde_json::to_writer(&mut *out, &text(&[&title, ": ", &finding.message].concat()))?;
    out.extend_from_slice(br#"},"locations":[{"logicalLocations":[{"fullyQualifiedName":"#);
    serde_json::to_writer(&mut *out, &[&title, " ", &finding.path].concat())?;
    out.extend_from_slice(b"}]");
    if let Some(location) = result.location {
        let path = location.source.name.replace(std::path::MAIN_SEPARATOR, "/");
        let scheme = if path.starts_with('/') { "file://" } else { "" };
        let uri = utf8_percent_encode(&path, IN_URI);
        // Code scanning needs a line, so a rendered template is marked at its first.
        let line = finding.line.unwrap_or(1);
        let column = finding.column.unwrap_or(1);
        write!(out, r#","physicalLocation":{{"artifactLocation":{{"uri":"{scheme}{uri}"}},"#)?;
        write!(out, r#""region":{{"startLine":{line},"startColumn":{column}}}}}"#)?;
    }
    out.write_all(b"}]}")
}

/// In a SARIF message, `[text](target)` is a link and `{0}` a placeholder.
fn text(message: &str) -> String {
    let message = printable(message);
    if !message.contains("](") && !message.contains(['{', '}']) {
        return message.into_owned();
    }
    message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}
