//! Manifests from files, folders, stdin, Helm and Kustomize, read as kubectl reads them.

mod admission_configuration;
mod configuration;
mod document;
pub mod fix;
mod folder;
mod input;
mod kustomization;
mod policies;
mod rendered;
mod split;
mod text;

pub use admission_configuration::{FIELD as ADMISSION_FIELD, read_admission_configuration};
pub use configuration::read_configuration;
pub use document::{Document, Manifest, Parsed, parse_all};
pub use input::Inputs;
pub use kustomization::Kustomization;
pub use policies::{group_error, read_group, read_policies, read_trust_root};
pub use rendered::HelmChart;
pub use text::{Position, Provenance, Source};

/// Something to tell the user about an input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Diagnostic {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(flatten)]
    pub position: Option<Position>,
    pub message: String,
}

impl Diagnostic {
    pub fn general(message: impl Into<String>) -> Self {
        Self { file: None, position: None, message: message.into() }
    }

    pub fn about(file: impl std::fmt::Display, message: impl Into<String>) -> Self {
        Self { file: Some(file.to_string()), ..Self::general(message) }
    }

    pub fn at(source: &Source, offset: usize, message: impl Into<String>) -> Self {
        Self { position: source.file_position(offset), ..Self::about(&source.name, message) }
    }
}

impl std::error::Error for Diagnostic {}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.file, self.position) {
            (Some(file), Some(Position { line, column })) => write!(formatter, "{file}:{line}:{column}: ")?,
            (Some(file), None) => write!(formatter, "{file}: ")?,
            (None, _) => {}
        }
        formatter.write_str(&self.message)
    }
}
