//! The `opa` and `gatekeeper` modes: what Rego is given, and what its result means.

mod abi;
mod builtins;
mod regex;
mod sprintf;

use kubewarden::{MemberOutcome, ObjectQuery, Rejection};
use serde_json::{Value, json};
use wasmtime::Module;

pub(crate) use self::abi::RegoInstance;
use self::abi::RegoModule;
use crate::WasmError;
use crate::json::text;
use crate::module::ExecutionMode;
use crate::sandbox::Store;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// The policy reads `input.request`, and returns an AdmissionReview.
    Opa,
    /// The policy reads `input.review` and `input.parameters`, and returns a set of violations.
    Gatekeeper,
}

pub(crate) struct Rego {
    module: RegoModule,
    dialect: Dialect,
}

impl Rego {
    /// Without a `dialect`, an entry point that is named `violation` is taken to be Gatekeeper's.
    pub(crate) fn new(module: &Module, dialect: Option<Dialect>, store: &mut Store) -> Result<Self, WasmError> {
        let module = RegoModule::new(module, store)?;
        let guessed = if module.entry_point.ends_with("/violation") { Dialect::Gatekeeper } else { Dialect::Opa };
        Ok(Self { module, dialect: dialect.unwrap_or(guessed) })
    }

    /// Builds the `data` document. It holds an OPA policy's settings, and the objects that the member may read.
    fn data(&self, store: &mut Store, settings: &str) -> Result<String, WasmError> {
        let (base, inventory_key) = match self.dialect {
            Dialect::Opa => (settings, "kubernetes"),
            Dialect::Gatekeeper => ("{}", "inventory"),
        };
        if store.data().limits.grants.is_empty() {
            return Ok(base.into());
        }
        let inventory = self.inventory(store)?;
        let mut data: Value = serde_json::from_str(base)?;
        data[inventory_key] = inventory;
        Ok(data.to_string())
    }

    /// Lists every granted kind, and nests the objects as kube-mgmt or Gatekeeper would.
    fn inventory(&self, store: &mut Store) -> Result<Value, WasmError> {
        let grants = store.data().limits.grants.clone();
        let mut inventory = json!({});
        for grant in grants.iter() {
            let query = ObjectQuery {
                api_version: grant.api_version.clone(),
                kind: grant.kind.clone(),
                ..ObjectQuery::default()
            };
            let list = store.data_mut().list_objects(&query)?;
            if self.dialect == Dialect::Opa {
                inventory[&list.plural] = json!({});
            }
            for object in &list.items {
                let namespace = text(&object["metadata"]["namespace"]);
                let name = text(&object["metadata"]["name"]);
                let parent = match (self.dialect, namespace) {
                    (Dialect::Opa, "") => &mut inventory[&list.plural],
                    (Dialect::Opa, _) => &mut inventory[&list.plural][namespace],
                    (Dialect::Gatekeeper, "") => &mut inventory["cluster"][&grant.api_version][&grant.kind],
                    (Dialect::Gatekeeper, _) => &mut inventory["namespace"][namespace][&grant.api_version][&grant.kind],
                };
                parent[name] = object.clone();
            }
        }
        Ok(inventory)
    }
}

impl ExecutionMode for Rego {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> Result<MemberOutcome, WasmError> {
        let input = match self.dialect {
            Dialect::Opa => [r#"{"request":"#, request, "}"].concat(),
            Dialect::Gatekeeper => [r#"{"parameters":"#, settings, r#","review":"#, request, "}"].concat(),
        };
        let data = self.data(store, settings)?;
        let results = self.module.evaluate(store, &input, &data)?;
        let result = &results[0]["result"];
        match self.dialect {
            Dialect::Opa => read_admission_review(result),
            Dialect::Gatekeeper => read_violations(result),
        }
    }

    /// Rego modules have no way to check their settings.
    fn validate_settings(&self, _: &mut Store, _: &str) -> Result<(), WasmError> {
        Ok(())
    }
}

fn read_admission_review(review: &Value) -> Result<MemberOutcome, WasmError> {
    let response = &review["response"];
    let is_allowed = response["allowed"].as_bool().ok_or(WasmError::NotAnAdmissionReview)?;
    if !is_allowed {
        let status = &response["status"];
        let message = status["message"].as_str().or(status["reason"].as_str()).unwrap_or_default();
        let code = status["code"].as_u64().and_then(|code| code.try_into().ok());
        return Ok(MemberOutcome::Rejected(Rejection { message: message.into(), code, ..Rejection::default() }));
    }
    if !text(&response["patch"]).is_empty() {
        return Err(WasmError::RegoPatch);
    }
    Ok(MemberOutcome::Accepted)
}

fn read_violations(result: &Value) -> Result<MemberOutcome, WasmError> {
    match result {
        Value::Null => Ok(MemberOutcome::Accepted),
        Value::Array(violations) if violations.is_empty() => Ok(MemberOutcome::Accepted),
        Value::Array(violations) => {
            let mut messages: Vec<&str> = violations.iter().map(|violation| text(&violation["msg"])).collect();
            messages.sort_unstable();
            Ok(MemberOutcome::Rejected(Rejection { message: messages.join(", "), ..Rejection::default() }))
        }
        _ => Err(WasmError::NotViolations),
    }
}
