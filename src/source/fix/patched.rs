//! Tells which files are not the whole truth about their objects, because of Kustomize.
//!
//! A default limit in a base would cap the larger request of an overlay. Nothing is rendered here, so a patch counts
//! against every file that its kustomization uses, whatever its target is.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::search::{Search, search};
use crate::Kustomization;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Patched {
    #[error("it is a patch of {}", .0.display())]
    IsPatch(PathBuf),
    #[error("a kustomization may patch it: {}. Make the change by hand", .0.display())]
    By(PathBuf),
    #[error("a kustomization uses it, and outside a git repository there are too many files to search for overlays")]
    Unknown,
}

/// Every path is canonical.
#[derive(Default)]
pub struct PatchedFiles {
    files: HashMap<PathBuf, Patched>,
    plain_folders: HashMap<PathBuf, Patched>,
}

type ByFolder = HashMap<PathBuf, Kustomization>;

impl PatchedFiles {
    /// `known` are the kustomizations among the inputs.
    pub fn around(files: &[&Path], known: &[PathBuf]) -> Self {
        let Search { kustomizations, gave_up } = search(files, known);
        let used = read_used(&kustomizations);
        let all: Vec<&Kustomization> = kustomizations.iter().chain(used.values()).collect();
        let mut patched = Self::default();
        for kustomization in &all {
            for file in &kustomization.patch_files {
                patched.files.entry(file.clone()).or_insert_with(|| Patched::IsPatch(shown(&kustomization.file)));
            }
        }
        for kustomization in all.iter().filter(|it| may_patch(it, &used)) {
            patched.add_all_of(kustomization, &Patched::By(shown(&kustomization.file)), &all, &used);
        }
        if gave_up {
            for kustomization in &all {
                patched.add_all_of(kustomization, &Patched::Unknown, &all, &used);
            }
        }
        patched
    }

    pub fn get(&self, file: &Path) -> Option<&Patched> {
        if self.files.is_empty() && self.plain_folders.is_empty() {
            return None;
        }
        let file = file.canonicalize().ok()?;
        self.files.get(&file).or_else(|| file.ancestors().find_map(|folder| self.plain_folders.get(folder)))
    }

    /// Adds what `top` uses, through any number of bases.
    fn add_all_of(&mut self, top: &Kustomization, why: &Patched, all: &[&Kustomization], used: &ByFolder) {
        let mut pending = vec![top];
        let mut seen: HashSet<&Path> = HashSet::new();
        while let Some(kustomization) = pending.pop() {
            for path in kustomization.resources.iter().chain(&kustomization.components) {
                if seen.insert(path) {
                    self.files.entry(path.clone()).or_insert_with(|| why.clone());
                    pending.extend(used.get(path));
                }
            }
            for folder in &kustomization.plain_folders {
                if !self.plain_folders.contains_key(folder) {
                    self.plain_folders.insert(folder.clone(), why.clone());
                    // Flux also builds the kustomizations that it meets below the folder.
                    let is_below =
                        |it: &&Kustomization| it.file.starts_with(folder) && Kustomization::is_file_name(&it.file);
                    pending.extend(all.iter().copied().filter(is_below));
                }
            }
        }
    }
}

/// The bases and components of these, and theirs in turn. They may lie outside of what was searched.
fn read_used(kustomizations: &[Kustomization]) -> ByFolder {
    let paths_of = |it: &Kustomization| [it.resources.as_slice(), &it.components].concat();
    let mut pending: Vec<PathBuf> = kustomizations.iter().flat_map(paths_of).collect();
    let mut used = ByFolder::new();
    while let Some(path) = pending.pop() {
        if !used.contains_key(&path)
            && let Some(file) = Kustomization::file_in(&path)
        {
            let kustomization = Kustomization::read(&file);
            pending.extend(paths_of(&kustomization));
            used.insert(path, kustomization);
        }
    }
    used
}

/// A component's patches apply to the resources of the kustomization that uses it.
fn may_patch(top: &Kustomization, used: &ByFolder) -> bool {
    let mut pending = vec![top];
    let mut seen = HashSet::new();
    while let Some(kustomization) = pending.pop() {
        if kustomization.may_patch {
            return true;
        }
        for component in &kustomization.components {
            if seen.insert(component) {
                pending.extend(used.get(component));
            }
        }
    }
    false
}

fn shown(file: &Path) -> PathBuf {
    file.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(file).into()
}
