//! Cuts the items of long lists out of a document. Each edit costs `yaml-edit` time in proportion to the text that it
//! is given, so a List of thousands is edited an item at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::model::edit::Operation;
use crate::model::node::Node;
use crate::model::path::{FieldPath, Segment};
use crate::source::Document;

const LONG_LIST: usize = 16;

/// The lines of one item, which are a list of one on their own, and the operations inside it.
pub struct Piece<'a> {
    /// In the document's text.
    pub range: Range<usize>,
    pub operations: Vec<Operation<'a>>,
}

/// The pieces in order, and the operations that are in none.
pub fn split<'a>(document: &Document, operations: &[Operation<'a>]) -> (Vec<Piece<'a>>, Vec<Operation<'a>>) {
    let (mut by_start, mut rest): (BTreeMap<usize, Piece>, Vec<Operation>) = Default::default();
    for operation in operations {
        let Some((range, depth)) = enclosing_item(document, &operation.path) else {
            rest.push(operation.clone());
            continue;
        };
        let path = FieldPath::from_segments(&[&[Segment::Index(0)], &operation.path.segments()[depth + 1..]].concat());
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

/// Its lines, and the depth of its index in `path`. A last item has no known end, and stays with the document.
fn enclosing_item(document: &Document, path: &FieldPath) -> Option<(Range<usize>, usize)> {
    let line_start = |item: &Node| {
        let before = document.source.text.get(document.range.start..item.offset as usize)?;
        Some(before.trim_end_matches(' ').strip_suffix('-')?.trim_end_matches(' '))
            .filter(|it| it.ends_with('\n'))
            .map(str::len)
    };
    let (mut node, segments) = (document.root, path.segments());
    for (depth, segment) in segments[..segments.len().saturating_sub(1)].iter().enumerate() {
        if let (Segment::Index(index), items) = (*segment, node.items())
            && items.len() > LONG_LIST
            && let Some((start, end)) =
                items.get(index).and_then(line_start).zip(items.get(index + 1).and_then(line_start))
            && start < end
        {
            return Some((start..end, depth));
        }
        node = node.child(*segment);
    }
    None
}
