//! Comments and anchors: what an author wrote that is not in the tree.

use granit_parser::{Event, Parser};

/// A comment with its `#`, or an anchor with its `&`.
pub struct CommentOrAnchor<'t> {
    pub offset: usize,
    pub text: &'t str,
}

/// In the order of the text. `None` if it is not valid YAML.
pub fn comments_and_anchors(text: &str) -> Option<Vec<CommentOrAnchor<'_>>> {
    let options = granit_parser::options! {
        emit_comments: true,
        emit_anchor_events: true,
        max_buffered_comment_events: usize::MAX,
    };
    let mut parser = Parser::new_from_str_with_options(text, options);
    let mut found = Vec::new();
    while let Some(next) = parser.next_event() {
        let (event, span) = next.ok()?;
        if matches!(event, Event::Comment(..) | Event::Anchor(..)) {
            let offset = span.start.byte_offset()?;
            found.push(CommentOrAnchor { offset, text: text.get(offset..span.end.byte_offset()?)?.trim_end() });
        }
    }
    found.sort_by_key(|it| it.offset);
    Some(found)
}

/// Each `#` with the rest of its line, and each `&` with the rest of its word. This needs no parser, and it covers
/// every comment and anchor, along with text in strings that only looks like one.
pub fn possible_comments_and_anchors(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[memchr::memchr2(b'#', b'&', rest.as_bytes())?..];
        let end = if rest.starts_with('#') {
            memchr::memchr2(b'\r', b'\n', rest.as_bytes())
        } else {
            rest.find([' ', '\t', '\r', '\n', '#'])
        };
        let found;
        (found, rest) = rest.split_at(end.unwrap_or(rest.len()));
        Some(found)
    })
}
