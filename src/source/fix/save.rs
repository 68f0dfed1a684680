//! Decides which files are fixed, and tells what became of each.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::Rewrite;
use super::patched::PatchedFiles;
use super::splice::replaced;
use super::write::{WriteError, write};
use crate::Diagnostic;

#[derive(Default)]
pub struct Saved {
    pub files: Vec<String>,
    /// Files that cannot be fixed faithfully.
    pub left_alone: Vec<Diagnostic>,
    pub errors: Vec<Diagnostic>,
}

enum Outcome {
    Unchanged,
    Fixed(String),
    LeftAlone(Diagnostic),
    Failed(Diagnostic),
}

/// `kustomizations` are those among the inputs. Others are searched for. Once `is_interrupted` is set, no
/// further file is begun.
pub fn save(rewrites: &[Rewrite], kustomizations: &[PathBuf], is_interrupted: &AtomicBool) -> Saved {
    let mut paths: Vec<&Path> = rewrites.iter().filter_map(|rewrite| rewrite.source.provenance.path()).collect();
    paths.dedup();
    paths.retain(|path| path.is_file());
    let patched = &PatchedFiles::around(&paths, kustomizations);
    let files = rewrites.par_chunk_by(|a, b| std::ptr::eq(a.source, b.source));
    let files = files.filter(|_| !is_interrupted.load(Ordering::Relaxed));
    let mut saved = Saved::default();
    for outcome in files.map(|rewrites| save_file(rewrites, patched)).collect::<Vec<Outcome>>() {
        match outcome {
            Outcome::Unchanged => {}
            Outcome::Fixed(name) => saved.files.push(name),
            Outcome::LeftAlone(diagnostic) => saved.left_alone.push(diagnostic),
            Outcome::Failed(diagnostic) => saved.errors.push(diagnostic),
        }
    }
    saved.left_alone.dedup();
    saved
}

/// A file is fixed whole or not at all.
fn save_file(rewrites: &[Rewrite], patched: &PatchedFiles) -> Outcome {
    let source = rewrites[0].source;
    let mut replacements = Vec::new();
    for Rewrite { range, text, .. } in rewrites {
        match text {
            Ok(text) => replacements.push((range.clone(), text)),
            Err(why) => return Outcome::LeftAlone(Diagnostic::at(source, range.start, not_fixed(why))),
        }
    }
    let about_file = |why: &dyn Display| Diagnostic::about(&source.name, not_fixed(why));
    let Some(text) = replaced(&source.text, replacements).filter(|text| *text != source.text) else {
        return Outcome::Unchanged;
    };
    let Some(path) = source.provenance.path().filter(|path| path.is_file()) else {
        return Outcome::LeftAlone(about_file(&"it is not a file; use -o manifests"));
    };
    if let Some(why) = patched.get(path) {
        return Outcome::LeftAlone(about_file(&why));
    }
    match write(path, &source.text, &text) {
        Ok(()) => Outcome::Fixed(source.name.clone()),
        Err(error @ WriteError::HardLinked) => Outcome::LeftAlone(about_file(&error)),
        Err(error) => Outcome::Failed(about_file(&error)),
    }
}

fn not_fixed(why: &dyn Display) -> String {
    format!("not fixed: {why}")
}
