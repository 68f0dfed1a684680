//! Reads which files a kustomization uses and whether it patches them, without rendering it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bumpalo::Bump;
use model::node::Node;
use model::yaml;

use super::{Provenance, Source, split};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that can set any field of an object.
const PATCH_FIELDS: [&str; 5] = ["patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "transformers"];

/// The paths that it lists are canonical. Remote and missing ones are left out.
#[derive(Default)]
pub struct Kustomization {
    pub file: PathBuf,
    /// Files, and the folders of other kustomizations.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Folders with no kustomization, from which every manifest is taken.
    pub plain_folders: Vec<PathBuf>,
    pub patch_files: Vec<PathBuf>,
    /// Also true where that cannot be known.
    pub may_patch: bool,
}

impl Kustomization {
    pub fn is_file_name(path: &Path) -> bool {
        FILE_NAMES.iter().any(|name| path.ends_with(name))
    }

    pub fn file_in(folder: &Path) -> Option<PathBuf> {
        FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
    }

    pub fn read(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(file);
        let mut kustomization = Self { file: file.into(), may_patch: true, ..Self::default() };
        let Some(text) = text_of(file) else {
            kustomization.plain_folders.extend(resolve(folder, "."));
            return kustomization;
        };
        let arena = Bump::new();
        let Ok(yaml::Tree { root, .. }) = yaml::parse(&arena, &text, 0) else {
            // It may be in the middle of an edit, so any of its words may be a path that it patches.
            let words = text.split(|c: char| c.is_whitespace() || "[]{},\"'".contains(c));
            kustomization.resources.extend(words.filter_map(|word| resolve(folder, word)));
            return kustomization;
        };
        kustomization.resources = [paths(root, "resources", folder), paths(root, "bases", folder)].concat();
        kustomization.components = paths(root, "components", folder);
        let has_remote_component = kustomization.components.len() < list(root, "components").len();
        kustomization.may_patch = has_remote_component || has_patches(root);
        for field in PATCH_FIELDS.into_iter().chain(["configurations"]) {
            kustomization.patch_files.extend(paths(root, field, folder));
        }
        kustomization.patch_files.extend(patch_files_of_transformers(root, folder));
        kustomization
    }

    /// The Flux Kustomizations and Argo CD Applications in a manifest that patch what they deploy.
    pub fn read_gitops(file: &Path) -> Vec<Self> {
        let text = text_of(file).unwrap_or_default();
        if !text.contains("kustomize") || !(text.contains("fluxcd.io/") || text.contains("argoproj.io/")) {
            return Vec::new();
        }
        let arena = Bump::new();
        let mut found = Vec::new();
        let mut add = |path: &str, settings: Node| {
            if !has_patches(settings) && list(settings, "components").is_empty() {
                return;
            }
            // The path starts at the repository's root, which without git may be any folder above.
            let path = format!("./{path}");
            let folder = match file.ancestors().find(|root| root.join(".git").exists()) {
                Some(root) => resolve(root, &path),
                None => file.ancestors().skip(1).find_map(|root| resolve(root, &path)),
            };
            let Some(folder) = folder else { return };
            let components = paths(settings, "components", &folder);
            let mut kustomization = Self { file: file.into(), components, may_patch: true, ..Self::default() };
            if Self::file_in(&folder).is_some() {
                kustomization.resources.push(folder);
            } else {
                kustomization.plain_folders.push(folder);
            }
            found.push(kustomization);
        };
        for object in documents(&arena, &text) {
            let spec = object.get("spec");
            if object.str("apiVersion").starts_with("kustomize.toolkit.fluxcd.io/") {
                add(spec.str("path"), spec);
            } else if object.str("apiVersion").starts_with("argoproj.io/") {
                for source in spec.get("sources").items().iter().chain([&spec.get("source")]) {
                    add(source.str("path"), source.get("kustomize"));
                }
            }
        }
        found
    }
}

/// A transformer is inline, in a file or in another kustomization, and may name patch files of its own.
fn patch_files_of_transformers(root: Node, folder: &Path) -> Vec<PathBuf> {
    let mut texts: Vec<String> = list(root, "transformers").iter().filter_map(Node::as_str).map(String::from).collect();
    let mut pending = paths(root, "transformers", folder);
    let mut seen = HashSet::new();
    let arena = Bump::new();
    while let Some(path) = pending.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        let Some(file) = Kustomization::file_in(&path) else {
            texts.extend(text_of(&path));
            continue;
        };
        for nested in documents(&arena, &text_of(&file).unwrap_or_default()) {
            pending.extend(paths(nested, "resources", &path));
        }
    }
    let mut files = Vec::new();
    for transformer in texts.iter().flat_map(|text| documents(&arena, text)) {
        files.extend(resolve(folder, transformer.str("path")));
        files.extend(paths(transformer, "paths", folder));
    }
    files
}

fn has_patches(settings: Node) -> bool {
    PATCH_FIELDS.iter().any(|field| !list(settings, field).is_empty())
}

/// Kustomize reads the names of its fields in any case.
fn list<'a>(map: Node<'a>, field: &str) -> &'a [Node<'a>] {
    map.entries().iter().rfind(|entry| entry.key.eq_ignore_ascii_case(field)).map_or(&[], |entry| entry.node.items())
}

/// An item is a path, or a map that has one.
fn paths(map: Node, field: &str, folder: &Path) -> Vec<PathBuf> {
    list(map, field).iter().filter_map(|item| resolve(folder, item.as_str().unwrap_or(item.str("path")))).collect()
}

fn resolve(folder: &Path, path: &str) -> Option<PathBuf> {
    if path.is_empty() { None } else { folder.join(path).canonicalize().ok() }
}

fn text_of(file: &Path) -> Option<String> {
    // Opening a pipe would wait for ever.
    if !file.is_file() {
        return None;
    }
    Some(Source::read(Provenance::Found(file.into())).ok()?.text)
}

fn documents<'a>(arena: &'a Bump, text: &'a str) -> Vec<Node<'a>> {
    let ranges = split::documents(text, 0).into_iter().flatten();
    ranges.filter_map(|range| yaml::parse(arena, &text[range], 0).ok()).map(|tree| tree.root).collect()
}
