//! Answers the questions that waPC and WASI modules ask, in the words of Kubewarden's SDKs.

use admission::config::drop_nulls;
use kubewarden::signature::{Requirement, Unverified, verify_images};
use kubewarden::{Caller, Host, Query};
use serde_json::{Value, json};

use super::sandbox::log;
use crate::json::{items, text};

/// The inner error is an answer, such as "not signed". The outer one is the lack of an answer.
type Answer<T> = Result<Result<T, String>, String>;

pub fn answer(names: [&str; 3], payload: &[u8], host: &dyn Host, caller: &Caller) -> Answer<Vec<u8>> {
    let request =
        || serde_json::from_slice::<Value>(payload).map_err(|error| format!("its host call is not JSON: {error}"));
    let answer = match names {
        ["kubewarden", "tracing", "log"] => {
            log(payload);
            return Ok(Ok(Vec::new()));
        }
        [
            "kubewarden",
            "kubernetes",
            call @ ("list_resources_by_namespace" | "list_resources_all" | "get_resource"),
        ] => read_objects(call, &request()?, host, caller)?,
        ["kubewarden", "oci", "v1/manifest_digest"] => {
            let digest = host.digest(text(&request()?), caller)?;
            digest.map(|digest| json!({"digest": digest})).ok_or_else(|| "the registry has no such image".into())
        }
        ["kubewarden", "oci", "v2/verify"] => verify(request()?, host, caller)?,
        [binding, namespace, call] => {
            return Err(format!(
                "it made the host call {binding:.40}/{namespace:.40}/{call:.40}, which is not supported"
            ));
        }
    };
    Ok(answer.map(|answer| answer.to_string().into_bytes()))
}

fn read_objects(call: &str, request: &Value, host: &dyn Host, caller: &Caller) -> Answer<Value> {
    let field = |name: &str| text(&request[name]).to_owned();
    let query = Query {
        api_version: field("api_version"),
        kind: field("kind"),
        namespace: field("namespace"),
        name: field("name"),
        labels: field("label_selector"),
        fields: field("field_selector"),
    };
    let listing = host.objects(&query, caller)?;
    Ok(if call == "get_resource" {
        let found = listing.items.first().filter(|_| !query.name.is_empty()).cloned();
        found.ok_or_else(|| format!("{} {:?} not found", listing.plural, query.name))
    } else {
        let kind = format!("{}List", query.kind);
        Ok(json!({"apiVersion": query.api_version, "kind": kind, "metadata": {}, "items": listing.items}))
    })
}

/// Modules do not read `is_trusted`, so an image that fails must be an error to them.
fn verify(mut request: Value, host: &dyn Host, caller: &Caller) -> Answer<Value> {
    drop_nulls(&mut request);
    let from_bytes = |bytes: &Value| {
        String::from_utf8_lossy(&serde_json::from_value::<Vec<u8>>(bytes.clone()).unwrap_or_default()).into_owned()
    };
    match text(&request["type"]) {
        "SigstoreGithubActionsVerify" => {
            request["githubActions"] = json!({"owner": request["owner"], "repo": request["repo"]});
        }
        "SigstoreCertificateVerify" => {
            request["certificates"] = json!([from_bytes(&request["certificate"])]);
            request["certificate_chain"] = items(&request["certificate_chain"]).iter().map(from_bytes).collect();
        }
        _ => {}
    }
    let invalid = |problem: &str| format!("its request to verify an image is invalid: {problem}");
    let signers = serde_json::from_value(request.clone()).map_err(|error| invalid(&error.to_string()))?;
    let requirement = Requirement::new(signers).map_err(|error| invalid(&error.problem))?;
    match verify_images(&[(text(&request["image"]), vec![&requirement])], host, caller).remove(0) {
        Ok(digest) => Ok(Ok(json!({"is_trusted": true, "digest": digest}))),
        Err(Unverified::Refused(reason)) => Ok(Err(reason)),
        Err(Unverified::Unknown(reason)) => Err(reason),
    }
}
