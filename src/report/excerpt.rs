//! The line of source that a finding is about.

use std::ops::Range;

use model::text::printable;
use source::Source;

/// The most bytes on each side of the field.
const CONTEXT: usize = 400;

pub struct Excerpt {
    pub line: usize,
    pub text: String,
    pub underlined: Range<usize>,
}

impl Excerpt {
    /// `None` far into a long line, such as minified JSON, where the position alone says more.
    pub fn at(source: &Source, offset: usize) -> Option<Self> {
        let text = &source.text;
        let line = source.position(offset).line;
        let bounds = source.line_range(line);
        let offset = text.floor_char_boundary(offset.min(bounds.end));
        let start = Some(bounds.start).filter(|start| offset - start <= CONTEXT)?;
        let end = text.floor_char_boundary(offset + CONTEXT).min(bounds.end);
        let (token, after) = text[offset..end].split_at(token_length(&text[offset..end]));
        let [before, token, after] =
            [&text[start..offset], token, after].map(|part| printable(&part.replace('\t', " ")).into_owned());
        Some(Self { line, underlined: before.len()..before.len() + token.len(), text: [before, token, after].concat() })
    }
}

/// The length of the key or scalar that `text` starts with.
fn token_length(text: &str) -> usize {
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].find(quote).map_or(text.len(), |end| end + 2),
        Some('{' | '[') => 1,
        _ => {
            let end = [": ", " #", ",", "}", "]"].iter().filter_map(|end| text.find(end)).min().unwrap_or(text.len());
            text[..end].trim_end().trim_end_matches(':').len()
        }
    }
}
