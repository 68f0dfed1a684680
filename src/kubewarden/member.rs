//! One member of a group: its module, what it sees, and what it can answer.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use admission::config::ConfigError;
use admission::{Context, Request};
use model::image::ImageRef;
use model::object::Object;
use model::path::FieldPath;
use serde_json::Value;

use super::native::{self, Native};
use super::{Caller, Host, KindRef, MemberSpec, ModuleError, Program};

const DEFAULT_SECONDS: u64 = 2;
/// The API server's own limit for a webhook.
pub const MAX_SECONDS: u64 = 30;

/// Everything that a member may look at.
#[derive(Clone, Copy)]
pub struct MemberInput<'i, 'a> {
    /// On a deletion, its object's tree is null.
    pub request: &'i Request<'i, 'a>,
    pub context: &'i Context<'a>,
    pub host: &'i Arc<dyn Host>,
}

impl<'i, 'a> MemberInput<'i, 'a> {
    /// For a member that reads the typed views, and so fails where the object has none.
    pub(crate) fn object(&self) -> Result<&'i Object<'a>, String> {
        match self.request.read_error {
            Some(error) => Err(error.to_string()),
            None => Ok(self.request.object),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum MemberOutcome {
    Accepted,
    Rejected(Rejection),
    /// Accepted, as this object.
    Mutated(Box<Value>),
    /// It crashed, ran out of time or memory, or got no answer to a question.
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rejection {
    pub message: String,
    pub code: Option<u16>,
    /// A JSON pointer to the first field at fault, where the module says which.
    pub pointer: String,
}

impl MemberOutcome {
    pub fn rejected(message: String, path: &FieldPath) -> Self {
        Self::Rejected(Rejection { message, code: None, pointer: path.pointer() })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::Rejected(_) => "rejected",
            Self::Mutated(_) => "mutated",
            Self::Failed(_) => "error",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Registry(String),
    Https(url::Url),
    File(PathBuf),
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Registry(reference) => formatter.write_str(reference),
            // Without a password, or a token in the query.
            Self::Https(url) => write!(formatter, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

pub enum Module {
    Native(Box<dyn Native>),
    Wasm { location: Location, settings: String, program: Result<Arc<dyn Program>, ModuleError> },
}

pub struct Member {
    pub name: String,
    /// What to call its module.
    pub reference: String,
    pub module: Module,
    pub grants: Arc<[KindRef]>,
    pub timeout: Duration,
}

impl Member {
    /// An error's field is relative to the member.
    pub fn new(name: &str, spec: &MemberSpec) -> Result<Self, ConfigError> {
        let seconds = spec.timeout_eval_seconds.unwrap_or(DEFAULT_SECONDS);
        if !(1..=MAX_SECONDS).contains(&seconds) {
            return Err(ConfigError::new("timeoutEvalSeconds", format!("must be from 1 to {MAX_SECONDS}")));
        }
        let module = module(spec)?;
        Ok(Self {
            name: name.into(),
            reference: if let Module::Wasm { location, .. } = &module {
                location.to_string()
            } else {
                spec.module.clone()
            },
            module,
            grants: spec.context_aware_resources.as_slice().into(),
            timeout: Duration::from_secs(seconds),
        })
    }

    pub fn location(&self) -> Option<&Location> {
        if let Module::Wasm { location, .. } = &self.module { Some(location) } else { None }
    }

    /// Whether it can take longer than a safeguard does.
    pub fn is_slow(&self) -> bool {
        !matches!(&self.module, Module::Native(native) if !native.asks_registries())
    }

    pub fn caller(&self, is_tenant: bool, latest: Option<Instant>) -> Caller {
        let own = Instant::now() + self.timeout;
        Caller { deadline: latest.map_or(own, |latest| latest.min(own)), is_tenant, grants: self.grants.clone() }
    }

    pub fn run(&self, input: &MemberInput, is_tenant: bool) -> MemberOutcome {
        let caller = self.caller(is_tenant, input.context.deadline);
        match &self.module {
            Module::Native(native) => {
                caller.check_time().and_then(|()| native.judge(input, &caller)).unwrap_or_else(MemberOutcome::Failed)
            }
            Module::Wasm { program: Err(reason), .. } => MemberOutcome::Failed(reason.to_string()),
            Module::Wasm { program: Ok(program), settings, .. } => {
                let request = input.request.to_json(input.context.environment);
                let is_as_sent =
                    |object: &Value| serde_json::from_str(request).is_ok_and(|sent: Value| sent["object"] == *object);
                match program.validate(request, settings, input.host, caller) {
                    MemberOutcome::Mutated(object) if is_as_sent(&object) => MemberOutcome::Accepted,
                    outcome => outcome,
                }
            }
        }
    }
}

fn module(spec: &MemberSpec) -> Result<Module, ConfigError> {
    let invalid = |problem: &str| Err(ConfigError::new("module", problem));
    let location = match spec.module.split_once("://").unwrap_or(("registry", &spec.module)) {
        ("builtin", rule) => return native::for_rule(rule, &spec.settings).map(Module::Native),
        (_, "") => return invalid("is required"),
        ("registry", reference) => {
            let Some(image) = ImageRef::parse(reference) else {
                return invalid("is not a reference such as registry.example/policies/name:v1, or file://PATH");
            };
            if let Some(native) = native::for_image(image, &spec.settings) {
                return native.map(Module::Native);
            }
            Location::Registry(reference.into())
        }
        ("https", _) => Location::Https(spec.module.parse().map_err(|_| ConfigError::new("module", "is not a URL"))?),
        ("file", path) => Location::File(path.into()),
        _ => return invalid("must start with registry://, https://, file:// or builtin://"),
    };
    let settings = Value::Object(spec.settings.clone()).to_string();
    Ok(Module::Wasm { location, settings, program: Err(ModuleError::NotLoaded) })
}
