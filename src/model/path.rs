//! The way from an object's root to one of its fields.

use std::fmt::{self, Write};

use crate::node::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath<'a>(Vec<Segment<'a>>);

impl<'a> FieldPath<'a> {
    pub fn of(keys: &[&'a str]) -> Self {
        Self::default().join(keys)
    }

    pub fn from_segments(segments: &[Segment<'a>]) -> Self {
        Self(segments.to_vec())
    }

    /// A copy that goes on through `keys`.
    pub fn join(&self, keys: &[&'a str]) -> Self {
        // Room for the usual next steps: an index and a few keys.
        let mut segments = Vec::with_capacity(self.0.len() + keys.len() + 4);
        segments.extend_from_slice(&self.0);
        Self(segments).keys(keys)
    }

    pub fn keys(mut self, keys: &[&'a str]) -> Self {
        self.0.extend(keys.iter().copied().map(Segment::Key));
        self
    }

    pub fn key(self, key: &'a str) -> Self {
        self.keys(&[key])
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Segment::Index(index));
        self
    }

    /// Reads an RFC 6901 pointer into `root`, as far as its keys need no unescaping.
    pub fn from_pointer(pointer: &'a str, root: Node) -> Self {
        let mut segments = Vec::new();
        let mut node = root;
        for step in pointer.split('/').skip(1).take_while(|step| !step.contains('~')) {
            let segment = match step.parse() {
                Ok(index) if !node.is_map() => Segment::Index(index),
                _ => Segment::Key(step),
            };
            segments.push(segment);
            node = node.child(segment);
        }
        Self(segments)
    }

    /// The rest of the path, if it starts with `prefix`.
    pub fn strip_prefix(&self, prefix: &FieldPath) -> Option<Self> {
        let (start, rest) = self.0.split_at_checked(prefix.0.len())?;
        (start == prefix.0).then(|| Self(rest.to_vec()))
    }

    pub fn concat(&self, rest: &Self) -> Self {
        Self([self.segments(), rest.segments()].concat())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn segments(&self) -> &[Segment<'a>] {
        &self.0
    }

    /// The keys alone, which stay the same when a list is reordered.
    pub fn key_names(&self) -> impl DoubleEndedIterator<Item = &'a str> + '_ {
        self.0.iter().filter_map(|segment| if let Segment::Key(key) = segment { Some(*key) } else { None })
    }

    pub fn last_key(&self) -> &'a str {
        self.key_names().next_back().unwrap_or_default()
    }

    pub fn passes_through(&self, key: &str) -> bool {
        self.0.contains(&Segment::Key(key))
    }

    /// The path as an RFC 6901 pointer.
    pub fn pointer(&self) -> String {
        let mut pointer = String::with_capacity(64);
        for segment in &self.0 {
            pointer.push('/');
            match segment {
                Segment::Key(key) if is_plain(key) => pointer.push_str(key),
                Segment::Key(key) => pointer.push_str(&key.replace('~', "~0").replace('/', "~1")),
                Segment::Index(index) => pointer.push_str(itoa::Buffer::new().format(*index)),
            }
        }
        pointer
    }

    /// `spec.containers[0].image`, or `metadata.labels["a.b/c"]` for a key that is not a plain word.
    pub fn text(&self) -> String {
        let mut text = String::with_capacity(96);
        for segment in &self.0 {
            match segment {
                Segment::Key(key) if is_plain(key) => text.extend([if text.is_empty() { "" } else { "." }, key]),
                Segment::Key(key) => _ = write!(text, "[{key:?}]"),
                Segment::Index(index) => text.extend(["[", itoa::Buffer::new().format(*index), "]"]),
            }
        }
        text
    }
}

fn is_plain(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

impl fmt::Display for FieldPath<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_keys_are_quoted_in_text_and_escaped_in_pointers() {
        let path = FieldPath::of(&["spec", "containers"]).index(2).key("a.b/c~d");
        assert_eq!(path.text(), r#"spec.containers[2]["a.b/c~d"]"#);
        assert_eq!(path.pointer(), "/spec/containers/2/a.b~1c~0d");
    }
}
