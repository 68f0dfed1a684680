//! A member's `module`: either native code in this program, or WebAssembly that has to be loaded.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use admission::config::ConfigError;
use model::image::ImageRef;
use serde_json::Value;

use crate::native::{self, NativeModule};
use crate::{Host, MemberLimits, MemberOutcome, MemberSpec, ModuleError};

pub(crate) enum MemberModule {
    Native(Box<dyn NativeModule>),
    Wasm(WasmMember),
}

pub struct WasmMember {
    pub location: ModuleLocation,
    /// The member's settings, as JSON.
    pub settings: String,
    /// Holds [`ModuleError::NotLoaded`] until a loader replaces it.
    pub loaded: Result<Arc<dyn WasmModule>, ModuleError>,
}

/// A compiled WebAssembly module. Each call starts from a fresh instance.
pub trait WasmModule: Send + Sync {
    /// `request` is an AdmissionRequest. It and `settings` are JSON.
    fn validate(&self, request: &str, settings: &str, host: &Arc<dyn Host>, limits: MemberLimits) -> MemberOutcome;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleLocation {
    Registry(String),
    Https(url::Url),
    File(PathBuf),
}

impl fmt::Display for ModuleLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Registry(reference) => formatter.write_str(reference),
            // This leaves out the user, the password and the query, which may hold a token.
            Self::Https(url) => write!(formatter, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

impl MemberModule {
    pub(crate) fn new(spec: &MemberSpec) -> Result<Self, ConfigError> {
        let invalid = |problem: &str| ConfigError::new("module", problem);
        let (scheme, rest) = spec.module.split_once("://").unwrap_or(("registry", &spec.module));
        let location = match scheme {
            "builtin" => return native::for_rule(rest, &spec.settings).map(Self::Native),
            _ if rest.is_empty() => return Err(invalid("is required")),
            "registry" => {
                let Some(image) = ImageRef::parse(rest) else {
                    return Err(invalid(
                        "is not a reference such as registry.example/policies/name:v1, or file://PATH",
                    ));
                };
                if let Some(native) = native::for_image(image, &spec.settings) {
                    return native.map(Self::Native);
                }
                ModuleLocation::Registry(rest.into())
            }
            "https" => ModuleLocation::Https(spec.module.parse().map_err(|_| invalid("is not a URL"))?),
            "file" => ModuleLocation::File(rest.into()),
            _ => return Err(invalid("must start with registry://, https://, file:// or builtin://")),
        };
        let settings = Value::Object(spec.settings.clone()).to_string();
        Ok(Self::Wasm(WasmMember { location, settings, loaded: Err(ModuleError::NotLoaded) }))
    }
}
