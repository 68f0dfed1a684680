//! Values to text. The only file that knows serde-saphyr.

pub use serde_saphyr::ser::Error as WriteError;

use crate::node::Node;
use crate::text::lines;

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
        let margin = |line: &str| line.len() - line.trim_start_matches(' ').len();
        let mut step_to_map = None;
        let mut step_to_list = None;
        let mut parent = "";
        for line in lines(text) {
            let content = line.trim_start();
            if content.is_empty() || content.starts_with('#') {
                continue;
            }
            if parent.trim_end().ends_with(':') && !parent.trim_start().starts_with('-') {
                let step = if content.starts_with("- ") { &mut step_to_list } else { &mut step_to_map };
                step.get_or_insert(margin(line).saturating_sub(margin(parent)));
            }
            if step_to_map.is_some() && step_to_list.is_some() {
                break;
            }
            parent = line;
        }
        let indent = step_to_map.filter(|step| (2..=8).contains(step)).unwrap_or(2);
        Self { indent, indents_lists: step_to_list.is_some_and(|step| step > 0) }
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
