//! Edits to an object. One list of them gives the changed tree and its JSON Patch.

use std::collections::HashMap;

use bumpalo::Bump;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::node::{Entry, Node, Value};
use super::path::{FieldPath, Segment};

/// What a mutator asks for. Maps on the way to `path` are made as needed.
#[derive(Clone, Debug)]
pub struct Edit<'a> {
    pub path: FieldPath<'a>,
    /// `None` removes the field.
    pub value: Option<Node<'a>>,
}

impl<'a> Edit<'a> {
    pub fn set(path: FieldPath<'a>, value: Node<'a>) -> Self {
        Self { path, value: Some(value) }
    }

    pub fn remove(path: FieldPath<'a>) -> Self {
        Self { path, value: None }
    }
}

/// One RFC 6902 operation. Its parent exists.
#[derive(Clone, Debug)]
pub struct Operation<'a> {
    pub path: FieldPath<'a>,
    pub change: Change<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Add(Node<'a>),
    Replace(Node<'a>),
    Remove,
}

impl Serialize for Operation<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, value) = match &self.change {
            Change::Add(value) => ("add", Some(value)),
            Change::Replace(value) => ("replace", Some(value)),
            Change::Remove => ("remove", None),
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("op", name)?;
        map.serialize_entry("path", &self.path.pointer())?;
        if let Some(value) = value {
            map.serialize_entry("value", value)?;
        }
        map.end()
    }
}

/// The edited tree, which shares all that is unchanged with `root`, and the operations that lead to it.
pub fn apply<'a>(arena: &'a Bump, root: Node<'a>, edits: &[Edit<'a>]) -> (Node<'a>, Vec<Operation<'a>>) {
    let mut editor = Editor { arena, operations: Vec::new() };
    let edited = editor.edit_children(root, &mut edits.iter().collect::<Vec<&Edit>>(), 0);
    (edited, editor.operations)
}

/// The edits that turn one map into another, for a policy that answers with a whole object.
pub fn between<'a>(before: Node<'a>, after: Node<'a>) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    if before.is_map() && after.is_map() {
        add_differences(before, after, FieldPath::default(), &mut edits);
    }
    edits
}

fn add_differences<'a>(before: Node<'a>, after: Node<'a>, path: FieldPath<'a>, edits: &mut Vec<Edit<'a>>) {
    match (before.value, after.value) {
        _ if before == after => {}
        (Value::Map(old), Value::Map(new)) => {
            let mut left: HashMap<&str, Node> = old.iter().map(|entry| (entry.key, entry.node)).collect();
            for entry in new {
                let old_value = left.remove(entry.key).unwrap_or_default();
                add_differences(old_value, entry.node, path.join(&[entry.key]), edits);
            }
            for entry in old.iter().filter(|entry| left.contains_key(entry.key)) {
                edits.push(Edit::remove(path.join(&[entry.key])));
            }
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            for (index, (old_item, new_item)) in old.iter().zip(new).enumerate() {
                add_differences(*old_item, *new_item, path.clone().index(index), edits);
            }
        }
        _ => edits.push(Edit::set(path, after)),
    }
}

struct Editor<'a> {
    arena: &'a Bump,
    operations: Vec<Operation<'a>>,
}

impl<'a> Editor<'a> {
    /// Applies edits that agree on their first `depth` segments. Each parent is copied once, however many there are.
    fn edit_children(&mut self, node: Node<'a>, edits: &mut [&Edit<'a>], depth: usize) -> Node<'a> {
        let step = |edit: &Edit<'a>| edit.path.segments()[depth];
        let mut steps: Vec<&str> = Vec::new();
        // Keys keep the order that they were asked for in, so that new fields read naturally.
        edits.sort_by_cached_key(|edit| match step(edit) {
            Segment::Index(index) => index,
            Segment::Key(key) => steps.iter().position(|seen| *seen == key).unwrap_or_else(|| {
                steps.push(key);
                steps.len() - 1
            }),
        });
        let groups = edits.chunk_by_mut(|a, b| step(a) == step(b));
        let value = if let Value::List(items) = node.value {
            let mut items = bumpalo::collections::Vec::from_iter_in(items.iter().copied(), self.arena);
            let mut removed = 0;
            for group in groups {
                let Segment::Index(index) = step(group[0]) else { continue };
                match self.edit_child(items.get(index - removed).copied(), group, depth, removed) {
                    Some(item) => items[index - removed] = item,
                    None => {
                        items.remove(index - removed);
                        removed += 1;
                    }
                }
            }
            Value::List(items.into_bump_slice())
        } else {
            let mut entries =
                bumpalo::collections::Vec::with_capacity_in(node.entries().len() + steps.len(), self.arena);
            entries.extend_from_slice_copy(node.entries());
            for group in groups {
                let Segment::Key(key) = step(group[0]) else { continue };
                let position = entries.iter().position(|entry: &Entry| entry.key == key);
                match (position, self.edit_child(position.map(|at| entries[at].node), group, depth, 0)) {
                    (Some(at), Some(child)) => entries[at].node = child,
                    (Some(at), None) => _ = entries.remove(at),
                    (None, Some(child)) => entries.push(Entry::new(key, child)),
                    (None, None) => {}
                }
            }
            Value::Map(entries.into_bump_slice())
        };
        Node { value, ..node }
    }

    /// `removed` counts the earlier items of this child's list that are gone, which shifts its index in the patch.
    fn edit_child(
        &mut self,
        child: Option<Node<'a>>,
        edits: &mut [&Edit<'a>],
        depth: usize,
        removed: usize,
    ) -> Option<Node<'a>> {
        let edit = edits[edits.len() - 1];
        let edited = if edit.path.segments().len() == depth + 1 {
            edit.value
        } else if let Some(child) = child.filter(|child| !child.is_null()) {
            return Some(self.edit_children(child, edits, depth + 1));
        } else {
            if edits.iter().all(|edit| edit.value.is_none()) {
                return child;
            }
            // A missing parent is added whole, in one operation.
            let recorded = self.operations.len();
            let parent = self.edit_children(Node::default(), edits, depth + 1);
            self.operations.truncate(recorded);
            Some(parent)
        };
        let change = match (child, edited) {
            (None, None) => return None,
            (Some(_), None) => Change::Remove,
            (None, Some(value)) => Change::Add(value),
            (Some(_), Some(value)) => Change::Replace(value),
        };
        let parent = FieldPath::from_segments(&edit.path.segments()[..depth]);
        let path = match edit.path.segments()[depth] {
            Segment::Key(key) => parent.key(key),
            Segment::Index(index) => parent.index(index - removed),
        };
        self.operations.push(Operation { path, change });
        edited
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::node_from_value;

    #[test]
    fn the_patch_and_the_tree_agree_and_unknown_fields_stay() {
        let arena = Bump::new();
        let mut object = json!({"a": null, "future": [1], "list": [0, 1, 2, 3], "m": {"x": 1, "y": 2}});
        let original = object.clone();
        let edits = [
            Edit::set(FieldPath::of(&["a", "b", "c/d"]), Node::text("1")),
            Edit::remove(FieldPath::of(&["list"]).index(2)),
            Edit::set(FieldPath::of(&["new", "p"]), Node::text("2")),
            Edit::remove(FieldPath::of(&["list"]).index(0)),
            Edit::set(FieldPath::of(&["m", "x"]), Node::text("3")),
            Edit::remove(FieldPath::of(&["m", "y"])),
            Edit::set(FieldPath::of(&["new", "q"]), Node::text("4")),
        ];
        let (edited, operations) = apply(&arena, node_from_value(&arena, &original), &edits);
        let expected = json!({"a": {"b": {"c/d": "1"}}, "future": [1], "list": [1, 3], "m": {"x": "3"},
                              "new": {"p": "2", "q": "4"}});
        assert_eq!(edited.to_json(), expected);
        assert_eq!(operations.len(), 6);
        let patch: json_patch::Patch = serde_json::from_value(json!(operations)).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
        assert_eq!(object, expected);
    }

    #[test]
    fn the_edits_between_two_trees_lead_from_one_to_the_other() {
        let arena = Bump::new();
        let before = json!({"kept": 1, "gone": 2, "same_length": [{"a": 1}, 2], "longer": [1]});
        let after = json!({"kept": 1, "new": {"b": 3}, "same_length": [{"a": 5}, 2], "longer": [1, 2]});
        let (from, to) = (node_from_value(&arena, &before), node_from_value(&arena, &after));
        let edits = between(from, to);
        let paths: Vec<String> = edits.iter().map(|edit| edit.path.text()).collect();
        assert_eq!(paths, ["new", "same_length[0].a", "longer", "gone"]);
        assert_eq!(apply(&arena, from, &edits).0, to);
    }
}
