//! A PolicyReport for each object that has findings, for Policy Reporter and the like.

use std::collections::HashMap;

use admission::finding::Action;
use cluster::{Address, ApiError, Cluster, DIGEST_ANNOTATION, MANAGED_BY, PolicyReports, StoredReport, Tolerate};
use futures::{StreamExt, stream};
use registry::sha256;
use report::{ObjectResult, Report, ReportedFinding};
use serde_json::{Value, json};

const MAX_RESULTS: usize = 200;
const WRITES_AT_ONCE: usize = 4;

/// Returns how many reports were written or removed. One that is refused does not stop the others.
pub async fn synchronise(cluster: &Cluster, report: &Report<'_>) -> Result<usize, ApiError> {
    let types = PolicyReports::discover(cluster).await?;
    let mut stored: HashMap<String, StoredReport> =
        types.ours(cluster).await?.into_iter().map(|it| (it.address.name.clone(), it)).collect();
    // What a partial pass did not see may still be there.
    let is_in_doubt = |it: &StoredReport| report.gaps.iter().any(|gap| gap.covers(&it.address.namespace, &it.kind));
    let mut stale: Vec<Address> = Vec::new();
    let changed = report.results.iter().filter_map(|result| {
        // Other tools name their reports by the bare UID.
        let address = types.address(&result.namespace, &format!("safeguards-{}", result.uid))?;
        let known = stored.remove(&address.name);
        if result.findings.is_empty() {
            stale.extend(known.filter(|known| !is_in_doubt(known)).map(|known| known.address));
            return None;
        }
        let digest = sha256(&serde_json::to_vec(&(model::VERSION, &result.findings)).ok()?);
        known.is_none_or(|known| known.digest != digest).then(|| (policy_report(&address, result, &digest), address))
    });
    // A namespace that is being deleted takes no new objects.
    let write = async |(object, address): (Value, Address)| match cluster.apply(&address, &object, false).await {
        Err(ApiError::Refused { message, .. }) if message.contains("because it is being terminated") => Ok(()),
        written => written.tolerate(&[ApiError::NOT_FOUND]).map(drop),
    };
    let mut outcomes: Vec<Result<(), ApiError>> =
        stream::iter(changed).map(write).buffer_unordered(WRITES_AT_ONCE).collect().await;
    stale.extend(stored.into_values().filter(|known| !is_in_doubt(known)).map(|known| known.address));
    let removals = stream::iter(&stale).map(|address| cluster.delete(address, &[]));
    outcomes.extend(removals.buffer_unordered(WRITES_AT_ONCE).collect::<Vec<_>>().await);
    let count = outcomes.len();
    outcomes.into_iter().collect::<Result<(), ApiError>>().map(|()| count)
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
            "source": MANAGED_BY.1, "policy": finding.rule, "category": finding.rule.heading(), "result": outcome(finding),
            "severity": finding.rule.severity(), "scored": true, "message": finding.message, "timestamp": timestamp,
            "properties": {"field": finding.path, "remedy": finding.remedy},
        })
    };
    json!({
        "apiVersion": address.resource.api_version,
        "kind": address.resource.kind,
        "metadata": {
            "name": address.name, "labels": {MANAGED_BY.0: MANAGED_BY.1}, "annotations": {DIGEST_ANNOTATION: digest},
            "ownerReferences": [owner],
        },
        "scope": scope,
        "summary": {"pass": 0, "fail": count("fail"), "warn": count("warn"), "error": 0, "skip": count("skip")},
        "results": result.findings.iter().take(MAX_RESULTS).map(entry).collect::<Vec<Value>>(),
    })
}
