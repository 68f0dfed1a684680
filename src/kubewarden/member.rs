//! One member of a group: what it is given, how it runs, and what it can answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use admission::config::ConfigError;
use admission::{Context, Request};
use model::object::Object;
use model::path::FieldPath;
use serde_json::Value;

use crate::error::NativeError;
use crate::module::MemberModule;
use crate::{Host, KindRef, MemberLimits, MemberSpec, ModuleError, ModuleLocation, WasmMember};

const DEFAULT_TIMEOUT_SECONDS: u64 = 2;
/// The API server's own limit for a webhook.
pub(crate) const MAX_TIMEOUT_SECONDS: u64 = 30;

/// Everything that a member may look at.
#[derive(Clone, Copy)]
pub(crate) struct MemberInput<'i, 'a> {
    /// On a deletion, the request's object is null.
    pub request: &'i Request<'i, 'a>,
    pub context: &'i Context<'a>,
    pub host: &'i Arc<dyn Host>,
}

impl<'i, 'a> MemberInput<'i, 'a> {
    /// The object with its typed views. This fails where a field has the wrong type, and the views could not be built.
    pub(crate) fn object(&self) -> Result<&'i Object<'a>, NativeError> {
        match self.request.read_error {
            Some(error) => Err(NativeError::UnreadableObject(error.to_string())),
            None => Ok(self.request.object),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum MemberOutcome {
    Accepted,
    Rejected(Rejection),
    /// The member accepts the request if its object is replaced by this one.
    Mutated(Box<Value>),
    /// The member crashed, ran out of time or memory, or got no answer from the host. This holds the message for users.
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rejection {
    pub message: String,
    /// The HTTP status code, where the module gives one.
    pub code: Option<u16>,
    /// A JSON pointer to the first field at fault, where the module says which.
    pub pointer: String,
}

impl MemberOutcome {
    pub(crate) fn rejected(message: String, path: &FieldPath) -> Self {
        Self::Rejected(Rejection { message, code: None, pointer: path.pointer() })
    }

    /// The word for it in logs and traces.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Rejected(_) => "rejected",
            Self::Mutated(_) => "mutated",
            Self::Failed(_) => "error",
        }
    }
}

pub struct Member {
    pub name: String,
    /// Its module's address with no credentials in it, for traces.
    pub reference: String,
    /// Its `contextAwareResources`.
    pub grants: Arc<[KindRef]>,
    module: MemberModule,
    timeout: Duration,
}

impl Member {
    /// An error's field is relative to the member.
    pub(crate) fn new(name: &str, spec: &MemberSpec) -> Result<Self, ConfigError> {
        let seconds = spec.timeout_eval_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
            return Err(ConfigError::new("timeoutEvalSeconds", format!("must be from 1 to {MAX_TIMEOUT_SECONDS}")));
        }
        let module = MemberModule::new(spec)?;
        let reference = match &module {
            MemberModule::Native(_) => spec.module.clone(),
            MemberModule::Wasm(wasm) => wasm.location.to_string(),
        };
        Ok(Self {
            name: name.into(),
            reference,
            grants: spec.context_aware_resources.as_slice().into(),
            module,
            timeout: Duration::from_secs(seconds),
        })
    }

    /// Returns `None` for a native member.
    pub fn wasm(&self) -> Option<&WasmMember> {
        if let MemberModule::Wasm(wasm) = &self.module { Some(wasm) } else { None }
    }

    pub fn wasm_mut(&mut self) -> Option<&mut WasmMember> {
        if let MemberModule::Wasm(wasm) = &mut self.module { Some(wasm) } else { None }
    }

    /// Where its WebAssembly comes from. Returns `None` for a native member.
    pub fn location(&self) -> Option<&ModuleLocation> {
        self.wasm().map(|wasm| &wasm.location)
    }

    pub(crate) fn load_error(&self) -> Option<&ModuleError> {
        self.wasm()?.loaded.as_ref().err()
    }

    /// Whether it can hold up its thread, by running WebAssembly or by waiting for a registry.
    pub(crate) fn may_block(&self, input: &MemberInput) -> bool {
        match &self.module {
            MemberModule::Native(native) => native.may_block(input),
            MemberModule::Wasm(_) => true,
        }
    }

    /// The limits for a run that starts now.
    pub fn limits(&self, is_tenant: bool) -> MemberLimits {
        MemberLimits { deadline: Instant::now() + self.timeout, is_tenant, grants: self.grants.clone() }
    }

    pub(crate) fn run(&self, input: &MemberInput, is_tenant: bool) -> MemberOutcome {
        let mut limits = self.limits(is_tenant);
        if let Some(request_deadline) = input.context.deadline {
            limits.deadline = limits.deadline.min(request_deadline);
        }
        match &self.module {
            MemberModule::Native(native) => {
                if let Err(error) = limits.check_time() {
                    return MemberOutcome::Failed(error.to_string());
                }
                native.validate(input, &limits).unwrap_or_else(|error| MemberOutcome::Failed(error.to_string()))
            }
            MemberModule::Wasm(wasm) => run_wasm(wasm, input, limits),
        }
    }
}

fn run_wasm(wasm: &WasmMember, input: &MemberInput, limits: MemberLimits) -> MemberOutcome {
    let module = match &wasm.loaded {
        Ok(module) => module,
        Err(error) => return MemberOutcome::Failed(error.to_string()),
    };
    let request = input.request.to_json(input.context.environment);
    let is_unchanged =
        |object: &Value| serde_json::from_str(request).is_ok_and(|sent: Value| sent["object"] == *object);
    match module.validate(request, &wasm.settings, input.host, limits) {
        MemberOutcome::Mutated(object) if is_unchanged(&object) => MemberOutcome::Accepted,
        outcome => outcome,
    }
}
