//! Unified diffs.

use std::fmt::Write;

use bumpalo::Bump;
use model::node::{Entry, Node, Value};
use model::object::Object;
use model::text::lines;
use model::yaml;
use similar::{ChangeTag, TextDiff};

use crate::Document;

const CONTEXT_LINES: usize = 3;

/// One document at a time, so that the context never reaches into a Secret next to it.
pub fn diff_document(document: &Document, edited: &str) -> Option<String> {
    let source = document.source;
    unified(&source.name, &source.text[document.range.clone()], edited, source.position(document.range.start).line)
}

/// For objects that have no text of their own to show.
pub fn diff_objects(title: &str, before: Node, after: Node) -> Option<String> {
    unified(title, &yaml::to_string(&before.to_json()).ok()?, &yaml::to_string(&after.to_json()).ok()?, 1)
}

fn unified(name: &str, before: &str, after: &str, first_line: usize) -> Option<String> {
    let before: Vec<&str> = lines(before).collect();
    let after: Vec<&str> = lines(after).collect();
    let diff = TextDiff::from_slices(&before, &after);
    let mut text = format!("--- {name}\n+++ {name}\n");
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        let first = hunk.first()?;
        let last = hunk.last()?;
        let span = |start: usize, end: usize| format!("{},{}", start + first_line, end - start);
        let old = span(first.old_range().start, last.old_range().end);
        let new = span(first.new_range().start, last.new_range().end);
        writeln!(text, "@@ -{old} +{new} @@").ok()?;
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Equal => " ",
                ChangeTag::Delete => "-",
                ChangeTag::Insert => "+",
            };
            text.extend([sign, change.value(), "\n"]);
        }
    }
    (before != after).then_some(text)
}

/// A live object as a manifest: with its type, and without what only the server writes.
pub fn without_server_fields<'a>(node: Node<'a>, object: &Object<'a>, arena: &'a Bump) -> Node<'a> {
    let map = |entries: Vec<Entry<'a>>| Node::from(Value::Map(arena.alloc_slice_copy(&entries)));
    let is_authored = |entry: &&Entry| {
        !matches!(entry.key, "managedFields" | "resourceVersion" | "uid" | "generation" | "creationTimestamp")
    };
    let mut entries = vec![
        Entry::new("apiVersion", Node::text(object.api_version)),
        Entry::new("kind", Node::text(object.kind_name)),
        Entry::new("metadata", map(node.get("metadata").entries().iter().filter(is_authored).copied().collect())),
    ];
    entries.extend(
        node.entries().iter().filter(|entry| !matches!(entry.key, "apiVersion" | "kind" | "metadata" | "status")),
    );
    map(entries)
}
