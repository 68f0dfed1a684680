//! The text of one input, and positions in it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Characters are counted from the nearest multiple of this, so that one very long line stays cheap.
const BLOCK: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub enum Provenance {
    /// Named on the command line, so it must hold Kubernetes objects.
    Named(PathBuf),
    /// Met in a folder, so it may be any YAML.
    Found(PathBuf),
    Stdin,
    /// Output of Helm or Kustomize. Its lines are not those of any file.
    Rendered,
}

/// Both count from 1; columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    pub provenance: Provenance,
    index: OnceLock<LineIndex>,
}

#[derive(Debug)]
struct LineIndex {
    starts: Vec<u32>,
    /// Continuation bytes before each block. Empty for ASCII.
    continuations: Vec<u32>,
}

fn count_continuations(bytes: &[u8]) -> u32 {
    bytes.iter().filter(|byte| *byte & 0xc0 == 0x80).count() as u32
}

impl Source {
    pub fn new(name: String, text: String, provenance: Provenance) -> Self {
        Self { name, text, provenance, index: OnceLock::new() }
    }

    /// Like kubectl: a byte-order mark decides the encoding, and otherwise it is UTF-8.
    pub fn decode(name: String, bytes: &[u8], provenance: Provenance) -> Self {
        Self::new(name, encoding_rs::UTF_8.decode(bytes).0.into_owned(), provenance)
    }

    fn index(&self) -> &LineIndex {
        self.index.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', bytes).map(|at| at as u32 + 1)).collect();
            let mut continuations = Vec::new();
            if !bytes.is_ascii() {
                continuations.push(0);
                for block in bytes.chunks(BLOCK) {
                    continuations.push(continuations[continuations.len() - 1] + count_continuations(block));
                }
            }
            LineIndex { starts, continuations }
        })
    }

    pub fn position(&self, offset: usize) -> Position {
        let index = self.index();
        let offset = offset.min(self.text.len());
        let characters_before = |offset: usize| match index.continuations.get(offset / BLOCK) {
            Some(earlier) => {
                offset - (earlier + count_continuations(&self.text.as_bytes()[offset / BLOCK * BLOCK..offset])) as usize
            }
            None => offset,
        };
        let line = index.starts.partition_point(|start| *start as usize <= offset);
        Position { line, column: characters_before(offset) - characters_before(index.starts[line - 1] as usize) + 1 }
    }

    /// The position in the file that `name` names, which rendered text does not have.
    pub fn file_position(&self, offset: usize) -> Option<Position> {
        (self.provenance != Provenance::Rendered).then(|| self.position(offset))
    }

    /// The bytes of a line, without its ending.
    pub fn line_range(&self, line: usize) -> Range<usize> {
        let starts = &self.index().starts;
        let start = starts[line - 1] as usize;
        let end = starts.get(line).map_or(self.text.len(), |next| *next as usize);
        start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_characters() {
        let text = format!("é\r\n{}x\n", "日".repeat(400));
        let source = Source::new(String::new(), text.clone(), Provenance::Stdin);
        assert_eq!(source.position(text.find('x').unwrap()), Position { line: 2, column: 401 });
        assert_eq!(&text[source.line_range(1)], "é");
    }
}
