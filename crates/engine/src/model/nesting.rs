//! Platforms that make Platforms. Each tells its children where they stand, so that none can multiply without end.

use std::fmt;

use platform_api::{Platform, names};

use super::ledger::annotation;
use crate::kube::limits::{NESTED_PLATFORMS, NESTING};

/// Where a Platform stands below the one that a person has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Nesting {
    pub level: usize,
    /// How many Platforms its level would have if all those above it made as many as its own ancestors do.
    width: usize,
}

impl Nesting {
    const TOP: Self = Self { level: 0, width: 1 };

    pub fn of(platform: &Platform) -> Self {
        Self::in_annotations(|key| annotation(platform, key))
    }

    /// Most children of a top Platform have no such annotation, and their record shows that they are children.
    pub fn in_annotations<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        let parse = |text: &str| {
            let (level, width) = text.split_once(' ')?;
            Some(Self { level: level.parse().ok()?, width: width.parse().ok()? })
        };
        let unmarked = if annotation(names::RECORD).is_some() { Self::TOP.below(1) } else { Self::TOP };
        annotation(names::NESTING).and_then(parse).unwrap_or(unmarked)
    }

    /// Where each of `count` children stands.
    pub fn below(self, count: usize) -> Self {
        Self { level: self.level.saturating_add(1), width: self.width.saturating_mul(count) }
    }

    /// The limit that it passes, if any.
    pub fn excess(self) -> Option<String> {
        if self.level > NESTING {
            Some(format!("Platforms may be nested {NESTING} levels deep at most; does a Blueprint contain itself?"))
        } else {
            (self.width > NESTED_PLATFORMS)
                .then(|| format!("one level may have {NESTED_PLATFORMS} nested Platforms at most; make fewer in each"))
        }
    }
}

impl fmt::Display for Nesting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.level, self.width)
    }
}
