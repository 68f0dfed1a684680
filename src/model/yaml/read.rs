//! One document to a tree. Only this file and `comments.rs` know granit-parser.

use std::borrow::Cow;

use bumpalo::Bump;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, Span, StrInput, Tag};

use super::scalar;
use crate::builder::TreeBuilder;
use crate::node::{Entry, Node, Value};

/// The same as for JSON.
pub const MAX_DEPTH: usize = 127;
/// What aliases may add to one document: more than the API server takes in a request.
const MAX_EXPANSION: usize = 4 << 20;
/// Aliases may also not multiply a document by more than this, or many small bombs would make a large one.
const MAX_EXPANSION_RATIO: usize = 200;
/// Judging takes memory for each value, however short it is. So aliases may add only this many for each byte.
const MAX_ALIASED_VALUES_PER_BYTE: usize = 3;

#[derive(Debug)]
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

pub struct Tree<'a> {
    pub root: Node<'a>,
    /// Keys that replaced an earlier one in the same map.
    pub repeated_keys: Vec<Entry<'a>>,
}

/// Reads one document, which starts `base` bytes into its source.
pub fn parse<'a>(arena: &'a Bump, text: &'a str, base: usize) -> Result<Tree<'a>, SyntaxError> {
    if let Some((offset, message)) = forbidden_character(text) {
        return Err(SyntaxError { offset: base + offset, message });
    }
    let mut loader = Loader {
        parser: Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }),
        builder: TreeBuilder::new(arena),
        base,
        end: 0,
        anchors: Vec::new(),
        repeated_keys: Vec::new(),
        size: 0,
        values: 0,
        deepest: 0,
        expansion_left: (text.len() * MAX_EXPANSION_RATIO).min(MAX_EXPANSION),
        aliased_values_left: text.len() * MAX_ALIASED_VALUES_PER_BYTE,
    };
    let mut root = Node::default();
    loop {
        match loader.next()? {
            (Event::StreamEnd, _) => return Ok(Tree { root, repeated_keys: loader.repeated_keys }),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => {}
            (event, offset) if root.is_null() => root = loader.node(event, offset, 0)?,
            (_, offset) => {
                return Err(error(offset, "kubectl would drop this document: put a line with only --- before it"));
            }
        }
    }
}

/// Characters that parsers disagree on. To kubectl they end a comment, which could hide a field from a check.
fn forbidden_character(text: &str) -> Option<(usize, String)> {
    if let Some(offset) = memchr::memchr(0, text.as_bytes()) {
        return Some((offset, "this is not text, or it is UTF-16 with no byte-order mark: save it as UTF-8".into()));
    }
    let mut characters = Some(text).filter(|text| !text.is_ascii())?.char_indices();
    let (offset, found) = characters.find(|(_, c)| matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}'))?;
    let code = found as u32;
    Some((
        offset,
        format!("U+{code:04X} is a line break to kubectl but not to editors: remove it, or write \"\\u{code:04X}\""),
    ))
}

fn error(offset: u32, message: impl Into<String>) -> SyntaxError {
    SyntaxError { offset: offset as usize, message: message.into() }
}

fn too_deep(offset: u32) -> SyntaxError {
    error(offset, format!("nested more than {MAX_DEPTH} levels deep"))
}

#[derive(Clone, Copy)]
struct Anchor<'a> {
    node: Node<'a>,
    size: usize,
    values: usize,
    height: usize,
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    builder: TreeBuilder<'a>,
    base: usize,
    /// Of the latest event that has text. The end of a block and a value that is left out have none.
    end: u32,
    anchors: Vec<Option<Anchor<'a>>>,
    repeated_keys: Vec<Entry<'a>>,
    /// Roughly the bytes of JSON so far. Aliases share their nodes, but whoever walks the tree pays in full.
    size: usize,
    /// The values so far, with those that aliases have added.
    values: usize,
    deepest: usize,
    expansion_left: usize,
    aliased_values_left: usize,
}

/// Marks the entries that a `<<` brought in, until their map is closed.
const MERGED: u32 = 1 << 31;

impl<'a> Loader<'a> {
    #[inline]
    fn next(&mut self) -> Result<(Event<'a>, u32), SyntaxError> {
        let offset = |span: &Span| (self.base + span.start.byte_offset().unwrap_or_default()) as u32;
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let [start, end] = [span.start, span.end].map(|marker| marker.byte_offset().unwrap_or_default());
                if start < end {
                    self.end = (self.base + end) as u32;
                }
                Ok((event, (self.base + start) as u32))
            }
            Some(Err(broken)) if *broken.kind() == ErrorKind::RecursionLimitExceeded => {
                Err(too_deep(offset(&Span::empty(*broken.marker()))))
            }
            Some(Err(broken)) => {
                Err(error(offset(&Span::empty(*broken.marker())), format!("invalid YAML: {}", broken.info())))
            }
            None => Ok((Event::StreamEnd, self.base as u32)),
        }
    }

    fn node(&mut self, event: Event<'a>, offset: u32, depth: usize) -> Result<Node<'a>, SyntaxError> {
        let size_before = self.size;
        let values_before = self.values;
        let deepest_before = std::mem::take(&mut self.deepest);
        self.size += 4;
        self.values += 1;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (
                self.scalar(text, style, tag.as_deref()).map_err(|message| error(offset, message.to_string()))?,
                anchor,
            ),
            Event::SequenceStart(_, anchor, _) => (self.list(offset, depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.map(offset, depth + 1)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, offset, depth)?, 0),
            _ => return Err(error(offset, "invalid YAML: a value is missing")),
        };
        let node = Node { value, offset, end: self.end };
        if anchor != 0 {
            self.anchors.resize(self.anchors.len().max(anchor + 1), None);
            let size = self.size - size_before;
            let height = self.deepest.saturating_sub(depth);
            self.anchors[anchor] = Some(Anchor { node, size, values: self.values - values_before, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    #[inline]
    fn scalar(
        &mut self,
        text: Cow<'a, str>,
        style: ScalarStyle,
        tag: Option<&Tag>,
    ) -> Result<Value<'a>, scalar::ScalarError> {
        self.size += text.len();
        let text: &'a str = match text {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => self.builder.arena.alloc_str(&text),
        };
        match tag {
            None if style == ScalarStyle::Plain => scalar::resolve(text),
            None => Ok(Value::Text(text)),
            Some(tag) => {
                let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
                scalar::resolve_tagged(self.builder.arena, &name, text)
            }
        }
    }

    fn descend(&mut self, offset: u32, depth: usize) -> Result<(), SyntaxError> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH { Err(too_deep(offset)) } else { Ok(()) }
    }

    fn alias(&mut self, anchor: usize, offset: u32, depth: usize) -> Result<Value<'a>, SyntaxError> {
        let anchor =
            self.anchors.get(anchor).copied().flatten().ok_or_else(|| error(offset, "this alias contains itself"))?;
        self.descend(offset, depth + anchor.height)?;
        self.size += anchor.size;
        self.expansion_left = self.expansion_left.checked_sub(anchor.size).ok_or_else(|| {
            let mebibytes = MAX_EXPANSION >> 20;
            error(
                offset,
                format!("aliases expand this document by more than {mebibytes} MiB or {MAX_EXPANSION_RATIO} times"),
            )
        })?;
        self.values += anchor.values;
        self.aliased_values_left = self.aliased_values_left.checked_sub(anchor.values).ok_or_else(|| {
            let limit = MAX_ALIASED_VALUES_PER_BYTE;
            error(offset, format!("aliases expand this document by more than {limit} values for each of its bytes"))
        })?;
        Ok(anchor.node.value)
    }

    fn list(&mut self, offset: u32, depth: usize) -> Result<Value<'a>, SyntaxError> {
        self.descend(offset, depth)?;
        let start = self.builder.items.len();
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd, _) => return Ok(self.builder.close_list(start)),
                (event, offset) => self.node(event, offset, depth)?,
            };
            self.builder.items.push(item);
        }
    }

    fn map(&mut self, offset: u32, depth: usize) -> Result<Value<'a>, SyntaxError> {
        self.descend(offset, depth)?;
        let start = self.builder.entries.len();
        let mut has_merged = false;
        loop {
            let (event, key_offset) = self.next()?;
            let is_merge = match &event {
                Event::MappingEnd => break,
                Event::Scalar(text, style, _, tag) if text == "<<" => match tag {
                    Some(tag) => matches!(tag.suffix(), "merge" | "!" | "" | "tag:yaml.org,2002:merge"),
                    None => *style == ScalarStyle::Plain,
                },
                _ => false,
            };
            let key = self.node(event, key_offset, depth)?;
            let (event, offset) = self.next()?;
            let node = self.node(event, offset, depth)?;
            if is_merge {
                self.merge(node)?;
                has_merged = true;
            } else {
                let key = scalar::as_key(self.builder.arena, key.value)
                    .ok_or_else(|| error(key_offset, format!("a key must be text, not {}", key.type_name())))?;
                self.builder.entries.push(Entry { key, key_offset, node });
            }
        }
        let map = self.builder.close_map(start, |earlier, later| {
            if (earlier.key_offset | later.key_offset) & MERGED == 0 {
                self.repeated_keys.push(*later);
            }
        });
        let (Value::Map(entries), true) = (map, has_merged) else { return Ok(map) };
        let unmarked = entries.iter().map(|entry| Entry { key_offset: entry.key_offset & !MERGED, ..*entry });
        Ok(Value::Map(self.builder.arena.alloc_slice_fill_iter(unmarked)))
    }

    /// kubectl merges where the `<<` stands, so it overrides earlier keys. In a list of maps the first wins.
    fn merge(&mut self, node: Node<'a>) -> Result<(), SyntaxError> {
        let maps = if let Value::List(maps) = node.value { maps } else { std::slice::from_ref(&node) };
        for map in maps.iter().rev() {
            if !map.is_map() {
                return Err(error(map.offset, "<< takes a map or a list of maps"));
            }
            let marked = map.entries().iter().map(|entry| Entry { key_offset: entry.key_offset | MERGED, ..*entry });
            self.builder.entries.extend(marked);
        }
        Ok(())
    }
}
