//! From the text of sources to the Kubernetes objects in them.

use std::collections::HashSet;
use std::ops::Range;

use bumpalo::Bump;
use model::json::JsonReader;
use model::kind;
use model::node::{Entry, Node, Value};
use model::path::FieldPath;
use model::yaml::{self, SyntaxError, Tree};
use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::{Diagnostic, Provenance, Source, split};

/// Room for `kubectl get --all-namespaces` of a large cluster, which is one document.
const MAX_DOCUMENT: usize = 64 << 20;

/// One object. A list gives one for each item.
pub struct Manifest<'a> {
    pub node: Node<'a>,
    /// Where it stands in its document.
    pub path: FieldPath<'a>,
}

pub struct Document<'s, 'a> {
    pub source: &'s Source,
    pub range: Range<usize>,
    pub is_json: bool,
    pub root: Node<'a>,
    pub manifests: Vec<Manifest<'a>>,
    /// An item that could not be read as an object may still be a Secret, so such a document is never quoted.
    has_rejected_item: bool,
}

impl Document<'_, '_> {
    /// False where a Secret could share a line, or an anchor, with the other objects.
    pub fn may_be_quoted(&self) -> bool {
        let before = &self.source.text[..self.range.start];
        let after = &self.source.text[self.range.end..];
        let starts_line = before.is_empty() || before.ends_with('\n');
        let ends_line = !self.is_json || after.is_empty() || after.starts_with(['\r', '\n']);
        let is_secret = |node: Node| {
            node.str("kind") == "Secret" || !node.get("stringData").is_null() || !node.get("data").is_null()
        };
        starts_line
            && ends_line
            && !self.has_rejected_item
            && !self.manifests.iter().any(|manifest| is_secret(manifest.node))
    }
}

#[derive(Default)]
pub struct Parsed<'s, 'a> {
    pub documents: Vec<Document<'s, 'a>>,
    pub errors: Vec<Diagnostic>,
    pub notes: Vec<Diagnostic>,
    /// Files in folders that are not Kubernetes manifests.
    pub skipped: usize,
}

struct DocumentText<'s> {
    source: &'s Source,
    range: Result<Range<usize>, SyntaxError>,
    is_json: bool,
}

/// Reads every document, in parallel and in order. The trees live in `arenas`.
pub fn parse_all<'s: 'a, 'a>(
    sources: &'s [Source],
    arenas: &'a mut Vec<Bump>,
    on_bytes_read: &(dyn Fn(usize) + Sync),
) -> Parsed<'s, 'a> {
    let texts: Vec<DocumentText> = sources.par_iter().flat_map_iter(texts).collect();
    let batch = texts.len().div_ceil(rayon::current_num_threads() * 8).max(16);
    arenas.resize_with(texts.len().div_ceil(batch), Bump::new);
    let parse_batch = |(texts, arena): (&[DocumentText<'s>], &'a mut Bump)| {
        let mut parsed = Parsed::default();
        for written in texts.iter() {
            parsed.read(written, arena);
        }
        on_bytes_read(texts.iter().flat_map(|written| &written.range).map(|range| range.len()).sum());
        parsed
    };
    let batches: Vec<Parsed> = texts.par_chunks(batch).zip(arenas.par_iter_mut()).map(parse_batch).collect();
    let mut all = Parsed::default();
    for batch in batches {
        all.documents.extend(batch.documents);
        all.errors.extend(batch.errors);
        all.notes.extend(batch.notes);
    }
    let with_objects: HashSet<&str> = all.documents.iter().map(|document| document.source.name.as_str()).collect();
    let without_objects = sources.iter().filter(|source| !with_objects.contains(source.name.as_str()));
    let mut skipped: HashSet<&str> = HashSet::new();
    let with_errors: HashSet<&str> = all.errors.iter().filter_map(|error| error.file.as_deref()).collect();
    for source in without_objects.filter(|source| matches!(source.provenance, Provenance::Found(_))) {
        if !with_errors.contains(source.name.as_str()) || !is_meant_as_manifest(source) {
            skipped.insert(&source.name);
        }
    }
    all.errors.retain(|error| !error.file.as_deref().is_some_and(|file| skipped.contains(file)));
    all.skipped = skipped.len();
    all
}

/// A folder also holds CI files, templates and JSON with comments, and their syntax is not ours to judge.
fn is_meant_as_manifest(source: &Source) -> bool {
    let text = source.text.replace('\0', "");
    let mentioned = ["apiVersion", "kind", "metadata"].into_iter().filter(|key| text.contains(key));
    !matches!(source.provenance, Provenance::Found(_)) || mentioned.count() >= 2
}

/// kubectl reads JSON values while it can, and the rest as YAML.
fn texts(source: &Source) -> Vec<DocumentText<'_>> {
    let mut texts = Vec::new();
    let mut start = 0;
    let mut values = serde_json::Deserializer::from_str(&source.text).into_iter::<IgnoredAny>();
    while source.text[start..].trim_start().starts_with('{') && matches!(values.next(), Some(Ok(_))) {
        let first = source.text.len() - source.text[start..].trim_start().len();
        start = values.byte_offset();
        texts.push(DocumentText { source, range: Ok(first..start), is_json: true });
    }
    let rest = split::documents(&source.text, start);
    texts.extend(rest.into_iter().map(|range| DocumentText { source, range, is_json: false }));
    texts
}

fn parse_json<'a>(arena: &'a Bump, source: &'a str, range: Range<usize>) -> Result<Tree<'a>, SyntaxError> {
    let mut reader = JsonReader::for_file(arena, source);
    let json = &source[range.clone()];
    match reader.read(json) {
        Ok(root) => Ok(Tree { root, repeated_keys: reader.repeated_keys }),
        Err(error) => {
            let line: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            let message = error.to_string();
            let message = match message.split(" at line ").next().unwrap_or_default() {
                "recursion limit exceeded" => format!("nested more than {} levels deep", yaml::MAX_DEPTH),
                cause => format!("invalid JSON: {cause}"),
            };
            Err(SyntaxError { offset: range.start + line + error.column().saturating_sub(1), message })
        }
    }
}

impl<'s: 'a, 'a> Parsed<'s, 'a> {
    /// Every object.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'a>> {
        self.documents.iter().flat_map(|document| &document.manifests).map(|manifest| manifest.node)
    }

    fn read(&mut self, written: &DocumentText<'s>, arena: &'a Bump) {
        let DocumentText { source, is_json, .. } = *written;
        let range = match &written.range {
            Ok(range) if range.len() > MAX_DOCUMENT => {
                let message = format!("this document is larger than {} MiB: split it with ---", MAX_DOCUMENT >> 20);
                return self.errors.push(Diagnostic::at(source, range.start, message));
            }
            Ok(range) => range.clone(),
            Err(error) => return self.errors.push(Diagnostic::at(source, error.offset, &error.message)),
        };
        let text = &source.text[range.clone()];
        let tree = if is_json {
            parse_json(arena, &source.text, range.clone())
        } else {
            yaml::parse(arena, text, range.start)
        };
        let Tree { root, repeated_keys } = match tree {
            Ok(tree) => tree,
            Err(SyntaxError { offset, message }) => {
                let hint =
                    if text.contains("{{") { " (if this is a template, render it first, as --helm does)" } else { "" };
                return self.errors.push(Diagnostic::at(source, offset, message + hint));
            }
        };
        let mut document = Document { source, range, is_json, root, manifests: Vec::new(), has_rejected_item: false };
        if !root.is_null() {
            self.collect(&mut document, root, FieldPath::default(), arena);
        }
        if !document.manifests.is_empty() {
            let note = |entry: &Entry| format!("the key {:?} is repeated; like kubectl, this uses the last", entry.key);
            self.notes.extend(
                repeated_keys.iter().map(|entry| Diagnostic::at(source, entry.key_offset as usize, note(entry))),
            );
            self.documents.push(document);
        }
    }

    fn collect(&mut self, document: &mut Document<'s, 'a>, node: Node<'a>, path: FieldPath<'a>, arena: &'a Bump) {
        let api_version = node.get("apiVersion");
        let kind_name = node.get("kind");
        let is_kustomization = node.str("apiVersion").starts_with("kustomize.config.k8s.io/");
        let is_found = matches!(document.source.provenance, Provenance::Found(_)) && path.segments().is_empty();
        let problem = match (api_version.as_str(), kind_name.as_str(), node.entry("items").map(|items| items.node)) {
            _ if is_kustomization => "this is a kustomization: pass its folder with -k",
            // To kubectl, anything with `items` is a list, and its other fields are dropped.
            (_, Some(list_kind), Some(items @ Node { value: Value::List(_) | Value::Null, .. }))
                if path.segments().is_empty() || !items.is_null() =>
            {
                for (index, item) in items.items().iter().enumerate() {
                    let item = typed_item(*item, api_version, list_kind, arena);
                    self.collect(document, item, path.join(&["items"]).index(index), arena);
                }
                return;
            }
            (Some(_), Some(_), _) => return document.manifests.push(Manifest { node, path }),
            (None, Some(_), _) => "this object has no apiVersion",
            _ if node.is_map() => "this is not a Kubernetes object: it has no kind",
            _ => "this is not a Kubernetes object: it is not a map",
        };
        let names_built_in = kind::BUILT_IN_KINDS.iter().any(|known| known.name == node.str("kind"));
        let was_meant =
            !is_kustomization && (names_built_in || (node.get("metadata").is_map() && node.get("spec").is_map()));
        document.has_rejected_item = true;
        if !is_found || was_meant {
            self.errors.push(Diagnostic::at(document.source, node.offset as usize, problem));
        }
    }
}

/// The items of a `PodList` are Pods, without saying so.
fn typed_item<'a>(item: Node<'a>, api_version: Node<'a>, list_kind: &'a str, arena: &'a Bump) -> Node<'a> {
    let kind_name = list_kind.strip_suffix("List").unwrap_or(list_kind);
    if !item.is_map() || kind_name.is_empty() || !item.str("kind").is_empty() || !item.str("apiVersion").is_empty() {
        return item;
    }
    let rest = item.entries().iter().filter(|entry| !matches!(entry.key, "apiVersion" | "kind")).copied();
    let typed =
        [Entry::new("apiVersion", api_version), Entry::new("kind", Node::text(kind_name))].into_iter().chain(rest);
    Node { value: Value::Map(bumpalo::collections::Vec::from_iter_in(typed, arena).into_bump_slice()), ..item }
}
