//! An entry of a rule's `kinds`.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use crate::kube::Kind;
use crate::model::KindPattern;

/// The kinds without an API group that a Platform may write or wait for.
const CORE: &str = "ConfigMap Endpoints LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod \
                    PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount";

/// `Kind.group` or `*.group`. In either, `*.domain` in place of the group stands for every group under that domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    base: KindPattern,
    is_domain: bool,
}

impl FromStr for Pattern {
    type Err = String;

    /// A pattern for a kind that cannot exist would silently match nothing, so it is refused.
    fn from_str(text: &str) -> Result<Self, String> {
        let under = text.split_once('.').and_then(|(name, rest)| Some(format!("{name}.{}", rest.strip_prefix("*.")?)));
        let base = under.as_deref().unwrap_or(text).parse::<KindPattern>().map_err(|error| error.to_string())?;
        let is_version = |it: &str| it.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
        match (base.name(), base.group().split_once('.')) {
            (_, Some((version, group))) if is_version(version) && group.contains('.') => {
                Err(format!("a rule is for all versions of a kind; leave out `{version}`"))
            }
            (Some(name), _) if base.group().is_empty() && !CORE.split(' ').any(|it| it == name) => {
                Err(format!("add the kind's API group, as in {name}.example.com"))
            }
            (Some(name), _) if name.ends_with('s') && !name.contains(char::is_uppercase) => {
                Err(format!("`{name}` looks like a resource's name; write the kind as manifests do, such as Widget"))
            }
            _ => Ok(Self { base, is_domain: under.is_some() }),
        }
    }
}

impl Pattern {
    /// Whether it matches some kinds of an API group.
    pub fn reaches(&self, group: &str) -> bool {
        group
            .strip_suffix(self.base.group())
            .is_some_and(|it| if self.is_domain { it.ends_with('.') } else { it.is_empty() })
    }

    /// The one kind that it names, if it has no `*`.
    pub fn kind(&self) -> Option<Kind> {
        let name = self.base.name().filter(|_| !self.is_domain)?;
        Some(Kind { group: self.base.group().to_owned().into(), name: name.to_owned().into() })
    }

    /// Its API group, or its domain.
    pub(super) fn group(&self) -> &str {
        self.base.group()
    }

    /// `None` unless it matches a kind. The lower, the more specific: a longer group, and then a kind before a `*`.
    pub(super) fn rank(&self, kind: &Kind) -> Option<(Reverse<usize>, bool)> {
        let matches = self.reaches(&kind.group) && self.base.name().is_none_or(|name| name == kind.name);
        matches.then(|| (Reverse(self.group().len()), self.base.name().is_none()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joint = match (self.is_domain, self.group()) {
            (true, _) => ".*.",
            (false, "") => "",
            (false, _) => ".",
        };
        write!(f, "{}{joint}{}", self.base.name().unwrap_or("*"), self.group())
    }
}
