//! Mutations as changes to the text of files: `--diff` shows them and `--fix` writes them.

#[cfg(target_os = "linux")]
mod attributes;
mod diff;
mod patched;
mod save;
mod search;
mod splice;
mod text;
mod write;

use std::ops::Range;

use bumpalo::Bump;
pub use diff::{diff_objects, without_server_fields};
pub use save::save;

use crate::model::edit::{self, Edit};
use crate::model::path::FieldPath;
use crate::mutators::INJECTED_LIMITS;
use crate::report::ObjectResult;
use crate::source::{Document, Manifest, Source};

/// The mutations of one object.
pub struct Change<'m, 'a> {
    manifest: &'m Manifest<'a>,
    edits: Vec<Edit<'a>>,
    /// The index of its result.
    result: usize,
}

impl<'m, 'a> Change<'m, 'a> {
    pub fn new(manifest: &'m Manifest<'a>, mut edits: Vec<Edit<'a>>, result: usize) -> Option<Self> {
        // Once a limit is in the file it is the author's, and needs no record.
        edits.retain(|edit| edit.path.last_key() != INJECTED_LIMITS);
        (!edits.is_empty()).then_some(Self { manifest, edits, result })
    }
}

/// The new text of one document, or why it cannot be had.
pub struct Rewrite<'s> {
    pub source: &'s Source,
    pub range: Range<usize>,
    pub text: Result<String, text::Uneditable>,
}

pub fn rewrite<'s, 'a>(document: &Document<'s, 'a>, changes: &[Change<'_, 'a>], arena: &'a Bump) -> Rewrite<'s> {
    let from_root = |change: &Change<'_, 'a>, edit: &Edit<'a>| Edit {
        path: FieldPath::from_segments(&[change.manifest.path.segments(), edit.path.segments()].concat()),
        value: edit.value,
    };
    let edits: Vec<Edit> =
        changes.iter().flat_map(|change| change.edits.iter().map(move |edit| from_root(change, edit))).collect();
    let text = text::edit(document, edit::apply(arena, document.root, &edits).0);
    Rewrite { source: document.source, range: document.range.clone(), text }
}

/// Shows the document's own text where that is safe, and otherwise each changed object.
pub fn add_diffs<'a>(
    document: &Document,
    changes: &[Change<'_, 'a>],
    rewrite: &Rewrite,
    arena: &'a Bump,
    results: &mut [ObjectResult],
) {
    if let Some(text) = rewrite.text.as_ref().ok().filter(|_| document.may_be_quoted()) {
        results[changes[0].result].diff = diff::diff_document(document, text);
        return;
    }
    for Change { manifest, edits, result } in changes {
        let mutated = edit::apply(arena, manifest.node, edits).0;
        results[*result].diff = diff_objects(&results[*result].title(), manifest.node, mutated);
    }
}
