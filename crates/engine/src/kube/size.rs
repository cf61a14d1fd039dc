//! How much memory a JSON value takes once it is parsed, and how many bytes the API server stores for it.

use std::io;

use serde::Serialize;
use serde_json::Value;

/// One value, without its text.
pub(crate) const VALUE: usize = 32;
/// A map that has any entry. It is allocated with room for eleven, so 25 bytes of JSON can take 700.
pub(crate) const MAP: usize = 600;
/// One entry of a map, without its key's text or its value.
pub(crate) const ENTRY: usize = 64;

/// The measures of a JSON value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// An estimate of its memory.
    pub bytes: usize,
    /// How many maps and lists lie inside each other.
    pub depth: usize,
    /// The length of its longest list. [`of_text`] leaves it 0.
    pub longest_list: usize,
}

/// The size of a parsed value.
pub fn of(value: &Value) -> Size {
    let leaf = |bytes| Size { bytes, ..Size::default() };
    let add = |sum: Size, inner: Size| Size {
        bytes: sum.bytes + inner.bytes,
        depth: sum.depth.max(inner.depth + 1),
        longest_list: sum.longest_list.max(inner.longest_list),
    };
    match value {
        Value::String(text) => leaf(VALUE + text.len()),
        Value::Array(items) => {
            items.iter().map(of).fold(Size { bytes: VALUE, depth: 1, longest_list: items.len() }, add)
        }
        Value::Object(fields) => {
            let empty = Size { depth: 1, ..leaf(VALUE + if fields.is_empty() { 0 } else { MAP }) };
            fields
                .iter()
                .fold(empty, |sum, (key, value)| add(Size { bytes: sum.bytes + ENTRY + key.len(), ..sum }, of(value)))
        }
        _ => leaf(VALUE),
    }
}

/// About the size that compact JSON would have if it were parsed. This allocates nothing.
pub fn of_text(json: &str) -> Size {
    let (mut size, mut depth) = (Size { bytes: VALUE + json.len(), ..Size::default() }, 0usize);
    let mut bytes = json.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => {
                while let Some(inner) = bytes.next().filter(|inner| *inner != b'"') {
                    bytes.next_if(|_| inner == b'\\');
                }
            }
            b'{' | b'[' => {
                depth += 1;
                size.depth = size.depth.max(depth);
                if !matches!(bytes.peek(), Some(b'}' | b']')) {
                    size.bytes += VALUE + if byte == b'{' { MAP } else { 0 };
                }
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b':' => size.bytes += ENTRY,
            b',' => size.bytes += VALUE,
            _ => {}
        }
    }
    size
}

/// The length of a value as the API server writes it to etcd, where each `<`, `>` and `&` takes six bytes.
pub fn stored(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let escaped = bytes.iter().filter(|byte| matches!(byte, b'<' | b'>' | b'&')).count();
            let line_separators = bytes.windows(3).filter(|it| matches!(it, [0xe2, 0x80, 0xa8 | 0xa9])).count();
            self.0 += bytes.len() + 5 * escaped + 3 * line_separators;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_and_tree_agree() {
        let hosts: Value = (0..100).map(|port| json!({"host": "a", "port": port})).collect();
        for value in [hosts, json!({"a": [[], {}, [1, [2]]], "b": "x"}), json!(["{{{{[[\"{:,\\", "}"])] {
            let (tree, text) = (of(&value), of_text(&value.to_string()));
            assert_eq!(tree.depth, text.depth, "{value}");
            assert!(tree.bytes <= text.bytes && text.bytes < tree.bytes * 5 / 4, "{tree:?} {text:?}");
        }
    }

    #[test]
    fn what_go_escapes_counts_in_full() {
        assert_eq!(stored(&"a<&>\u{2028}"), r#""a\u003c\u0026\u003e\u2028""#.len());
    }
}
