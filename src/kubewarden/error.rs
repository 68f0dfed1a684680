//! Why a member can end with neither an acceptance nor a rejection. In every message, "it" is the member or its module.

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
