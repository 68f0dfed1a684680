//! The results of a check, and one small renderer for each format.

mod audit;
mod compliance;
mod csv;
mod dashboard;
mod excerpt;
mod finding;
mod github;
mod grid;
mod html;
mod in_order;
mod json;
mod junit;
mod private_values;
mod result;
mod rule;
mod sarif;
mod table;
mod text;

use std::io::Write;

use admission::Verdict;
pub use audit::Audit;
pub use compliance::Compliance;
pub use finding::{ReportedFinding, SharedTexts};
pub use grid::{plain_table, table_of};
use in_order::write_each;
pub use private_values::hide_private_values;
pub use result::{ObjectResult, SourceLocation};
pub use rule::ReportedRule;
use serde::Serialize;
use source::Diagnostic;
pub use text::TextOptions;

/// What stands for the namespace of cluster-scoped objects.
pub const NO_NAMESPACE: &str = "(cluster)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Each finding with its line and remedy
    Text,
    /// A row for each finding
    Table,
    Json,
    Yaml,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    Junit,
    /// GitHub Actions annotations
    Github,
    /// A row for each finding, for spreadsheets
    Csv,
    /// One page with charts and a searchable list
    Html,
    /// The objects as they would be stored, for `kubectl apply -f -`
    Manifests,
}

#[derive(Default)]
pub struct Report<'s> {
    pub results: Vec<ObjectResult<'s>>,
    /// What could not be read. With any of these, the check is incomplete.
    pub errors: Vec<Diagnostic>,
    /// Where a cluster may hold findings that are not among the results.
    pub gaps: Vec<Gap>,
    pub notes: Vec<Diagnostic>,
    /// Files in folders that are not manifests.
    pub skipped: usize,
    pub audit: Option<Audit>,
}

/// A part of a cluster that could not be checked. "" stands for any namespace, or any kind.
#[derive(Clone, Default)]
pub struct Gap {
    pub namespace: String,
    pub kind: String,
}

impl Gap {
    pub fn covers(&self, namespace: &str, kind: &str) -> bool {
        ["", namespace].contains(&&*self.namespace) && ["", kind].contains(&&*self.kind)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub objects: usize,
    pub allowed: usize,
    pub warned: usize,
    pub denied: usize,
    pub excluded: usize,
    pub mutated: usize,
}

impl Report<'_> {
    pub fn summary(&self) -> Summary {
        let with = |verdict: Verdict| self.results.iter().filter(|result| result.verdict == verdict).count();
        Summary {
            objects: self.results.len(),
            allowed: with(Verdict::Allowed),
            warned: with(Verdict::Warned),
            denied: with(Verdict::Denied),
            excluded: with(Verdict::Excluded),
            mutated: self.results.iter().filter(|result| result.is_mutated()).count(),
        }
    }

    pub fn write(&self, format: Format, options: TextOptions, out: &mut dyn Write) -> std::io::Result<()> {
        match format {
            Format::Text => text::write(self, options, out),
            Format::Table => table::write(self, out),
            Format::Json => json::write(self, out),
            Format::Yaml => json::write_yaml(self, out),
            Format::Sarif => sarif::write(self, out),
            Format::Junit => junit::write(self, out),
            Format::Github => github::write(self, out),
            Format::Csv => csv::write(self, out),
            Format::Html => html::write(self, out),
            Format::Manifests => {
                for manifest in self.results.iter().filter_map(|result| result.manifest.as_ref()) {
                    write!(out, "---\n{manifest}")?;
                }
                Ok(())
            }
        }
    }
}
