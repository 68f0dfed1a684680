//! Mutations as changes to the text of files: `--diff` shows them and `--fix` writes them.

mod diff;
mod save;
mod splice;
mod text;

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
    pub manifest: &'m Manifest<'a>,
    pub edits: Vec<Edit<'a>>,
    /// The index of its result.
    pub result: usize,
}

/// The new text of one document, or why it cannot be had.
pub struct Rewrite<'s> {
    pub source: &'s Source,
    pub range: Range<usize>,
    pub text: Result<String, String>,
}

/// Also gives the changed objects' results their diffs.
pub fn rewrite<'s, 'a>(
    document: &Document<'s, 'a>,
    mut changes: Vec<Change<'_, 'a>>,
    arena: &'a Bump,
    results: &mut [ObjectResult],
) -> Rewrite<'s> {
    // Once a limit is in the file it is the author's, and needs no record.
    changes.iter_mut().for_each(|change| change.edits.retain(|edit| edit.path.last_key() != INJECTED_LIMITS));
    let from_root = |change: &Change<'_, 'a>, edit: &Edit<'a>| Edit {
        path: FieldPath::from_segments(&[change.manifest.path.segments(), edit.path.segments()].concat()),
        value: edit.value,
    };
    let edits: Vec<Edit> =
        changes.iter().flat_map(|change| change.edits.iter().map(move |edit| from_root(change, edit))).collect();
    let text = text::edit(document, edit::apply(arena, document.root, &edits).0);
    match text.as_ref().ok().filter(|_| document.may_be_quoted()) {
        Some(text) => results[changes[0].result].diff = diff::diff_document(document, text),
        None => {
            for Change { manifest, edits, result } in changes {
                let mutated = edit::apply(arena, manifest.node, &edits).0;
                results[result].diff = diff_objects(&results[result].title(), manifest.node, mutated);
            }
        }
    }
    Rewrite { source: document.source, range: document.range.clone(), text }
}
