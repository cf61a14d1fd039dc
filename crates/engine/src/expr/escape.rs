//! How a CRD's rule spells a field whose name is not a name in CEL: `a__dash__b` for `a-b`, and `__in__` for `in`.

const SYMBOLS: [(&str, &str); 4] = [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];

const KEYWORDS: &str = "true false null in as break const continue else for function if import let loop package \
    namespace return var void while";

/// The field that an escaped name stands for; `None` if the name has no escape.
pub(super) fn unescape(name: &str) -> Option<String> {
    let inner = name.strip_prefix("__").and_then(|it| it.strip_suffix("__"));
    if let Some(keyword) = KEYWORDS.split(' ').find(|keyword| Some(*keyword) == inner) {
        return Some(keyword.into());
    }
    let (mut field, mut rest) = (String::new(), name);
    while let Some(first) = rest.chars().next() {
        let symbol = SYMBOLS.iter().find(|(escaped, _)| rest.starts_with(escaped));
        let length = symbol.map_or(first.len_utf8(), |(escaped, _)| escaped.len());
        field += symbol.map_or(&rest[..length], |(_, plain)| plain);
        rest = &rest[length..];
    }
    (field != name).then_some(field)
}

/// A field's name as a rule must write it.
pub(super) fn escape(field: &str) -> String {
    SYMBOLS.iter().fold(field.to_owned(), |name, (escaped, plain)| name.replace(plain, escaped))
}
