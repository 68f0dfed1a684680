//! The document tree. It borrows from the input and lives in an arena, so it is `Copy` and free to drop.

use std::collections::HashMap;

use bumpalo::Bump;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::path::{FieldPath, Segment};

#[derive(Clone, Copy, Debug, Default)]
pub struct Node<'a> {
    pub value: Value<'a>,
    /// Where the value starts in its source text, in bytes.
    pub offset: u32,
    /// Where it ends, if it was read as YAML.
    pub end: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    List(&'a [Node<'a>]),
    Map(&'a [Entry<'a>]),
    /// The `managedFields` of an object from the API server, kept as they came.
    Unread(&'a RawValue),
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub key: &'a str,
    pub key_offset: u32,
    pub node: Node<'a>,
}

impl<'a> Entry<'a> {
    pub fn new(key: &'a str, node: Node<'a>) -> Self {
        Self { key, key_offset: 0, node }
    }
}

impl Value<'_> {
    /// kubectl sends `3.0` as `3`, so a whole number is an integer however it was written.
    pub fn number(number: f64) -> Self {
        let whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        if whole { Self::Int(number as i64) } else { Self::Float(number) }
    }
}

impl<'a> From<Value<'a>> for Node<'a> {
    fn from(value: Value<'a>) -> Self {
        Self { value, offset: 0, end: 0 }
    }
}

impl<'a> Node<'a> {
    pub fn text(text: &'a str) -> Self {
        Value::Text(text).into()
    }

    pub fn map<const N: usize>(arena: &'a Bump, entries: [(&'a str, Node<'a>); N]) -> Self {
        Value::Map(arena.alloc(entries.map(|(key, node)| Entry::new(key, node)))).into()
    }

    pub fn map_of(arena: &'a Bump, entries: impl IntoIterator<Item = Entry<'a>>) -> Self {
        Value::Map(bumpalo::collections::Vec::from_iter_in(entries, arena).into_bump_slice()).into()
    }

    pub fn list_of(arena: &'a Bump, item: Node<'a>) -> Self {
        Value::List(arena.alloc([item])).into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn as_str(&self) -> Option<&'a str> {
        if let Value::Text(text) = self.value { Some(text) } else { None }
    }

    pub fn entries(&self) -> &'a [Entry<'a>] {
        if let Value::Map(entries) = self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &'a [Node<'a>] {
        if let Value::List(items) = self.value { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&'a Entry<'a>> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The value under `key`. Kubernetes treats an absent field and a null one alike, and so does this.
    pub fn get(&self, key: &str) -> Node<'a> {
        self.entry(key).map(|entry| entry.node).unwrap_or_default()
    }

    /// The text under `key`, or "".
    pub fn str(&self, key: &str) -> &'a str {
        self.get(key).as_str().unwrap_or_default()
    }

    pub fn child(&self, segment: Segment) -> Node<'a> {
        match segment {
            Segment::Key(key) => self.get(key),
            Segment::Index(index) => self.items().get(index).copied().unwrap_or_default(),
        }
    }

    /// Null where any part of the path is missing.
    pub fn at(&self, path: &FieldPath) -> Node<'a> {
        path.segments().iter().fold(*self, |node, segment| node.child(*segment))
    }

    pub fn type_name(&self) -> &'static str {
        match self.value {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Int(_) | Value::Float(_) => "a number",
            Value::Text(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            Value::Unread(_) => "JSON",
        }
    }

    /// An owned copy. Null stands in for unread JSON that is nested too deeply to load.
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

/// Equality of content: positions and the order of keys do not count.
impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.value, other.value) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Float(a), Value::Float(b)) => a == b,
            (Value::Text(a), Value::Text(b)) => a == b,
            (Value::List(a), Value::List(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => same_entries(a, b),
            (Value::Unread(a), Value::Unread(b)) if a.get() == b.get() => true,
            (Value::Unread(_), _) | (_, Value::Unread(_)) => {
                matches!((serde_json::to_value(self), serde_json::to_value(other)), (Ok(a), Ok(b)) if a == b)
            }
            _ => false,
        }
    }
}

fn same_entries(ours: &[Entry], theirs: &[Entry]) -> bool {
    if ours.len() != theirs.len() {
        return false;
    }
    if ours.iter().zip(theirs).all(|(a, b)| a.key == b.key) {
        return ours.iter().zip(theirs).all(|(a, b)| a.node == b.node);
    }
    let by_key: HashMap<&str, &Node> = theirs.iter().map(|entry| (entry.key, &entry.node)).collect();
    ours.iter().all(|entry| by_key.get(entry.key).is_some_and(|node| entry.node == **node))
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::Null => serializer.serialize_unit(),
            Value::Bool(value) => serializer.serialize_bool(value),
            Value::Int(value) => serializer.serialize_i64(value),
            Value::Float(value) => serializer.serialize_f64(value),
            Value::Text(text) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items),
            Value::Map(entries) => serializer.collect_map(entries.iter().map(|entry| (entry.key, &entry.node))),
            Value::Unread(json) => json.serialize(serializer),
        }
    }
}
