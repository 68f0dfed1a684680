//! Cuts the items of long lists out of a document. Each edit costs `yaml-edit` time in proportion to the text that it
//! is given, so a List of thousands is edited an item at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::edit::Operation;
use crate::model::path::{FieldPath, Segment};
use crate::source::Document;

const LONG_LIST: usize = 16;

/// The text of one item, which is valid on its own, and the operations inside it.
pub struct Piece<'a> {
    /// In the document's text.
    pub range: Range<usize>,
    pub operations: Vec<Operation<'a>>,
}

/// The pieces in order, and the operations that are in none.
pub fn split<'a>(document: &Document, operations: &[Operation<'a>]) -> (Vec<Piece<'a>>, Vec<Operation<'a>>) {
    let (mut by_start, mut rest): (BTreeMap<usize, Piece>, Vec<Operation>) = Default::default();
    for operation in operations {
        let Some((range, path)) = enclosing_item(document, &operation.path) else {
            rest.push(operation.clone());
            continue;
        };
        let piece = by_start.entry(range.start).or_insert(Piece { range, operations: Vec::new() });
        piece.operations.push(Operation { path, ..*operation });
    }
    // Only aliases make pieces overlap. Dropping one is safe, since the result is read back.
    let mut end = 0;
    by_start.retain(|start, piece| {
        let is_apart = *start >= end;
        end = end.max(piece.range.end);
        is_apart
    });
    (by_start.into_values().collect(), rest)
}

/// Its text, and `path` from there. A last item has no known end, and stays with the document.
fn enclosing_item<'a>(document: &Document, path: &FieldPath<'a>) -> Option<(Range<usize>, FieldPath<'a>)> {
    let (mut node, segments) = (document.root, path.segments());
    let text = &document.source.text[document.range.clone()];
    for (depth, segment) in segments[..segments.len().saturating_sub(1)].iter().enumerate() {
        let offset = |index: usize| (node.items().get(index)?.offset as usize).checked_sub(document.range.start);
        if let Segment::Index(index) = *segment
            && node.items().len() > LONG_LIST
            && let Some((start, next)) = offset(index).zip(offset(index + 1)).filter(|(start, next)| start < next)
        {
            let inside = &segments[depth + 1..];
            if let Some((start, end)) = dash_line(text, start).zip(dash_line(text, next)) {
                return Some((start..end, FieldPath::from_segments(&[&[Segment::Index(0)], inside].concat())));
            } else if let Some(item) = text.get(start..next).and_then(flow_mapping) {
                return Some((start..start + item.len(), FieldPath::from_segments(inside)));
            }
        }
        node = node.child(*segment);
    }
    None
}

/// Where the line starts, for an item that follows its dash.
fn dash_line(text: &str, offset: usize) -> Option<usize> {
    let before = text.get(..offset)?.trim_end_matches(' ').strip_suffix('-')?.trim_end_matches(' ');
    before.ends_with('\n').then_some(before.len())
}

/// `text` runs up to the next item.
fn flow_mapping(text: &str) -> Option<&str> {
    let item = text.trim_end().strip_suffix(',')?.trim_end();
    (item.starts_with('{') && item.ends_with('}') && !item.lines().next_back()?.contains(" #")).then_some(item)
}
