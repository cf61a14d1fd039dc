//! Versions, and the ranges of `upgradeFrom`.

use platform_api::Release;
use semver::{Op, Version, VersionReq};

/// Reads a version, also as `v1.4.0` or `1.4`.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    ["", ".0", ".0.0"].iter().find_map(|padding| Version::parse(&format!("{text}{padding}")).ok())
}

/// A range as Helm and npm write it: `>=1.3.0 <2`, `1.3.x`, `~1.3 || ^2`.
#[derive(Debug)]
pub struct Range(Vec<VersionReq>);

impl Range {
    /// Reads a range.
    pub fn parse(text: &str) -> Option<Self> {
        text.split("||").map(alternative).collect::<Option<_>>().map(Self)
    }

    /// Whether a version is in it. A pre-release is just below its release: `>=1.3` has 1.4.0-rc.1, but not 1.3.0-rc.1.
    pub fn contains(&self, version: &Version) -> bool {
        let release = Version::new(version.major, version.minor, version.patch);
        let starts_at = |it: &semver::Comparator| {
            let bound = Version::new(it.major, it.minor.unwrap_or(0), it.patch.unwrap_or(0));
            !matches!(it.op, Op::Less | Op::LessEq) && bound == release
        };
        self.0.iter().any(|it| it.matches(version) || it.matches(&release) && !it.comparators.iter().any(starts_at))
    }
}

/// Rewrites one side of `||` in Cargo's syntax for the semver crate, which needs commas and reads `1.3` as `^1.3`.
fn alternative(text: &str) -> Option<VersionReq> {
    let (mut comparators, mut operator) = (Vec::new(), "");
    for word in text.split([' ', ',']).filter(|word| !word.is_empty()) {
        let version = word.trim_start_matches(['<', '>', '=', '~', '^']);
        if version.len() < word.len() {
            operator = &word[..word.len() - version.len()];
        }
        if !version.is_empty() {
            let is_wild = version.split('.').any(|part| matches!(part, "*" | "x" | "X"));
            let implied = if operator.is_empty() && !is_wild { "=" } else { "" };
            comparators.push(format!("{implied}{}{}", std::mem::take(&mut operator), version.trim_start_matches('v')));
        }
    }
    VersionReq::parse(&comparators.join(", ")).ok().filter(|_| operator.is_empty())
}

/// Whether a Platform on version `from` may move to a release. Staying on a version, or going back, is no upgrade.
pub fn may_move(from: &str, to: &Release) -> bool {
    let Some(range) = to.upgrade_from.as_deref().filter(|_| from != to.version) else { return true };
    parse(from).is_some_and(|from| {
        parse(&to.version).is_some_and(|to| from >= to)
            || Range::parse(range).is_some_and(|range| range.contains(&from))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges() {
        for (range, inside, outside) in [
            (">=1.3.0", "1.3.0 v1.4 2 1.4.0-rc.1", "1.2.9 1.3.0-rc.1"),
            (">= 1.3.0 < 2", "1.9.9", "2.0.0 1.2.0"),
            (">=1.3.0, <1.5.0", "1.4.7", "1.5.0"),
            ("1.3.0", "1.3.0", "1.3.1"),
            ("1.3.x", "1.3.7", "1.4.0"),
            ("~1.3 || ^v2", "1.3.7 2.5.0", "1.4.0 3.0.0"),
            (">=1.3.0-rc.2", "1.3.0-rc.2 1.3.0", "1.3.0-rc.1"),
        ] {
            let holds = |version| Range::parse(range).unwrap().contains(&parse(version).unwrap());
            assert!(inside.split(' ').all(holds) && !outside.split(' ').any(holds), "{range}");
        }
        for range in ["", "latest", ">=", ">=1 <", "1.2 - 1.4", ">=1 ||"] {
            assert!(Range::parse(range).is_none(), "{range}");
        }
    }

    #[test]
    fn only_upgrades_are_held() {
        let to = Release { version: "2.0.0".into(), upgrade_from: Some("1.9.x".into()), ..Release::default() };
        for (from, allowed) in [("1.9.3", true), ("1.8.0", false), ("2.0.0", true), ("2.1.0", true), ("main", false)] {
            assert_eq!(may_move(from, &to), allowed, "{from}");
        }
    }
}
