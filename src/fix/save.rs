//! Decides which files are fixed, and tells what became of each.

use std::collections::HashSet;
use std::path::PathBuf;

use rayon::prelude::*;

use super::Rewrite;
use super::splice::replaced;
use super::write::{WriteError, write};
use crate::source::Remark;

#[derive(Default)]
pub struct Saved {
    pub files: Vec<String>,
    /// Files that cannot be fixed faithfully.
    pub left_alone: Vec<Remark>,
    pub errors: Vec<Remark>,
}

enum Outcome {
    Unchanged,
    Fixed(String),
    LeftAlone(Remark),
    Failed(Remark),
}

pub fn save(rewrites: &[Rewrite], patched: &HashSet<PathBuf>) -> Saved {
    let files = rewrites.par_chunk_by(|a, b| std::ptr::eq(a.source, b.source));
    let mut saved = Saved::default();
    for outcome in files.map(|rewrites| save_file(rewrites, patched)).collect::<Vec<Outcome>>() {
        match outcome {
            Outcome::Unchanged => {}
            Outcome::Fixed(name) => saved.files.push(name),
            Outcome::LeftAlone(remark) => saved.left_alone.push(remark),
            Outcome::Failed(remark) => saved.errors.push(remark),
        }
    }
    saved.left_alone.dedup();
    saved
}

/// A file is fixed whole or not at all.
fn save_file(rewrites: &[Rewrite], patched: &HashSet<PathBuf>) -> Outcome {
    let (source, mut replacements) = (rewrites[0].source, Vec::new());
    for Rewrite { range, text, .. } in rewrites {
        match text {
            Ok(text) => replacements.push((range.clone(), text)),
            Err(why) => return Outcome::LeftAlone(Remark::at(source, range.start, format!("not fixed: {why}"))),
        }
    }
    let not_fixed = |why: &str| Remark::about(&source.name, format!("not fixed: {why}"));
    let Some(text) = replaced(&source.text, replacements).filter(|text| *text != source.text) else {
        return Outcome::Unchanged;
    };
    match source.provenance.path().filter(|path| path.is_file()) {
        None => Outcome::LeftAlone(not_fixed("it is not a file; use -o manifests")),
        // A default limit in a base would cap the larger request of an overlay.
        Some(path) if patched.contains(path) => {
            Outcome::LeftAlone(not_fixed("a kustomization may patch it. Name the file to fix it anyway"))
        }
        Some(path) => match write(path, &source.text, &text) {
            Ok(()) => Outcome::Fixed(source.name.clone()),
            Err(error @ WriteError::HardLinked) => Outcome::LeftAlone(not_fixed(&error.to_string())),
            Err(error) => Outcome::Failed(not_fixed(&error.to_string())),
        },
    }
}
