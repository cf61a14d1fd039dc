//! Finds the `${...}` in a string. Braces nest, and those inside CEL's string literals do not count.

use super::{Error, excerpt};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Segment<'a> {
    /// Text, with its escapes resolved.
    Text(String),
    /// What stands between `${` and `}`.
    Expression(&'a str),
}

pub(super) fn segments(mut rest: &str) -> Result<Vec<Segment<'_>>, Error> {
    let mut segments = Vec::new();
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            text.extend([before, "${"]);
            rest = after;
            continue;
        }
        text.push_str(before);
        if !text.is_empty() {
            segments.push(Segment::Text(std::mem::take(&mut text)));
        }
        let end = closing_brace(after)?;
        segments.push(Segment::Expression(&after[..end]));
        rest = &after[end + 1..];
    }
    text.push_str(rest);
    if !text.is_empty() {
        segments.push(Segment::Text(text));
    }
    Ok(segments)
}

/// A syntax error inside `${...}`. The commonest cause is a script's own variable, so it offers the escape.
pub(super) fn meant_for_a_shell(source: &str, problem: &str) -> Error {
    let source = excerpt(source);
    Error::Syntax(format!("in `${{{source}}}`: {problem}; if it is meant for a shell, write `$${{{source}}}`"))
}

fn closing_brace(source: &str) -> Result<usize, Error> {
    let bytes = source.as_bytes();
    let (mut at, mut depth) = (0, 0usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'}' if depth == 0 => return Ok(at),
            b'}' => depth -= 1,
            b'{' => depth += 1,
            b'\'' | b'"' => at = closing_quote(bytes, at),
            // CEL would read the shell's `${name//a/b}` as `name` and a comment.
            b'/' if bytes.get(at + 1) == Some(&b'/') => {
                let source = source.split('}').next().unwrap_or(source);
                return Err(meant_for_a_shell(source, "comments are not allowed here"));
            }
            _ => {}
        }
        at += 1;
    }
    let source = excerpt(source);
    Err(Error::Syntax(format!("`${{{source}` lacks a closing quote or `}}`; for a literal `${{`, write `$${{`")))
}

/// The operands of `&&` or of `||`, if that is the outermost operator of a valid expression. Otherwise the whole of it.
pub(crate) fn operands<'a>(source: &'a str, operator: &str) -> Vec<&'a str> {
    let bytes = source.as_bytes();
    let (mut at, mut depth, mut start, mut found) = (0, 0usize, 0, Vec::new());
    while let Some(rest @ [byte, ..]) = bytes.get(at..) {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            b'\'' | b'"' => at = closing_quote(bytes, at),
            _ if rest.starts_with(b"//") => return vec![source],
            _ if depth > 0 => {}
            _ if rest.starts_with(operator.as_bytes()) => {
                found.push(&source[start..at]);
                (start, at) = (at + 2, at + 1);
            }
            // Both bind more loosely than `&&`, and `?:` also than `||`.
            b':' | b'|' => return vec![source],
            _ => {}
        }
        at += 1;
    }
    found.push(&source[start..]);
    found
}

/// The index of the last byte of the string literal that opens at `start`; past the end if it never closes.
fn closing_quote(bytes: &[u8], start: usize) -> usize {
    let triple = [bytes[start]; 3];
    let quote = if bytes[start..].starts_with(&triple) { &triple[..] } else { &triple[..1] };
    let raw = matches!(bytes[..start], [.., b'r' | b'R'] | [.., b'r' | b'R', b'b' | b'B']);
    let mut at = start + quote.len();
    while at < bytes.len() && !bytes[at..].starts_with(quote) {
        at += if bytes[at] == b'\\' && !raw { 2 } else { 1 };
    }
    at + quote.len() - 1
}
