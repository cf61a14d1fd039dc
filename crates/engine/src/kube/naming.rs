//! Object names. A different name would be a new, empty database, so what a given input produces never changes.

use super::digest;

/// The longest DNS label, and the longest label value.
pub const LABEL: usize = 63;

/// A valid name of at most `limit` characters. A text that is already one is kept; any other is cleaned, cut and
/// given a digest of the original, so that two texts never meet in one name.
pub fn fit(text: &str, limit: usize) -> String {
    if is_label(text) && text.len() <= limit {
        return text.to_owned();
    }
    let cleaned: String =
        text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect();
    let kept: String = cleaned.trim_matches('-').chars().take(limit.saturating_sub(9)).collect();
    let kept = kept.trim_end_matches('-');
    format!("{}-{}", if kept.is_empty() { "x" } else { kept }, &digest::of_bytes(text)[..8])
}

/// As [`fit`], for a name that a Service will carry: those must start with a letter.
pub fn fit_service(text: &str, limit: usize) -> String {
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        fit(text, limit)
    } else {
        fit(&format!("p-{text}"), limit)
    }
}

/// Whether a text is made like a DNS label, whatever its length.
pub fn is_label(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(alphanumeric) && text.ends_with(alphanumeric) && text.chars().all(|c| alphanumeric(c) || c == '-')
}

/// Whether a text is a DNS subdomain, the name of most kinds.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

/// Whether a text can be the name of some kind of object, and so is safe in a request's path.
pub fn is_object_name(text: &str) -> bool {
    (1..=253).contains(&text.len())
        && !matches!(text, "." | "..")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c))
}

/// Whether a text can be a label's value.
pub fn is_label_value(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.is_empty()
        || text.len() <= LABEL
            && text.starts_with(alphanumeric)
            && text.ends_with(alphanumeric)
            && text.chars().all(|c| alphanumeric(c) || "-._".contains(c))
}

/// Whether a text can be the key of a label or annotation.
pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    is_subdomain(prefix) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_fits_and_keeps_its_identity() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut seen = std::collections::HashMap::new();
        for _ in 0..5000 {
            let text: String =
                (0..rng.usize(0..80)).filter_map(|_| rng.choice(['a', 'A', '-', '.', '1', 'é'])).collect();
            let name = fit_service(&text, 43);
            assert!(is_label(&name) && name.len() <= 43 && name.starts_with(char::is_alphabetic), "{text:?}: {name}");
            assert_eq!(seen.entry(name).or_insert_with(|| text.clone()), &text);
        }
    }

    #[test]
    fn a_valid_name_is_kept() {
        assert_eq!(fit("acme-db", 7), "acme-db");
        assert_eq!(fit("Orders_v1.DLQ", LABEL), format!("orders-v1-dlq-{}", &digest::of_bytes("Orders_v1.DLQ")[..8]));
    }
}
