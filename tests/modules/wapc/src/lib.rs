//! A waPC policy on Kubewarden's SDK. Its settings choose a host call, and it rejects with what came back.

use std::sync::atomic::{AtomicU32, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Service};
use kubewarden_policy_sdk::host_capabilities::{kubernetes, net, oci, verification};
use kubewarden_policy_sdk::request::ValidationRequest;
use kubewarden_policy_sdk::wapc_guest::{CallResult, register_function};
use kubewarden_policy_sdk::{self as sdk, logging::KubewardenDrain, settings::Validatable};
use serde::Deserialize;
use serde_json::{from_value, json};

static CALLS: AtomicU32 = AtomicU32::new(0);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    action: String,
    argument: String,
}

impl Validatable for Settings {
    fn validate(&self) -> Result<(), String> {
        if self.action.is_empty() { Err("action is required".into()) } else { Ok(()) }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn wapc_init() {
    register_function("validate", validate);
    register_function("validate_settings", sdk::validate_settings::<Settings>);
    register_function("protocol_version", sdk::protocol_version_guest);
}

fn validate(payload: &[u8]) -> CallResult {
    let ValidationRequest { request, settings } = ValidationRequest::<Settings>::new(payload)?;
    slog::info!(slog::Logger::root(KubewardenDrain::new(), slog::o!()), "hello from the SDK");
    let image = request.object["spec"]["containers"][0]["image"].as_str().unwrap_or_default();
    let query = |kind: &str| {
        let (namespace, name) = (&request.namespace, &settings.argument);
        json!({"api_version": "v1", "kind": kind, "namespace": namespace, "name": name, "disable_cache": false})
    };
    let said = match settings.action.as_str() {
        "forbid-name" if request.name != settings.argument => return sdk::accept_request(),
        "forbid-name" => Ok(format!("the name {} is taken", request.name)),
        "echo" => Ok(request.object["spec"]["containers"][0]["env"].to_string()),
        "count" => Ok(format!("call {}", CALLS.fetch_add(1, Ordering::Relaxed) + 1)),
        "mutate" => {
            let mut object = request.object;
            object["metadata"]["labels"]["app"] = settings.argument.into();
            return sdk::mutate_request(object);
        }
        "services" => kubernetes::list_resources_by_namespace::<Service>(&from_value(query("Service"))?)
            .map(|list| format!("{:?}", list.items.into_iter().filter_map(|it| it.metadata.name).collect::<Vec<_>>())),
        "namespaces" => kubernetes::list_all_resources::<Namespace>(&from_value(json!({
            "api_version": "v1", "kind": "Namespace", "label_selector": settings.argument,
        }))?)
        .map(|list| format!("{} namespaces", list.items.len())),
        "config-map" => kubernetes::get_resource::<ConfigMap>(&from_value(query("ConfigMap"))?)
            .map(|found| format!("{:?}", found.data.unwrap_or_default())),
        "digest" => oci::get_manifest_digest(image).map(|answer| answer.digest),
        "verify" => match verification::verify_pub_keys_image(image, vec![settings.argument], None) {
            Ok(_) => return sdk::accept_request(),
            Err(error) => Err(error),
        },
        _ => net::lookup_host("localhost").map(|answer| answer.ips.join(",")),
    };
    let message = match said {
        Ok(answer) => answer,
        Err(error) => std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string),
    };
    sdk::reject_request(Some(message), None, None, None)
}
