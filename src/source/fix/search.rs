//! Finds the kustomizations that could use some files. A base does not name its overlays, so they have to be searched for.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use rayon::prelude::*;

use crate::Kustomization;

/// Without git, the search starts this far above a base. From `apps/base/shop`, that finds `clusters/prod`.
const LEVELS_UP: usize = 3;
/// In a home or temporary folder, this is deep enough for `overlays/prod/kustomization.yaml`.
const SHALLOW_DEPTH: usize = 3;
/// Without git, nothing says where a project ends, so the search gives up after this many files and folders.
const MAX_ENTRIES: usize = 100_000;
/// A larger file is generated, and is not read for Flux's and Argo CD's patches.
const MAX_GITOPS_FILE: u64 = 4 << 20;

pub struct Search {
    pub kustomizations: Vec<Kustomization>,
    pub gave_up: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Area {
    folder: PathBuf,
    protected_resources: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Repository,
    Bounded,
    Shallow,
}

/// `known` are kustomizations among the inputs, which count wherever they are.
pub fn search(files: &[&Path], known: &[PathBuf]) -> Search {
    let folders = folders_of(files);
    let mut candidates: BTreeSet<PathBuf> = BTreeSet::new();
    for file in known {
        candidates.extend(file.parent().and_then(|it| Kustomization::file_in(&it.canonicalize().ok()?)));
    }
    // These are found even if the search gives up.
    let above: HashSet<&Path> = folders.iter().flat_map(|folder| folder.ancestors()).collect();
    candidates.extend(above.into_iter().filter_map(Kustomization::file_in));

    let areas: BTreeSet<Area> = folders.iter().flat_map(|folder| areas_around(folder)).collect();
    let mut searched: Vec<&Area> = Vec::new();
    let mut gave_up = false;
    for area in &areas {
        if searched.iter().any(|outer| area.folder.starts_with(&outer.folder)) {
            continue;
        }
        if !walk(area, &mut candidates) {
            gave_up = true;
        } else if area.protected_resources != Reach::Shallow {
            searched.push(area);
        }
    }
    Search { kustomizations: candidates.par_iter().flat_map_iter(|file| read(file)).collect(), gave_up }
}

/// Where the files really are, and where the links that lead to them are.
fn folders_of(files: &[&Path]) -> HashSet<PathBuf> {
    let mut folders = HashSet::new();
    let absolute: Vec<PathBuf> = files.iter().filter_map(|file| std::path::absolute(file).ok()).collect();
    let steps: HashSet<&Path> = absolute.iter().flat_map(|file| file.ancestors()).collect();
    let mut parents: HashSet<&Path> = absolute.iter().filter_map(|file| file.parent()).collect();
    for link in steps.into_iter().filter(|step| step.is_symlink()) {
        parents.extend(link.parent());
        if link.is_file() {
            folders.extend(link.canonicalize().ok().and_then(|target| Some(target.parent()?.to_owned())));
        }
    }
    folders.extend(parents.into_iter().filter_map(|parent| parent.canonicalize().ok()));
    folders
}

fn areas_around(folder: &Path) -> Vec<Area> {
    let mut areas = Vec::new();
    for root in folder.ancestors().filter(|root| root.join(".git").exists()) {
        areas.push(Area { folder: root.into(), protected_resources: Reach::Repository });
        // A submodule has a file there, and the repository around it may patch it.
        if root.join(".git").is_dir() {
            break;
        }
    }
    if !areas.is_empty() {
        return areas;
    }
    let outermost_base = folder.ancestors().filter(|it| Kustomization::file_in(it).is_some()).last();
    let start = outermost_base.unwrap_or(folder);
    let mut top = start.ancestors().take(LEVELS_UP + 1).take_while(|it| !holds_many_projects(it)).last();
    let working_folder = env::current_dir().unwrap_or_default();
    if working_folder.is_absolute() && start.starts_with(&working_folder) && !holds_many_projects(&working_folder) {
        // Both are above `start`, so the one that sorts first is the outer one.
        top = top.map(|top| top.min(working_folder.as_path()));
    }
    areas.extend(top.map(|top| Area { folder: top.into(), protected_resources: Reach::Bounded }));
    if let Some(base) = outermost_base {
        let crowded = base.ancestors().take(LEVELS_UP).find(|it| holds_many_projects(it));
        let crowded = crowded.filter(|it| it.parent().is_some());
        areas.extend(crowded.map(|it| Area { folder: it.into(), protected_resources: Reach::Shallow }));
        if top.is_none() && !holds_many_projects(folder) {
            areas.push(Area { folder: folder.into(), protected_resources: Reach::Bounded });
        }
    }
    areas
}

/// The home folder, the temporary folder, and every folder above them.
fn holds_many_projects(folder: &Path) -> bool {
    let known = [env::home_dir(), Some(env::temp_dir())].into_iter().flatten();
    folder.parent().is_none() || known.filter_map(|it| it.canonicalize().ok()).any(|it| it.starts_with(folder))
}

/// Adds the files that may hold a kustomization. False if it gave up.
fn walk(area: &Area, candidates: &mut BTreeSet<PathBuf>) -> bool {
    let is_shallow = area.protected_resources == Reach::Shallow;
    let entries = WalkBuilder::new(&area.folder)
        .standard_filters(false)
        .max_depth(is_shallow.then_some(SHALLOW_DEPTH))
        .filter_entry(|entry| !matches!(entry.file_name().to_str(), Some(".git" | "node_modules")))
        .build();
    for (count, entry) in entries.flatten().enumerate() {
        if count == MAX_ENTRIES && area.protected_resources != Reach::Repository {
            return false;
        }
        let is_yaml = entry.path().extension().is_some_and(|it| it == "yaml" || it == "yml");
        if Kustomization::is_file_name(entry.path()) || (is_yaml && !is_shallow) {
            candidates.insert(entry.into_path());
        }
    }
    true
}

fn read(file: &Path) -> Vec<Kustomization> {
    let Some(metadata) = file.metadata().ok().filter(|it| it.is_file()) else { return Vec::new() };
    let mut found = Vec::new();
    // A Flux Kustomization is often in a file of this name too.
    if metadata.len() <= MAX_GITOPS_FILE {
        found = Kustomization::read_gitops(file);
    }
    if Kustomization::is_file_name(file) {
        found.push(Kustomization::read(file));
    }
    found
}
