//! Applies operations to a document's text, and proves the result by reading it back. The only user of `yaml-edit`.

use std::str::FromStr;

use bumpalo::Bump;
use serde::Serialize;
use yaml_edit::{Document as YamlDocument, YamlFile, YamlNode};

use super::pieces::{self, Piece};
use crate::model::edit::{Change, Operation};
use crate::model::json::JsonReader;
use crate::model::node::Node;
use crate::model::path::Segment;
use crate::source::yaml::{self, Layout};
use crate::source::{Document, Provenance};

/// Stands for a new block until the text is printed, because `yaml-edit` would indent it by two whatever the file does.
const BLOCK_MARKER: &str = "KubectlSafeguardsBlock";

pub fn edit(document: &Document, operations: &[Operation], expected: Node) -> Result<String, String> {
    if document.source.provenance == Provenance::Rendered {
        return Err("it is rendered, so the change belongs in its template or values".into());
    }
    let original = &document.source.text[document.range.clone()];
    let edited = match document.is_json.then(|| reprint_json(original, document.root, expected)).flatten() {
        Some(json) => json,
        None => edit_in_place(document, operations).ok_or("its YAML is too unusual to edit safely")?,
    };
    let arena = Bump::new();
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

fn edit_in_place(document: &Document, operations: &[Operation]) -> Option<String> {
    let original = &document.source.text[document.range.clone()];
    let (layout, mut blocks) = ((!document.is_json).then(|| Layout::of(original)), Vec::new());
    let mut edit = |text: &str, operations: &[Operation]| {
        let file = YamlFile::from_str(text).ok()?;
        // One that cannot be made here may have been made at an anchor. Reading back decides.
        operations.iter().for_each(|operation| _ = apply(&file, operation, layout, &mut blocks));
        Some(file.to_string())
    };
    let ((pieces, rest), mut text, mut copied) = (pieces::split(document, operations), String::new(), 0);
    for Piece { range, operations } in pieces {
        text.extend([&original[copied..range.start], &edit(&original[range.clone()], &operations)?]);
        copied = range.end;
    }
    Some(expand(&edit(&(text + &original[copied..]), &rest)?, &blocks))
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

/// Puts each block's lines where its marker stands, indented like the marker's key.
fn expand(text: &str, blocks: &[(String, String)]) -> String {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut expanded = String::with_capacity(text.len() * 2);
    for line in text.split_inclusive('\n') {
        let content = line.trim_end_matches(['\r', '\n']);
        let marked = content.split_once(BLOCK_MARKER).and_then(|(before, rest)| {
            let (number, comment) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let (key, block) = blocks.get(number.parse::<usize>().ok()?)?;
            Some((before, comment, before.rfind(key.as_str())?, block))
        });
        let Some((before, comment, key_start, block)) = marked else {
            expanded.push_str(line);
            continue;
        };
        let margin = " ".repeat(before[..key_start].trim_end_matches(['"', '\'']).len());
        expanded.extend([before.trim_end(), comment]);
        expanded.extend(block.lines().skip(1).flat_map(|line| [newline, &margin, line]));
        expanded.push_str(&line[content.len()..]);
    }
    expanded
}

/// With no `layout`, new values are written as JSON. A new block goes into `blocks`, and leaves a marker.
fn apply(
    file: &YamlFile,
    operation: &Operation,
    layout: Option<Layout>,
    blocks: &mut Vec<(String, String)>,
) -> Option<()> {
    let (last, parents) = operation.path.segments().split_last()?;
    let document = file.document()?;
    let root =
        document.as_mapping().map(YamlNode::Mapping).or_else(|| document.as_sequence().map(YamlNode::Sequence))?;
    let parent = parents.iter().try_fold(root, |node, segment| match *segment {
        Segment::Key(key) => node.as_mapping()?.get(key),
        Segment::Index(index) => node.as_sequence()?.get(index),
    })?;
    match (*last, operation.change) {
        (Segment::Index(index), Change::Remove) => parent.as_sequence()?.remove(index).map(drop),
        (Segment::Key(key), Change::Remove) => parent.as_mapping()?.remove(key).map(drop),
        (Segment::Key(key), Change::Add(value) | Change::Replace(value)) => {
            let mapping = parent.as_mapping()?;
            let old = mapping.get(key).and_then(|old| old.as_scalar().map(ToString::to_string)).unwrap_or_default();
            let entry = match (old.chars().next(), value.as_str(), layout) {
                (Some(quote @ ('"' | '\'')), Some(text), _) => format!("value: {quote}{text}{quote}"),
                (_, None, Some(layout)) if !mapping.is_flow_style() => {
                    blocks.push((key.into(), layout.write(&Node::map(&Bump::new(), [("value", value)])).ok()?));
                    mapping.set(key, format!("{BLOCK_MARKER}{}", blocks.len() - 1));
                    return Some(());
                }
                (_, _, Some(layout)) => layout.write(&serde_json::json!({"value": value})).ok()?,
                (_, _, None) => serde_json::json!({"value": value}).to_string(),
            };
            mapping.set(key, YamlDocument::from_str(&entry).ok()?.get("value")?);
            Some(())
        }
        (Segment::Index(_), _) => None,
    }
}
