//! Gives a document the text of its mutated tree, and proves the result by reading it back.

use bumpalo::Bump;
use model::json::JsonReader;
use model::node::Node;
use model::yaml::{self, Layout};
use serde::Serialize;

use super::splice::splice;
use crate::{Document, Provenance};

/// Why a document is left as it is.
#[derive(Debug, thiserror::Error)]
pub enum Uneditable {
    #[error("it is rendered, so the change belongs in its template or values")]
    Rendered,
    #[error("its YAML is too unusual to edit safely")]
    Unusual,
    #[error("a value to change is shared through an alias")]
    SharedValue,
    #[error("the edited text would not read back as the mutated object")]
    ReadsBackDifferently,
    #[error("the comment on line {line} would be lost; move it, or make the change by hand")]
    LosesComment { line: usize },
    #[error("the anchor on line {line} would be lost; make the change by hand")]
    LosesAnchor { line: usize },
}

pub fn edit(document: &Document, expected: Node) -> Result<String, Uneditable> {
    if document.source.provenance == Provenance::Rendered {
        return Err(Uneditable::Rendered);
    }
    let original = &document.source.text[document.range.clone()];
    let arena = Bump::new();
    let edited = if document.is_json {
        // Only the YAML reader records where values end.
        reprint_json(original, document.root, expected)
            .or_else(|| splice(original, 0, yaml::parse(&arena, original, 0).ok()?.root, expected, None))
    } else {
        splice(original, document.range.start, document.root, expected, Some(Layout::of(original)))
    };
    let edited = edited.ok_or(Uneditable::Unusual)?;
    let read_back = if document.is_json {
        JsonReader::for_file(&arena, &edited).read(&edited).ok()
    } else {
        yaml::parse(&arena, &edited, 0).ok().map(|tree| tree.root)
    };
    if !read_back.is_some_and(|node| node == expected) {
        let has_alias = original.contains('*') && original.contains('&');
        return Err(if has_alias { Uneditable::SharedValue } else { Uneditable::ReadsBackDifferently });
    }
    if !document.is_json {
        check_comments_and_anchors(document, original, &edited)?;
    }
    Ok(edited)
}

/// Equal trees say nothing about comments and anchors, so these are compared too, whatever the edit was.
fn check_comments_and_anchors(document: &Document, original: &str, edited: &str) -> Result<(), Uneditable> {
    // Nearly every edit passes this, which saves parsing both texts again.
    if yaml::possible_comments_and_anchors(original).eq(yaml::possible_comments_and_anchors(edited)) {
        return Ok(());
    }
    let before = yaml::comments_and_anchors(original).ok_or(Uneditable::Unusual)?;
    let mut after = yaml::comments_and_anchors(edited).ok_or(Uneditable::Unusual)?.into_iter();
    for written in before {
        if after.next().is_some_and(|kept| kept.text == written.text) {
            continue;
        }
        let line = document.source.position(document.range.start + written.offset).line;
        if written.text.starts_with('#') {
            return Err(Uneditable::LosesComment { line });
        }
        return Err(Uneditable::LosesAnchor { line });
    }
    Ok(())
}

/// For JSON that a program printed: the same printer gives the same lines.
fn reprint_json(original: &str, root: Node, expected: Node) -> Option<String> {
    let print = |node: Node| {
        let Some(second_line) = original.lines().nth(1) else { return serde_json::to_string(&node).ok() };
        let indent = &second_line[..second_line.len() - second_line.trim_start().len()];
        let mut json = Vec::new();
        let formatter = serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes());
        node.serialize(&mut serde_json::Serializer::with_formatter(&mut json, formatter)).ok()?;
        Some(String::from_utf8(json).ok()?.replace('\n', if original.contains("\r\n") { "\r\n" } else { "\n" }))
    };
    if print(root)? == original { print(expected) } else { None }
}
