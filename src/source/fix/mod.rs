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
use model::edit::{self, Edit};
use model::path::FieldPath;
use safeguards::INJECTED_LIMITS;
pub use save::{Saved, save};

use crate::{Document, Manifest, Source};

/// The mutations of one object.
pub struct ManifestEdits<'m, 'a> {
    manifest: &'m Manifest<'a>,
    edits: Vec<Edit<'a>>,
}

impl<'m, 'a> ManifestEdits<'m, 'a> {
    pub fn new(manifest: &'m Manifest<'a>, mut edits: Vec<Edit<'a>>) -> Option<Self> {
        // Once a limit is in the file it is the author's, and needs no record.
        edits.retain(|edit| edit.path.last_key() != INJECTED_LIMITS);
        (!edits.is_empty()).then_some(Self { manifest, edits })
    }
}

/// The new text of one document, or why it cannot be had.
pub struct Rewrite<'s> {
    pub source: &'s Source,
    pub range: Range<usize>,
    pub text: Result<String, text::Uneditable>,
}

pub fn rewrite<'s, 'a>(document: &Document<'s, 'a>, changes: &[ManifestEdits<'_, 'a>], arena: &'a Bump) -> Rewrite<'s> {
    let from_root = |change: &ManifestEdits<'_, 'a>, edit: &Edit<'a>| Edit {
        path: FieldPath::from_segments(&[change.manifest.path.segments(), edit.path.segments()].concat()),
        value: edit.value,
    };
    let edits: Vec<Edit> =
        changes.iter().flat_map(|change| change.edits.iter().map(move |edit| from_root(change, edit))).collect();
    let text = text::edit(document, edit::apply(arena, document.root, &edits).0);
    Rewrite { source: document.source, range: document.range.clone(), text }
}

/// For each change in turn, its diff. That of the document's own text stands for all of them, where it is safe to show.
pub fn diffs<'a>(
    document: &Document,
    changes: &[ManifestEdits<'_, 'a>],
    rewrite: &Rewrite,
    titles: &[String],
    arena: &'a Bump,
) -> Vec<Option<String>> {
    if let Ok(text) = &rewrite.text
        && document.may_be_quoted()
    {
        return vec![diff::diff_document(document, text)];
    }
    let of_object = |(ManifestEdits { manifest, edits }, title): (&ManifestEdits<'_, 'a>, &String)| {
        diff_objects(title, manifest.node, edit::apply(arena, manifest.node, edits).0)
    };
    changes.iter().zip(titles).map(of_object).collect()
}
