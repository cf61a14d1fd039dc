//! What the tag of a PostgreSQL image says, and the image that a `version` stands for.

use serde_json::Value;

use super::objects::CATALOG_MAJOR;
use crate::kube::{Object, at, or, text};

const REPOSITORY: &str = "ghcr.io/cloudnative-pg/postgresql";
const VARIANTS: [&str; 3] = ["minimal", "standard", "system"];
const DISTRIBUTIONS: [&str; 4] = ["bullseye", "bookworm", "trixie", "forky"];
/// A new Cluster runs on this one. CloudNativePG builds it for PostgreSQL 13 and later.
const NEW_DISTRIBUTION: &str = "trixie";

fn tag(image: &str) -> &str {
    let name = image.split('@').next().and_then(|it| it.rsplit('/').next());
    name.and_then(|it| it.split_once(':')).map_or("", |(_, tag)| tag)
}

fn word_among(image: &str, words: &[&'static str]) -> Option<&'static str> {
    words.iter().copied().find(|word| tag(image).split('-').any(|it| it == *word))
}

/// The number that an image's tag starts with.
pub(super) fn major(image: &str) -> Option<i64> {
    tag(image).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The Debian release that an image is built on, if its name tells.
pub(super) fn distribution(image: &str) -> Option<&'static str> {
    let is_plain = image.starts_with(&format!("{REPOSITORY}:")) && !tag(image).contains(char::is_alphabetic);
    word_among(image, &DISTRIBUTIONS).or(is_plain.then_some("bullseye"))
}

/// The image for a `version`. `running` is the image of the data that it will serve, whose distribution it must share:
/// another C library sorts text differently, which corrupts indexes.
///
/// CloudNativePG has deprecated the plain tags, so a new Cluster gets one only for an exact version, which may have no
/// other.
pub(super) fn of_version(version: &str, running: Option<&str>, needs_barman: bool) -> String {
    let suffix = match running {
        _ if version.contains(['-', '@']) => None,
        Some(image) => {
            word_among(image, &DISTRIBUTIONS).map(|it| (word_among(image, &VARIANTS).unwrap_or("system"), it))
        }
        None => (version.parse::<u32>().is_ok_and(|major| major >= 13))
            .then_some((if needs_barman { "system" } else { "standard" }, NEW_DISTRIBUTION)),
    };
    match suffix {
        Some((variant, distribution)) => format!("{REPOSITORY}:{version}-{variant}-{distribution}"),
        None => format!("{REPOSITORY}:{version}"),
    }
}

/// Whether an image is the one with a version's plain tag, perhaps from a mirror.
pub(super) fn is_plain(image: &str, version: &str) -> bool {
    tag(image) == version
}

/// The major version that a Cluster asks for.
pub(super) fn asked_major(cluster: &Value) -> Option<i64> {
    at(cluster, CATALOG_MAJOR).as_i64().or_else(|| major(text(cluster, "/spec/imageName")))
}

/// The major version of a Cluster's data, once it has any. Its spec may name an image that has never run.
pub(super) fn data_major(cluster: &Object) -> Option<i64> {
    cluster.int("/status/pgDataImageInfo/majorVersion").filter(|_| !cluster.text("/status/currentPrimary").is_empty())
}

/// The image that last ran on a Cluster's data, or else the one that it asks for.
pub(super) fn of_data(cluster: &Object) -> &str {
    or(cluster.text("/status/pgDataImageInfo/image"), cluster.text("/spec/imageName"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_keeps_the_distribution_of_the_data() {
        for (version, running, expected) in [
            ("17", None, "17-standard-trixie"),
            ("17.5", None, "17.5"),
            ("12", None, "12"),
            ("17-minimal-bookworm", None, "17-minimal-bookworm"),
            ("17", Some("ghcr.io/cloudnative-pg/postgresql:16"), "17"),
            ("17", Some("mirror:5000/postgresql:16.4-5"), "17"),
            ("18", Some("mirror/postgresql:17-standard-trixie"), "18-standard-trixie"),
            ("18.5", Some("pg:18.4-202605010000-minimal-bookworm@sha256:ab"), "18.5-minimal-bookworm"),
            ("17", Some("pg:16.4-bookworm"), "17-system-bookworm"),
        ] {
            assert_eq!(of_version(version, running, false), format!("{REPOSITORY}:{expected}"), "{running:?}");
        }
        assert_eq!(of_version("17", None, true), format!("{REPOSITORY}:17-system-trixie"));
    }
}
