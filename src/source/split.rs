//! Cuts a YAML stream into documents where kubectl does: at each line that starts with `---`.

use std::ops::Range;

use model::yaml::SyntaxError;

pub fn documents(text: &str, from: usize) -> Vec<Result<Range<usize>, SyntaxError>> {
    let bytes = text.as_bytes();
    let first = if text[from..].starts_with("---") { Some(from) } else { None };
    let later = memchr::memmem::find_iter(&bytes[from..], b"\n---").map(|newline| from + newline + 1);
    let separators = first.into_iter().chain(later);
    let mut documents = Vec::new();
    let mut start = from;
    for separator in separators {
        let end_of_line = memchr::memchr(b'\n', &bytes[separator..]).map_or(text.len(), |at| separator + at + 1);
        documents.push(Ok(start..separator));
        let rest = text[separator + 3..end_of_line].trim();
        // kubectl keeps the separator that opens a document, and reads what follows a line break in its comment.
        start = if start == separator && rest.contains(['\r', '\u{85}', '\u{2028}', '\u{2029}']) {
            separator
        } else {
            end_of_line
        };
        if !rest.is_empty() && !rest.starts_with('#') {
            let message = "kubectl allows only a comment after ---: start the document on the next line".into();
            documents.push(Err(SyntaxError { offset: separator, message }));
        }
    }
    documents.push(Ok(start..text.len()));
    documents.retain(|document| !document.as_ref().is_ok_and(Range::is_empty));
    documents
}
