//! Answers the host calls of waPC and WASI modules, in the format of Kubewarden's SDKs.

use std::borrow::Cow;

use admission::config::drop_nulls;
use kubewarden::signature::{ImageToVerify, SignatureRequirement, VerifyError, verify_images};
use kubewarden::{Host, HostError, MemberLimits, ObjectQuery};
use serde_json::{Value, json};
use wasmtime::Linker;

use crate::guest_memory::GuestMemory;
use crate::json::{items, text};
use crate::sandbox::{Guest, Sandbox, log};

pub(crate) struct HostCall<'m> {
    binding: Cow<'m, str>,
    namespace: Cow<'m, str>,
    operation: Cow<'m, str>,
    payload: &'m [u8],
}

/// What the module is told.
pub(crate) enum HostReply {
    Success(Vec<u8>),
    /// A negative answer, such as "not found" or "not signed", or the message of a [`HostCallError`].
    Error(String),
}

/// A host call got no answer, not even a negative one.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HostCallError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("its host call is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("it made the host call {binding:.40}/{namespace:.40}/{operation:.40}, which is not supported")]
    Unsupported { binding: String, namespace: String, operation: String },
    #[error("its request to verify an image is invalid: {0}")]
    InvalidVerifyRequest(String),
}

/// Defines the function that a module imports to make host calls. The execution modes differ only in `deliver`, which
/// leaves the reply where the module will read it, and gives the function's return value.
pub(crate) fn define(
    linker: &mut Linker<Sandbox>,
    module: &str,
    name: &str,
    deliver: fn(&mut Sandbox, HostReply) -> u32,
) -> wasmtime::Result<()> {
    let function = move |mut guest: Guest,
                         binding: u32,
                         binding_length: u32,
                         namespace: u32,
                         namespace_length: u32,
                         operation: u32,
                         operation_length: u32,
                         payload: u32,
                         payload_length: u32| {
        let (memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
        let reply = sandbox.host_call(&HostCall {
            binding: String::from_utf8_lossy(memory.slice(binding, binding_length)?),
            namespace: String::from_utf8_lossy(memory.slice(namespace, namespace_length)?),
            operation: String::from_utf8_lossy(memory.slice(operation, operation_length)?),
            payload: memory.slice(payload, payload_length)?,
        })?;
        Ok(deliver(sandbox, reply))
    };
    linker.func_wrap(module, name, function)?;
    Ok(())
}

impl HostCall<'_> {
    pub(crate) fn answer(&self, host: &dyn Host, limits: &MemberLimits) -> Result<HostReply, HostCallError> {
        let request = || serde_json::from_slice::<Value>(self.payload).map_err(HostCallError::NotJson);
        match (&*self.binding, &*self.namespace, &*self.operation) {
            ("kubewarden", "tracing", "log") => {
                log(self.payload);
                Ok(HostReply::Success(Vec::new()))
            }
            ("kubewarden", "kubernetes", "list_resources_by_namespace" | "list_resources_all") => {
                list_resources(&object_query(&request()?), host, limits)
            }
            ("kubewarden", "kubernetes", "get_resource") => get_resource(&object_query(&request()?), host, limits),
            ("kubewarden", "oci", "v1/manifest_digest") => manifest_digest(text(&request()?), host, limits),
            ("kubewarden", "oci", "v2/verify") => verify(request()?, host, limits),
            (binding, namespace, operation) => Err(HostCallError::Unsupported {
                binding: binding.into(),
                namespace: namespace.into(),
                operation: operation.into(),
            }),
        }
    }
}

fn success(answer: &Value) -> HostReply {
    HostReply::Success(answer.to_string().into_bytes())
}

fn object_query(request: &Value) -> ObjectQuery {
    let field = |name: &str| text(&request[name]).to_owned();
    ObjectQuery {
        api_version: field("api_version"),
        kind: field("kind"),
        namespace: field("namespace"),
        name: field("name"),
        label_selector: field("label_selector"),
        field_selector: field("field_selector"),
    }
}

fn list_resources(query: &ObjectQuery, host: &dyn Host, limits: &MemberLimits) -> Result<HostReply, HostCallError> {
    let list = host.objects(query, limits)?;
    let kind = format!("{}List", query.kind);
    Ok(success(&json!({"apiVersion": query.api_version, "kind": kind, "metadata": {}, "items": list.items})))
}

fn get_resource(query: &ObjectQuery, host: &dyn Host, limits: &MemberLimits) -> Result<HostReply, HostCallError> {
    let list = host.objects(query, limits)?;
    Ok(match list.items.first() {
        // A query without a name matches every object.
        Some(object) if !query.name.is_empty() => success(object),
        _ => HostReply::Error(format!("{} {:?} not found", list.plural, query.name)),
    })
}

fn manifest_digest(image: &str, host: &dyn Host, limits: &MemberLimits) -> Result<HostReply, HostCallError> {
    Ok(match host.digest(image, limits)? {
        Some(digest) => success(&json!({"digest": digest})),
        None => HostReply::Error(VerifyError::NoSuchImage.to_string()),
    })
}

fn verify(mut request: Value, host: &dyn Host, limits: &MemberLimits) -> Result<HostReply, HostCallError> {
    let requirement = signature_requirement(&mut request)?;
    let image = ImageToVerify { image: text(&request["image"]), requirements: vec![&requirement] };
    match verify_images(&[image], host, limits).remove(0) {
        Ok(digest) => Ok(success(&json!({"is_trusted": true, "digest": digest}))),
        Err(VerifyError::Host(error)) => Err(error.into()),
        // Modules do not read `is_trusted`, so an image that does not verify must be an error to them.
        Err(reason) => Ok(HostReply::Error(reason.to_string())),
    }
}

/// Rewrites the request into the shape of `verify-image-signatures`' settings, and reads that.
fn signature_requirement(request: &mut Value) -> Result<SignatureRequirement, HostCallError> {
    drop_nulls(request);
    match text(&request["type"]) {
        "SigstoreGithubActionsVerify" => {
            request["githubActions"] = json!({"owner": request["owner"], "repo": request["repo"]});
        }
        "SigstoreCertificateVerify" => {
            request["certificates"] = json!([text_from_bytes(&request["certificate"])]);
            request["certificate_chain"] = items(&request["certificate_chain"]).iter().map(text_from_bytes).collect();
        }
        _ => {}
    }
    let spec = serde_json::from_value(request.clone())
        .map_err(|error| HostCallError::InvalidVerifyRequest(error.to_string()))?;
    SignatureRequirement::new(spec).map_err(|error| HostCallError::InvalidVerifyRequest(error.problem))
}

/// The SDKs send a certificate's PEM as an array of numbers.
fn text_from_bytes(bytes: &Value) -> String {
    let bytes: Vec<u8> = serde_json::from_value(bytes.clone()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
