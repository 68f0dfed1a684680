//! Finds the manifests in a folder, leaving out Helm's templates and Kustomize's patches.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;

use super::{Diagnostic, Inputs, Kustomization};

/// The YAML and JSON files below `folder`, sorted. Ignore files are not honoured, because kubectl would apply those too.
pub fn manifests(folder: &Path, inputs: &mut Inputs) -> Vec<PathBuf> {
    let charts: Arc<Mutex<Vec<PathBuf>>> = Arc::default();
    if let Some(chart) = chart_of(folder) {
        inputs.notes.push(chart_note(&chart));
        return Vec::new();
    }
    let met_charts = Arc::clone(&charts);
    let enters = move |entry: &DirEntry| {
        if !entry.file_type().is_some_and(|kind| kind.is_dir()) {
            return true;
        }
        let chart = chart_of(entry.path());
        let enters = chart.is_none() && !matches!(entry.file_name().to_str(), Some(".git" | "node_modules"));
        met_charts.lock().extend(chart);
        enters
    };
    let mut files = Vec::new();
    let mut fragments = HashSet::new();
    for entry in
        WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(enters).build()
    {
        match entry {
            Ok(entry) if Kustomization::is_file_name(entry.path()) => {
                let base = entry.path().parent().unwrap_or(folder);
                fragments.extend(Kustomization::read(entry.path()).patch_files);
                inputs.kustomizations.push(entry.path().to_owned());
                let advice = format!("a kustomization, not rendered here: check it with -k {}", base.display());
                inputs.notes.push(Diagnostic::about(entry.path().display(), advice));
                inputs.skipped += 1;
            }
            Ok(entry) if has_manifest_extension(entry.path()) && is_file(&entry) => {
                inputs.has_links |= entry.path_is_symlink();
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => inputs.errors.push(Diagnostic::general(error.to_string())),
        }
    }
    inputs.notes.extend(charts.lock().iter().map(|chart| chart_note(chart)));
    let found = files.len();
    files.retain(|file| fragments.is_empty() || !file.canonicalize().is_ok_and(|file| fragments.contains(&file)));
    inputs.skipped += found - files.len();
    files
}

/// The chart whose `templates` folder this is.
fn chart_of(folder: &Path) -> Option<PathBuf> {
    let chart = folder.parent().filter(|chart| folder.ends_with("templates") && chart.join("Chart.yaml").is_file())?;
    Some(if chart.as_os_str().is_empty() { PathBuf::from(".") } else { chart.to_owned() })
}

fn chart_note(chart: &Path) -> Diagnostic {
    let advice = format!("Helm templates, not rendered here: check them with --helm {}", chart.display());
    Diagnostic::about(chart.join("templates").display(), advice)
}

/// Reading a pipe or a device could block. A broken link counts, so that it is reported.
fn is_file(entry: &DirEntry) -> bool {
    let links_to_file = || entry.path().is_file() || !entry.path().exists();
    entry.file_type().is_some_and(|kind| kind.is_file() || (kind.is_symlink() && links_to_file()))
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
