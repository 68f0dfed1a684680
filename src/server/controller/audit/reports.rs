//! Writes a PolicyReport for each object that has findings, for tools such as Policy Reporter.

use std::collections::HashMap;

use admission::finding::Action;
use cluster::{
    Address, ApiError, Cluster, DIGEST_ANNOTATION, IgnoreStatus, MANAGED_BY_LABEL, MANAGER, PolicyReports, StoredReport,
};
use futures::{StreamExt, stream};
use registry::sha256;
use report::{ObjectResult, Report, ReportedFinding};
use serde_json::{Value, json};

const MAX_RESULTS: usize = 200;
const CONCURRENT_WRITES: usize = 4;

/// A report that is missing or out of date. Its body is built only when it is written, since there can be thousands.
struct Outdated<'r> {
    address: Address,
    result: &'r ObjectResult<'r>,
    digest: String,
}

/// Returns how many reports were written or removed. If one is refused, the others are still tried.
pub async fn synchronise(cluster: &Cluster, report: &Report<'_>) -> Result<usize, ApiError> {
    let policy_reports = PolicyReports::discover(cluster).await?;
    let stored = policy_reports.list_ours().await?;
    let mut unwanted: HashMap<String, StoredReport> =
        stored.into_iter().map(|stored| (stored.address.name.clone(), stored)).collect();
    let mut outdated = Vec::new();
    for result in report.results.iter().filter(|result| !result.findings.is_empty()) {
        // Other tools name their reports by the bare UID.
        let name = format!("safeguards-{}", result.uid);
        let Some(address) = policy_reports.address(&result.namespace, &name) else { continue };
        let digest = sha256(&serde_json::to_vec(&(model::VERSION, &result.findings)).unwrap_or_default());
        if unwanted.remove(&name).is_none_or(|stored| stored.digest != digest) {
            outdated.push(Outdated { address, result, digest });
        }
    }
    // Where the pass could not read everything, an object that it did not see may still have its findings.
    unwanted
        .retain(|_, stored| !report.gaps.iter().any(|gap| gap.covers(&stored.address.namespace, &stored.subject_kind)));

    let writes = stream::iter(&outdated).map(|outdated| write(cluster, outdated));
    let mut outcomes: Vec<Result<(), ApiError>> = writes.buffer_unordered(CONCURRENT_WRITES).collect().await;
    let removals = stream::iter(unwanted.values()).map(|stored| cluster.delete(&stored.address));
    outcomes.extend(removals.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await);
    outcomes.into_iter().collect::<Result<(), ApiError>>()?;
    Ok(outdated.len() + unwanted.len())
}

async fn write(cluster: &Cluster, Outdated { address, result, digest }: &Outdated<'_>) -> Result<(), ApiError> {
    match cluster.apply(address, &policy_report(address, result, digest)).await.ignore_status(&[ApiError::NOT_FOUND]) {
        // A namespace that is being deleted takes no new objects.
        Err(ApiError::Refused { message, .. }) if message.contains("because it is being terminated") => Ok(()),
        Err(error) => Err(error),
        Ok(_) => Ok(()),
    }
}

fn policy_report(address: &Address, result: &ObjectResult, digest: &str) -> Value {
    let owner = json!({"apiVersion": result.api_version, "kind": result.kind, "name": result.name, "uid": result.uid});
    let mut scope = owner.clone();
    if !result.namespace.is_empty() {
        scope["namespace"] = result.namespace.as_str().into();
    }
    let outcome = |finding: &ReportedFinding| match finding.action {
        Action::Deny => "fail",
        Action::Warn | Action::Audit => "warn",
        Action::Exempt => "skip",
    };
    let count = |wanted: &str| result.findings.iter().filter(|finding| outcome(finding) == wanted).count();
    let timestamp = json!({"seconds": jiff::Timestamp::now().as_second(), "nanos": 0});
    let entry = |finding: &ReportedFinding| {
        json!({
            "source": MANAGER, "policy": finding.rule, "category": finding.rule.heading(), "result": outcome(finding),
            "severity": finding.rule.severity(), "scored": true, "message": finding.message, "timestamp": timestamp,
            "properties": {"field": finding.path, "remedy": finding.remedy},
        })
    };
    json!({
        "apiVersion": address.resource.api_version,
        "kind": address.resource.kind,
        "metadata": {
            "name": address.name, "labels": {MANAGED_BY_LABEL: MANAGER}, "annotations": {DIGEST_ANNOTATION: digest},
            "ownerReferences": [owner],
        },
        "scope": scope,
        "summary": {"pass": 0, "fail": count("fail"), "warn": count("warn"), "error": 0, "skip": count("skip")},
        "results": result.findings.iter().take(MAX_RESULTS).map(entry).collect::<Vec<Value>>(),
    })
}
