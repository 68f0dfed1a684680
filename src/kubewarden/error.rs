//! Why a member can end with neither an acceptance nor a rejection. In every message, "it" is the member or its module.

use crate::signature::InvalidTrustRoot;

/// A member went beyond its [`crate::MemberLimits`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LimitError {
    #[error("it ran out of time")]
    OutOfTime,
    #[error("it may not read {api_version} {kind}, which is not in its contextAwareResources")]
    NotGranted { api_version: String, kind: String },
    #[error("a regular expression is too complex for {text_bytes} bytes of text")]
    SearchTooCostly { text_bytes: usize },
}

/// The [`crate::Host`] has no answer. Causes are kept as text, because one error is shared by all who wait for it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum HostError {
    #[error(transparent)]
    Limit(#[from] LimitError),
    /// The member's deadline passed while it waited for this server.
    #[error("{server} did not answer in time")]
    TimedOut { server: &'static str },
    #[error("it is not an image reference")]
    InvalidImage,
    #[error(
        "a namespaced group cannot contact {registry}, which is in neither the configuration's registries nor its \
         allowedModules"
    )]
    RegistryNotAllowed { registry: String },
    #[error("cannot reach {registry}: {cause}")]
    RegistryUnreachable { registry: String, cause: String },
    #[error("cannot read from {registry}: {cause}")]
    RegistryUnreadable { registry: String, cause: String },
    #[error("the configuration's sigstoreTrustRoot is invalid: {0}")]
    TrustRoot(InvalidTrustRoot),
    #[error("there is no cluster to read objects from")]
    NoCluster,
    #[error("the cluster serves no {api_version} {kind}")]
    KindNotServed { api_version: String, kind: String },
    #[error("its selector {0:?} cannot be read")]
    InvalidSelector(String),
    #[error("{0}")]
    ApiServer(String),
    /// The task that did the look-up panicked.
    #[error("{0}")]
    TaskFailed(String),
}

/// Why a native member failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NativeError {
    #[error(transparent)]
    Limit(#[from] LimitError),
    #[error("{0}")]
    UnreadableObject(String),
    #[error("cannot verify {image}: {cause}")]
    CannotVerify { image: String, cause: HostError },
}

/// Why a member has no WebAssembly module to run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ModuleError {
    #[error("its module is not loaded")]
    NotLoaded,
    #[error("cannot load {location}: {cause}")]
    CannotLoad { location: String, cause: String },
    /// The module answered that its settings are invalid, and would answer the same again.
    #[error("the module refuses its settings: {0}")]
    SettingsRefused(String),
    /// The module crashed or ran out of time while it checked its settings.
    #[error("the module refuses its settings: {0}")]
    SettingsCheckFailed(String),
}
