//! Assembles lists and maps in the arena, for the JSON and the YAML reader alike.

use std::collections::HashMap;

use bumpalo::Bump;

use super::node::{Entry, Node, Value};

/// Up to this many keys, comparing each pair is quicker than hashing.
const SMALL_MAP: usize = 24;

/// The children of every open collection share two stacks, and move to the arena when it closes.
pub struct TreeBuilder<'a> {
    pub arena: &'a Bump,
    pub items: Vec<Node<'a>>,
    pub entries: Vec<Entry<'a>>,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self { arena, items: Vec::with_capacity(16), entries: Vec::with_capacity(48) }
    }

    /// Closes the list whose first item is `items[start]`.
    pub fn close_list(&mut self, start: usize) -> Value<'a> {
        let items = self.arena.alloc_slice_copy(&self.items[start..]);
        self.items.truncate(start);
        Value::List(items)
    }

    /// Closes the map whose first entry is `entries[start]`. Of two equal keys the later wins, as in kubectl.
    pub fn close_map(&mut self, start: usize, mut on_repeat: impl FnMut(&Entry<'a>, &Entry<'a>)) -> Value<'a> {
        let entries = &mut self.entries[start..];
        let mut positions: Option<HashMap<&str, usize>> = (entries.len() > SMALL_MAP).then(HashMap::new);
        let mut kept = 0;
        for index in 0..entries.len() {
            let entry = entries[index];
            let position = match &mut positions {
                Some(positions) => *positions.entry(entry.key).or_insert(kept),
                None => entries[..kept].iter().position(|earlier| earlier.key == entry.key).unwrap_or(kept),
            };
            if position == kept {
                kept += 1;
            } else {
                on_repeat(&entries[position], &entry);
            }
            entries[position] = entry;
        }
        let entries = self.arena.alloc_slice_copy(&entries[..kept]);
        self.entries.truncate(start);
        Value::Map(entries)
    }
}
