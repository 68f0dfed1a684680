//! The `opa` and `gatekeeper` modes: what Rego is given, and what its result means.

mod abi;
mod builtins;
mod regex;
mod sprintf;

use anyhow::{Context as _, bail};
use kubewarden::{MemberOutcome, Query, Rejection};
use serde_json::{Value, json};
use wasmtime::Module;

use self::abi::Abi;
pub use self::abi::Session;
use super::Protocol;
use super::sandbox::Store;
use crate::json::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Opa,
    Gatekeeper,
}

pub struct Rego {
    abi: Abi,
    dialect: Dialect,
}

impl Rego {
    /// Without a `dialect`, an entry point that is named `violation` is Gatekeeper's.
    pub fn new(module: &Module, dialect: Option<Dialect>, store: &mut Store) -> anyhow::Result<Self> {
        let (abi, entry_point) = Abi::new(module, store)?;
        let guessed = if entry_point.ends_with("/violation") { Dialect::Gatekeeper } else { Dialect::Opa };
        Ok(Self { abi, dialect: dialect.unwrap_or(guessed) })
    }

    /// The `data` document: OPA's settings, and the granted objects where kube-mgmt or Gatekeeper would put them.
    fn data(&self, store: &mut Store, settings: &str) -> anyhow::Result<String> {
        let (base, grants) =
            (if self.dialect == Dialect::Opa { settings } else { "{}" }, store.data().caller.grants.clone());
        if grants.is_empty() {
            return Ok(base.into());
        }
        let mut found = json!({});
        for grant in grants.iter() {
            let query = Query { api_version: grant.api_version.clone(), kind: grant.kind.clone(), ..Query::default() };
            let listing =
                store.data_mut().ask(|host, caller| host.objects(&query, caller)).map_err(anyhow::Error::msg)?;
            if self.dialect == Dialect::Opa {
                found[&listing.plural] = json!({});
            }
            for object in &listing.items {
                let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
                let keys: &[&str] = match (self.dialect, namespace) {
                    (Dialect::Opa, "") => &[&listing.plural, name],
                    (Dialect::Opa, _) => &[&listing.plural, namespace, name],
                    (Dialect::Gatekeeper, "") => &["cluster", &grant.api_version, &grant.kind, name],
                    (Dialect::Gatekeeper, _) => &["namespace", namespace, &grant.api_version, &grant.kind, name],
                };
                *keys.iter().fold(&mut found, |parent, key| &mut parent[key]) = object.clone();
            }
        }
        let mut data: Value = serde_json::from_str(base)?;
        data[if self.dialect == Dialect::Opa { "kubernetes" } else { "inventory" }] = found;
        Ok(data.to_string())
    }
}

impl Protocol for Rego {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> anyhow::Result<MemberOutcome> {
        let input = match self.dialect {
            Dialect::Opa => [r#"{"request":"#, request, "}"].concat(),
            Dialect::Gatekeeper => [r#"{"parameters":"#, settings, r#","review":"#, request, "}"].concat(),
        };
        let data = self.data(store, settings)?;
        let results = self.abi.evaluate(store, &input, &data)?;
        let (result, rejected) = (&results[0]["result"], |message: String, code: &Value| {
            let code = code.as_u64().and_then(|code| code.try_into().ok());
            MemberOutcome::Rejected(Rejection { message, code, ..Rejection::default() })
        });
        Ok(match (self.dialect, result) {
            (Dialect::Opa, _) => {
                let (response, status) = (&result["response"], &result["response"]["status"]);
                let is_allowed = response["allowed"].as_bool().context("its result is not an AdmissionReview")?;
                match (is_allowed, status["message"].as_str().or(status["reason"].as_str())) {
                    (true, _) if text(&response["patch"]).is_empty() => MemberOutcome::Accepted,
                    (true, _) => bail!("it answered with a patch, and Rego modules cannot mutate"),
                    (false, message) => rejected(message.unwrap_or_default().into(), &status["code"]),
                }
            }
            (Dialect::Gatekeeper, Value::Array(violations)) if !violations.is_empty() => {
                let mut messages: Vec<&str> = violations.iter().map(|violation| text(&violation["msg"])).collect();
                messages.sort_unstable();
                rejected(messages.join(", "), &Value::Null)
            }
            (Dialect::Gatekeeper, Value::Array(_) | Value::Null) => MemberOutcome::Accepted,
            (Dialect::Gatekeeper, _) => bail!("its result is not a set of violations"),
        })
    }

    fn validate_settings(&self, _: &mut Store, _: &str) -> anyhow::Result<()> {
        Ok(())
    }
}
