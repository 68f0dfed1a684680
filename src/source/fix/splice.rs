//! Turns the difference between two trees into replacements in the first one's text. All other bytes stay as they are.

use std::ops::Range;

use model::node::{Entry, Node, Value};
use model::yaml::{self, Layout};

/// `text` starts at the trees' offset `base`. With no `layout`, new values are written as JSON. Here and below, `None`
/// means that the text is laid out in a way that cannot be edited safely.
pub fn splice(text: &str, base: usize, before: Node, after: Node, layout: Option<Layout>) -> Option<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut splicer = Splicer { text, base, layout, newline, replacements: Vec::new() };
    if !splicer.descend(before, after)? {
        return None;
    }
    // Stable, so that what is added to a child comes before what is added to its parent.
    splicer.replacements.sort_by_key(|(range, _)| range.start);
    replaced(text, splicer.replacements)
}

/// `None` unless the ranges are in order, and apart.
pub fn replaced(text: &str, replacements: Vec<(Range<usize>, impl AsRef<str>)>) -> Option<String> {
    let mut edited = String::with_capacity(text.len() * 2);
    let mut copied = 0;
    for (range, new) in replacements {
        edited.extend([text.get(copied..range.start)?, new.as_ref()]);
        copied = range.end;
    }
    Some(edited + text.get(copied..)?)
}

struct Splicer<'t> {
    text: &'t str,
    base: usize,
    layout: Option<Layout>,
    newline: &'static str,
    replacements: Vec<(Range<usize>, String)>,
}

/// An entry or an item, and whether it stays.
struct Part {
    range: Range<usize>,
    is_kept: bool,
}

impl Splicer<'_> {
    /// False where the value has to be replaced whole.
    fn descend(&mut self, before: Node, after: Node) -> Option<bool> {
        // A list whose dashes are not indented has the position of its first item.
        let is_shared = before.items().first().is_some_and(|first| first.offset == before.offset);
        let written = if is_shared { "-" } else { self.text.get(self.at(before.offset)..)? };
        match (before.value, after.value) {
            (Value::Map(old), Value::Map(new)) if std::ptr::eq(old, new) => {}
            (Value::List(old), Value::List(new)) if std::ptr::eq(old, new) => {}
            // The same change may be made at the anchor. Reading back decides.
            _ if written.starts_with('*') => {}
            (Value::Map(old @ [_, ..]), Value::Map(new)) if new.iter().any(|it| before.entry(it.key).is_some()) => {
                self.map(before, old, new, written.starts_with('{'))?;
            }
            (Value::List(old), Value::List(new @ [_, ..])) if new.len() <= old.len() => {
                self.list(old, new, written.starts_with('['))?;
            }
            _ => return Some(before == after),
        }
        Some(true)
    }

    /// `new` has what is left of `old`, in order, and then what is added.
    fn map(&mut self, map: Node, old: &[Entry], mut new: &[Entry], is_flow: bool) -> Option<()> {
        let mut parts: Vec<Part> = Vec::new();
        for entry in old {
            let kept = new.first().filter(|next| next.key == entry.key);
            new = &new[usize::from(kept.is_some())..];
            // What a `<<` has brought in stands at its anchor.
            if entry.key_offset >= map.offset {
                let range = self.at(entry.key_offset)..self.end_of(entry)?;
                parts.push(Part { range, is_kept: kept.is_some() });
                if let Some(kept) = kept
                    && !self.descend(entry.node, kept.node)?
                {
                    self.replace(entry, kept.node, is_flow)?;
                }
            }
        }
        self.remove(&parts, is_flow, "")?;
        if new.is_empty() {
            return Some(());
        }
        let added = Node::from(Value::Map(new));
        let end = self.at(map.end);
        let (at, text) = if is_flow {
            let entries = self.flow(added)?;
            (parts.last()?.range.end, [", ", entries.get(1..entries.len() - 1)?].concat())
        } else {
            (self.line_end(end)?, self.indented(self.layout?.write(&added).ok()?.lines(), map.offset)?)
        };
        self.replacements.push((at..at, text));
        Some(())
    }

    /// Mutators either change items or remove them.
    fn list(&mut self, old: &[Node], new: &[Node], is_flow: bool) -> Option<()> {
        if old.len() == new.len() {
            for (old_item, new_item) in old.iter().zip(new) {
                if !self.descend(*old_item, *new_item)? {
                    return None;
                }
            }
            return Some(());
        }
        let mut left = new.iter().peekable();
        let part = |item: &Node| Part {
            range: self.at(item.offset)..self.at(item.end),
            is_kept: left.next_if(|next| *next == item).is_some(),
        };
        self.remove(&old.iter().map(part).collect::<Vec<Part>>(), is_flow, "-")
    }

    fn replace(&mut self, entry: &Entry, value: Node, is_flow: bool) -> Option<()> {
        let colon = self.after_colon(entry)?;
        let end = self.end_of(entry)?;
        let start = self.at(entry.node.offset).clamp(colon, end.max(colon));
        let gap = self.text.get(colon..start)?;
        let has_comment_or_anchor = gap.contains(['#', '&']);
        // A scalar on a later line stays there, below its comment.
        let is_in_place = !gap.contains('\n') || (has_comment_or_anchor && (is_flow || value.as_str().is_some()));
        let old = if is_in_place { self.text.get(start..end).unwrap_or_default() } else { "" };
        let block = if is_flow {
            String::new()
        } else {
            self.layout?.write(&Node::from(Value::Map(&[Entry::new("v", value)]))).ok()?
        };
        let inline = match (old.chars().next(), value.as_str()) {
            (Some(quote @ ('"' | '\'')), Some(text)) if !text.contains(['"', '\'', '\\']) => {
                format!("{quote}{text}{quote}")
            }
            _ if is_flow => self.flow(value)?,
            _ => block.lines().next()?.strip_prefix("v:")?.trim_start().into(),
        };
        if !old.is_empty() && !inline.is_empty() {
            self.replacements.push((start..end, inline));
        } else {
            // The last line of the gap belongs to the old value, and may hold its dash.
            let above_value = gap.rsplit_once('\n').map_or(gap, |(above, _)| above);
            let kept = if has_comment_or_anchor { above_value.trim_end() } else { "" };
            if !inline.is_empty() {
                // A value stands after its anchor and before its comment.
                let at = colon + kept.split('#').next()?.trim_end().len();
                self.replacements.push((at..at, [" ", &inline].concat()));
            }
            self.replacements.push((colon + kept.len()..end, String::new()));
        }
        if !is_flow {
            let at = self.line_end(end)?;
            self.replacements.push((at..at, self.indented(block.lines().skip(1), entry.key_offset)?));
        }
        Some(())
    }

    /// `marker` is what stands before a part on its line.
    fn remove(&mut self, parts: &[Part], is_flow: bool, marker: &str) -> Option<()> {
        let first_kept = parts.iter().position(|part| part.is_kept).unwrap_or_default();
        // Between brackets, taking whole lines spares the comments of the neighbours.
        let takes_lines = is_flow
            && parts.iter().any(|part| !part.is_kept)
            && self.text.get(parts[0].range.start..parts.last()?.range.end).is_some_and(|all| all.contains('#'))
            && parts.iter().all(|part| part.is_kept || self.has_own_lines(part) == Some(true));
        for (index, Part { range, .. }) in parts.iter().enumerate().filter(|(_, part)| !part.is_kept) {
            let gone = if takes_lines || (!is_flow && (index > first_kept || self.starts_line(&parts[0], marker)?)) {
                self.line_start(range.start)?.checked_sub(self.newline.len())?..self.line_end(range.end)?
            } else if index < first_kept {
                range.start..parts[index + 1].range.start
            } else {
                parts[index.checked_sub(1)?].range.end..range.end
            };
            self.replacements.push((gone, String::new()));
        }
        Some(())
    }

    fn starts_line(&self, part: &Part, marker: &str) -> Option<bool> {
        Some(self.text.get(self.line_start(part.range.start)?..part.range.start)?.trim() == marker)
    }

    fn has_own_lines(&self, part: &Part) -> Option<bool> {
        let rest_of_line = self.text.get(part.range.end..self.line_end(part.range.end)?)?;
        Some(self.starts_line(part, "")? && matches!(rest_of_line.trim(), "" | ","))
    }

    fn flow(&self, value: Node) -> Option<String> {
        if self.layout.is_some() { yaml::to_flow(value) } else { serde_json::to_string(&value).ok() }
    }

    /// New lines, each at the column of `offset`.
    fn indented<'l>(&self, lines: impl Iterator<Item = &'l str>, offset: u32) -> Option<String> {
        let margin = " ".repeat(self.at(offset) - self.line_start(self.at(offset))?);
        Some(lines.flat_map(|line| [self.newline, &margin, line]).collect())
    }

    fn at(&self, offset: u32) -> usize {
        (offset as usize).saturating_sub(self.base)
    }

    fn after_colon(&self, entry: &Entry) -> Option<usize> {
        let key_end = self.text.ceil_char_boundary(self.at(entry.key_offset) + entry.key.len());
        Some(key_end + self.text[key_end..].find(':')? + 1)
    }

    /// A value that is left out ends with its key.
    fn end_of(&self, entry: &Entry) -> Option<usize> {
        let end = self.text.get(..self.at(entry.node.end))?.trim_end().len();
        Some(if entry.node.is_null() { end.max(self.after_colon(entry)?) } else { end })
    }

    fn line_start(&self, at: usize) -> Option<usize> {
        Some(self.text.get(..at)?.rfind('\n').map_or(0, |found| found + 1))
    }

    /// After any comment, and before the line break. A block scalar's end lies beyond its last line.
    fn line_end(&self, at: usize) -> Option<usize> {
        let at = self.text.get(..at)?.trim_end().len();
        Some(self.text[at..].find(['\r', '\n']).map_or(self.text.len(), |found| at + found))
    }
}
