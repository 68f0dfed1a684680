//! Gives a document the text of its mutated tree, and proves the result by reading it back.

use bumpalo::Bump;
use serde::Serialize;

use super::splice::splice;
use crate::model::json::JsonReader;
use crate::model::node::Node;
use crate::source::yaml::{self, Layout};
use crate::source::{Document, Provenance};

pub fn edit(document: &Document, expected: Node) -> Result<String, String> {
    if document.source.provenance == Provenance::Rendered {
        return Err("it is rendered, so the change belongs in its template or values".into());
    }
    let original = &document.source.text[document.range.clone()];
    let arena = Bump::new();
    let edited = match document.is_json {
        // Only the YAML reader records where values end.
        true => reprint_json(original, document.root, expected)
            .or_else(|| splice(original, 0, [yaml::parse(&arena, original, 0).ok()?.root, expected], None)),
        false => splice(original, document.range.start, [document.root, expected], Some(Layout::of(original))),
    };
    let edited = edited.ok_or("its YAML is too unusual to edit safely")?;
    let read_back = match document.is_json {
        true => JsonReader::for_file(&arena, &edited).read(&edited).ok(),
        false => yaml::parse(&arena, &edited, 0).ok().map(|tree| tree.root),
    };
    match read_back.is_some_and(|node| node == expected) {
        true => Ok(edited),
        false if original.contains('*') && original.contains('&') => {
            Err("a value to change is shared through an alias".into())
        }
        false => Err("the edited text would not read back as the mutated object".into()),
    }
}

/// For JSON that a program printed: the same printer gives the same lines.
fn reprint_json(original: &str, root: Node, expected: Node) -> Option<String> {
    let print = |node: Node| {
        let Some(second_line) = original.lines().nth(1) else { return serde_json::to_string(&node).ok() };
        let indent = &second_line[..second_line.len() - second_line.trim_start().len()];
        let (mut json, formatter) = (Vec::new(), serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes()));
        node.serialize(&mut serde_json::Serializer::with_formatter(&mut json, formatter)).ok()?;
        Some(String::from_utf8(json).ok()?.replace('\n', if original.contains("\r\n") { "\r\n" } else { "\n" }))
    };
    print(expected).filter(|_| print(root).as_deref() == Some(original))
}
