//! Image references and their mirrors.

use std::collections::BTreeMap;

/// An image with its longest matching prefix replaced.
///
/// A prefix matches whole parts of the name only, so `ghcr.io/a` leaves `ghcr.io/ab` alone. A short name also matches
/// as what it stands for: `nginx` as `docker.io/library/nginx`.
pub fn mirror(image: &str, mirrors: &BTreeMap<String, String>) -> String {
    let full = in_full(image);
    let matches = mirrors.iter().filter_map(|(prefix, replacement)| {
        let rest = after(&full, prefix).or_else(|| after(image, prefix))?;
        Some((replacement.trim_end_matches('/'), rest))
    });
    match matches.min_by_key(|(_, rest)| rest.len()) {
        // A mirror may lie under the prefix that it replaces.
        Some((replacement, rest)) if after(image, replacement).is_none_or(|own| own.len() > rest.len()) => {
            format!("{replacement}{rest}")
        }
        _ => image.to_owned(),
    }
}

/// What follows a prefix that ends where a part of the name does.
fn after<'a>(image: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = image.strip_prefix(prefix.trim_end_matches('/'))?;
    // A colon with a slash after it starts a port, and so another registry.
    let is_tag = rest.starts_with([':', '@']) && !rest.contains('/');
    (rest.is_empty() || rest.starts_with('/') || is_tag).then_some(rest)
}

fn in_full(image: &str) -> String {
    match image.split_once('/') {
        None => format!("docker.io/library/{image}"),
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => image.to_owned(),
        Some(_) => format!("docker.io/{image}"),
    }
}
