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
    // Reading characters makes this another type than the reader's parser. That one then has a single caller and is
    // inlined there, which makes every check of files 4% faster.
    let mut parser = Parser::new_from_iter_with_options(text.chars(), options);
    let offsets: Vec<usize> = text.char_indices().map(|(offset, _)| offset).chain([text.len()]).collect();
    let mut found = Vec::new();
    while let Some(next) = parser.next_event() {
        let (event, span) = next.ok()?;
        if matches!(event, Event::Comment(..) | Event::Anchor(..)) {
            let offset = *offsets.get(span.start.index())?;
            found.push(CommentOrAnchor { offset, text: text.get(offset..*offsets.get(span.end.index())?)?.trim_end() });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_are_found_after_wide_characters_and_not_in_strings() {
        let text = "é: &ü \"日本 # no\" # one\r\nb: |\n  # 語\nc: [] # twö";
        let found = comments_and_anchors(text).unwrap();
        assert_eq!(found.iter().map(|it| it.text).collect::<Vec<_>>(), ["&ü", "# one", "# twö"]);
        assert!(found.iter().all(|it| text[it.offset..].starts_with(it.text)));
    }
}
