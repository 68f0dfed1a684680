//! Typed views of the tree. A field of the wrong type is an error, as it is to the API server.

use std::fmt;

use super::node::{Entry, Node, Value};
use super::path::FieldPath;

/// A field that the API server would refuse.
#[derive(Debug)]
pub struct FieldError {
    pub path: String,
    pub offset: u32,
    pub problem: String,
}

pub type ViewResult<T> = Result<T, Box<FieldError>>;

impl FieldError {
    pub fn new(node: Node, problem: String) -> Box<Self> {
        Box::new(Self { path: String::new(), offset: node.offset, problem })
    }

    pub fn expected(what: &str, node: Node) -> Box<Self> {
        Self::new(node, format!("must be {what}, not {}", node.type_name()))
    }

    pub fn under(mut self: Box<Self>, parent: &FieldPath) -> Box<Self> {
        let parent = parent.text();
        let separator = if parent.is_empty() || self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{parent}{separator}{}", self.path);
        self
    }

    pub fn under_key(self: Box<Self>, key: &str) -> Box<Self> {
        self.under(&FieldPath::of(&[key]))
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", if self.path.is_empty() { "the object" } else { &self.path }, self.problem)
    }
}

impl std::error::Error for FieldError {}

pub trait View<'a>: Default {
    /// Reads a node that is not null.
    fn read_value(node: Node<'a>) -> ViewResult<Self>;

    fn read(node: Node<'a>) -> ViewResult<Self> {
        if node.is_null() { Ok(Self::default()) } else { Self::read_value(node) }
    }

    fn read_field(parent: Node<'a>, key: &str) -> ViewResult<Self> {
        Self::read(parent.get(key)).map_err(|error| error.under_key(key))
    }
}

/// Declares a struct and its [`View`]. Each field names its key; other keys are passed over.
macro_rules! view {
    ($(
        $(#[$doc:meta])*
        struct $name:ident $(<$life:lifetime>)? { $($field:ident: $type:ty = $key:literal),* $(,)? }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Default)]
        pub struct $name $(<$life>)? { $(pub $field: $type),* }

        impl<'a> $crate::view::View<'a> for $name $(<$life>)? {
            fn read_value(node: $crate::node::Node<'a>) -> $crate::view::ViewResult<Self> {
                let mut view = Self::default();
                for entry in $crate::view::map_entries(node)? {
                    match entry.key {
                        $($key => {
                            view.$field = $crate::view::View::read(entry.node)
                                .map_err(|error| error.under_key($key))?;
                        })*
                        _ => {}
                    }
                }
                Ok(view)
            }
        }
    )*};
}
pub(crate) use view;

pub fn map_entries<'a>(node: Node<'a>) -> ViewResult<&'a [Entry<'a>]> {
    if let Value::Map(entries) = node.value { Ok(entries) } else { Err(FieldError::expected("a map", node)) }
}

impl<'a> View<'a> for Node<'a> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        Ok(node)
    }
}

impl<'a> View<'a> for &'a str {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        node.as_str().ok_or_else(|| match node.value {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
                FieldError::new(node, format!("must be a string, not {}: put it in quotes", node.type_name()))
            }
            _ => FieldError::expected("a string", node),
        })
    }
}

impl View<'_> for bool {
    fn read_value(node: Node) -> ViewResult<Self> {
        if let Value::Bool(value) = node.value { Ok(value) } else { Err(FieldError::expected("true or false", node)) }
    }
}

impl View<'_> for i64 {
    fn read_value(node: Node) -> ViewResult<Self> {
        match node.value {
            Value::Int(value) => Ok(value),
            Value::Float(value) => Err(FieldError::new(node, format!("must be a whole number, not {value}"))),
            _ => Err(FieldError::expected("a whole number", node)),
        }
    }
}

impl<'a, T: View<'a>> View<'a> for Option<T> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        T::read_value(node).map(Some)
    }
}

/// In a list that rules read. Each item may get several findings, so this bounds the memory for one object.
const MAX_ITEMS: usize = 10_000;

impl<'a, T: View<'a>> View<'a> for Vec<T> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        let Value::List(items) = node.value else { return Err(FieldError::expected("a list", node)) };
        if items.len() > MAX_ITEMS {
            return Err(FieldError::new(node, format!("has more than {MAX_ITEMS} items")));
        }
        let mut views = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            views.push(T::read(*item).map_err(|error| error.under(&FieldPath::default().index(index)))?);
        }
        Ok(views)
    }
}

/// Labels, annotations or a selector. A key with no value holds "".
#[derive(Clone, Copy, Debug, Default)]
pub struct StringMap<'a>(&'a [Entry<'a>]);

impl<'a> StringMap<'a> {
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.0.iter().map(|entry| (entry.key, entry.node.as_str().unwrap_or_default()))
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn to_map(self) -> std::collections::BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> View<'a> for StringMap<'a> {
    fn read_value(node: Node<'a>) -> ViewResult<Self> {
        let entries = map_entries(node)?;
        for entry in entries {
            <&str>::read(entry.node).map_err(|error| error.under_key(entry.key))?;
        }
        Ok(Self(entries))
    }
}
