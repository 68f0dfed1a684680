//! Values to text. The only file that knows serde-saphyr.

pub use serde_saphyr::ser::Error as WriteError;

use crate::node::Node;

pub fn to_string(value: &impl serde::Serialize) -> Result<String, WriteError> {
    Layout { indent: 2, indents_lists: false }.write(value)
}

/// On one line, for a place between brackets.
pub fn to_flow(value: Node) -> Option<String> {
    Some(to_string(&serde_saphyr::FlowSeq([value])).ok()?.trim_end().strip_prefix('[')?.strip_suffix(']')?.into())
}

/// How a document nests its blocks.
#[derive(Clone, Copy)]
pub struct Layout {
    indent: usize,
    indents_lists: bool,
}

impl Layout {
    /// Follows the first nested map and the first nested list in `text`.
    pub fn of(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let margin = |line: &str| line.len() - line.trim_start_matches(' ').len();
        let first_step = |to_list: bool| {
            let opens_block = |line: &str| line.trim_end().ends_with(':') && !line.trim_start().starts_with('-');
            let mut pairs = lines.clone().zip(lines.clone().skip(1));
            let (parent, child) =
                pairs.find(|(parent, child)| opens_block(parent) && child.trim_start().starts_with("- ") == to_list)?;
            margin(child).checked_sub(margin(parent))
        };
        let indent = first_step(false).filter(|step| (2..=8).contains(step)).unwrap_or(2);
        Self { indent, indents_lists: first_step(true).is_some_and(|step| step > 0) }
    }

    pub fn write(self, value: &impl serde::Serialize) -> Result<String, WriteError> {
        // kubectl cannot read the block scalar that this writes for text which starts with a tab.
        let options = serde_saphyr::ser_options! {
            indent_step: self.indent,
            compact_list_indent: !self.indents_lists,
            prefer_block_scalars: false,
        };
        serde_saphyr::to_string_with_options(value, options)
    }
}
