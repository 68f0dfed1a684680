//! Builds the tree from JSON, through serde.

use std::fmt;

use bumpalo::Bump;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::builder::TreeBuilder;
use super::node::{Entry, Node, Value};

/// The most values that a review may hold. etcd's largest object has far fewer.
pub const MAX_REVIEW_VALUES: usize = 2_000_000;

pub struct JsonReader<'a> {
    builder: TreeBuilder<'a>,
    /// The text that offsets refer to. Empty where nobody asks for positions.
    source: &'a str,
    skips_managed_fields: bool,
    values_left: usize,
    /// Keys that replaced an earlier one in the same map.
    pub repeated_keys: Vec<Entry<'a>>,
}

impl<'a> JsonReader<'a> {
    /// Reads every value, and records where it stands in `source`.
    pub fn for_file(arena: &'a Bump, source: &'a str) -> Self {
        let builder = TreeBuilder::new(arena);
        Self { builder, source, skips_managed_fields: false, values_left: usize::MAX, repeated_keys: Vec::new() }
    }

    /// For what the API server sends. `managedFields` is half of such an object and only its own bookkeeping, so it
    /// stays unparsed. Every other field is in the tree.
    pub fn for_api(arena: &'a Bump, max_values: usize) -> Self {
        Self { skips_managed_fields: true, values_left: max_values, ..Self::for_file(arena, "") }
    }

    /// The seed for one value that stands under the key `parent`.
    pub fn seed<'r>(&'r mut self, parent: &'a str) -> NodeSeed<'r, 'a> {
        NodeSeed { reader: self, parent, offset: None }
    }

    pub fn read(&mut self, json: &'a str) -> serde_json::Result<Node<'a>> {
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let node = self.seed("").deserialize(&mut deserializer)?;
        deserializer.end().map(|()| node)
    }

    /// serde gives no positions, but a string without escapes is a slice of the source, just after its quote.
    fn offset_of(&self, text: &str) -> Option<u32> {
        let start = text.as_ptr().addr().checked_sub(self.source.as_ptr().addr() + 1)?;
        (start < self.source.len()).then_some(start as u32)
    }

    fn value_offset(&self, key_offset: u32, key: &str) -> u32 {
        let rest = self.source.get(key_offset as usize + key.len() + 2..).unwrap_or_default();
        (self.source.len() - rest.trim_start_matches([':', ' ', '\t', '\r', '\n']).len()) as u32
    }
}

/// Views an owned JSON value as a tree.
pub fn node_from_value<'a>(arena: &'a Bump, value: &'a serde_json::Value) -> Node<'a> {
    JsonReader::for_file(arena, "").seed("").deserialize(value).unwrap_or_default()
}

/// The same for a value that does not outlive the tree.
pub fn copy_of_value(arena: &Bump, value: serde_json::Value) -> Node<'_> {
    JsonReader::for_file(arena, "").seed("").deserialize(value).unwrap_or_default()
}

pub struct NodeSeed<'r, 'a> {
    reader: &'r mut JsonReader<'a>,
    parent: &'a str,
    offset: Option<u32>,
}

impl<'a> NodeSeed<'_, 'a> {
    fn node<E>(&self, value: Value<'a>) -> Result<Node<'a>, E> {
        Ok(Node { value, offset: self.offset.unwrap_or_default(), end: 0 })
    }
}

impl<'a> DeserializeSeed<'a> for NodeSeed<'_, 'a> {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        let too_many = || D::Error::custom(format_args!("it holds more than {MAX_REVIEW_VALUES} values"));
        self.reader.values_left = self.reader.values_left.checked_sub(1).ok_or_else(too_many)?;
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for NodeSeed<'_, 'a> {
    type Value = Node<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node<'a>, E> {
        self.node(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node<'a>, E> {
        self.node(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node<'a>, E> {
        self.node(Value::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node<'a>, E> {
        self.node(i64::try_from(value).map_or(Value::Float(value as f64), Value::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node<'a>, E> {
        self.node(Value::number(value))
    }

    fn visit_borrowed_str<E>(mut self, text: &'a str) -> Result<Node<'a>, E> {
        self.offset = self.offset.or_else(|| self.reader.offset_of(text));
        self.node(Value::Text(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node<'a>, E> {
        self.node(Value::Text(self.reader.builder.arena.alloc_str(text)))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Node<'a>, A::Error> {
        let start = self.reader.builder.items.len();
        while let Some(mut item) = items.next_element_seed(self.reader.seed(self.parent))? {
            item.offset = item.offset.max(self.offset.unwrap_or_default());
            self.reader.builder.items.push(item);
        }
        let list = self.reader.builder.close_list(start);
        self.node(list)
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut entries: A) -> Result<Node<'a>, A::Error> {
        let start = self.reader.builder.entries.len();
        while let Some(key) = entries.next_key_seed(KeySeed(self.reader.builder.arena))? {
            let key_offset = self.reader.offset_of(key);
            self.offset = self.offset.or(key_offset);
            let node = if self.reader.skips_managed_fields && key == "managedFields" && self.parent == "metadata" {
                Value::Unread(entries.next_value()?).into()
            } else {
                let offset = key_offset.map(|at| self.reader.value_offset(at, key)).or(self.offset);
                entries.next_value_seed(NodeSeed { reader: self.reader, parent: key, offset })?
            };
            self.reader.builder.entries.push(Entry { key, key_offset: key_offset.unwrap_or(node.offset), node });
        }
        let map = self.reader.builder.close_map(start, |_, later| self.reader.repeated_keys.push(*later));
        self.node(map)
    }
}

/// A string, borrowed unless it has escapes.
pub struct KeySeed<'a>(pub &'a Bump);

impl<'a> DeserializeSeed<'a> for KeySeed<'a> {
    type Value = &'a str;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<&'a str, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'a> Visitor<'a> for KeySeed<'a> {
    type Value = &'a str;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<&'a str, E> {
        Ok(text)
    }

    fn visit_str<E>(self, text: &str) -> Result<&'a str, E> {
        Ok(self.0.alloc_str(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_managed_fields_stay_unparsed_and_they_compare_by_content() {
        let arena = Bump::new();
        let json = r#"{"metadata":{"managedFields":[{"manager": "a"}]},"containers":[{"env":[{"name":"A"}]}]}"#;
        let from_api = JsonReader::for_api(&arena, 100).read(json).unwrap();
        assert!(matches!(from_api.get("metadata").get("managedFields").value, Value::Unread(_)));
        assert_eq!(from_api.get("containers").items()[0].get("env").items()[0].str("name"), "A");
        assert_eq!(from_api.to_json(), serde_json::from_str::<serde_json::Value>(json).unwrap());
        assert_eq!(from_api, JsonReader::for_file(&arena, json).read(json).unwrap());
        let changed = json.replace("\"a\"", "\"b\"");
        assert_ne!(from_api, JsonReader::for_api(&arena, 100).read(&changed).unwrap());
    }

    #[test]
    fn values_know_their_offsets_and_the_last_key_wins() {
        let arena = Bump::new();
        let json = r#"{"a": 1, "b" :  true, "a": ["x"]}"#;
        let mut reader = JsonReader::for_file(&arena, json);
        let node = reader.read(json).unwrap();
        assert_eq!(node.get("b").offset as usize, json.find("true").unwrap());
        assert_eq!(node.get("a").items()[0].offset as usize, json.find("\"x\"").unwrap());
        assert_eq!(reader.repeated_keys.len(), 1);
    }
}
