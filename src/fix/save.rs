//! Replaces files atomically, in the encoding and with the permissions that they had.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Rewrite;
use crate::source::{Remark, Source};

#[derive(Default)]
pub struct Saved {
    pub files: Vec<String>,
    /// Files that cannot be fixed faithfully.
    pub left_alone: Vec<Remark>,
    pub errors: Vec<Remark>,
}

/// A file is fixed whole or not at all.
pub fn save(rewrites: &[Rewrite], patched: &HashSet<PathBuf>) -> Saved {
    let mut saved = Saved::default();
    for rewrites in rewrites.chunk_by(|a, b| std::ptr::eq(a.source, b.source)) {
        let source = rewrites[0].source;
        match (splice(rewrites), source.provenance.path().filter(|path| path.is_file())) {
            (Err(remark), _) => saved.left_alone.push(remark),
            (Ok(text), _) if text == source.text => {}
            (Ok(_), None) => {
                saved.left_alone.push(Remark::about(&source.name, "not fixed: it is not a file; use -o manifests"))
            }
            // A default limit in a base would cap the larger request of an overlay.
            (Ok(_), Some(path)) if patched.contains(path) => {
                let why = "not fixed: a kustomization may patch it. Name the file to fix it anyway";
                saved.left_alone.push(Remark::about(&source.name, why));
            }
            (Ok(text), Some(path)) => match replace(path, source, &text) {
                Ok(()) => saved.files.push(source.name.clone()),
                Err(error) => saved.errors.push(Remark::about(&source.name, format!("not fixed: {error:#}"))),
            },
        }
    }
    saved.left_alone.dedup();
    saved
}

fn splice(rewrites: &[Rewrite]) -> Result<String, Remark> {
    let (source, mut text, mut copied) = (rewrites[0].source, String::new(), 0);
    for Rewrite { range, text: edited, .. } in rewrites {
        let edited = edited.as_ref().map_err(|why| Remark::at(source, range.start, format!("not fixed: {why}")))?;
        text.extend([&source.text[copied..range.start], edited]);
        copied = range.end;
    }
    Ok(text + &source.text[copied..])
}

fn replace(path: &Path, source: &Source, text: &str) -> anyhow::Result<()> {
    // Through a link, so that the link stays one.
    let path = path.canonicalize()?;
    let (bytes, metadata) = (std::fs::read(&path)?, path.metadata()?);
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    ensure!(
        encode(&source.text, encoding) == bytes[mark..],
        "it has changed since it was read, or is not valid {}",
        encoding.name()
    );
    ensure!(!metadata.permissions().readonly(), "it is read-only");
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
    file.write_all(&[&bytes[..mark], &encode(text, encoding)].concat())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        // Only root may give a file away, and only root would otherwise take it.
        _ = std::os::unix::fs::fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_data()?;
    Ok(file.persist(&path).map(drop)?)
}

/// `encoding_rs` reads UTF-16 but does not write it.
fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}
