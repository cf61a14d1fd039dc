//! The place of a field in a manifest, and hints for a name that was mistyped there.

use std::fmt;

use serde_json::Value;

/// The place of a field in a manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(pub Vec<Segment>);

/// One level of a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// A field or map key.
    Key(String),
    /// A place in a list.
    Index(usize),
}

impl Path {
    /// A path from field names separated by dots. Not for users' keys, which may hold dots.
    pub fn of(dotted: &str) -> Self {
        Self(dotted.split('.').map(|key| Segment::Key(key.into())).collect())
    }

    /// The path of a field below this one.
    pub fn key(&self, key: &str) -> Self {
        self.join(&[Segment::Key(key.into())])
    }

    /// The path of an item of this list.
    pub fn index(&self, index: usize) -> Self {
        self.join(&[Segment::Index(index)])
    }

    /// This path, followed by more.
    pub fn join(&self, more: &[Segment]) -> Self {
        Self([&self.0, more].concat())
    }

    /// Whether the two are the same field, or one lies inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0) || other.0.starts_with(&self.0)
    }

    /// The field at this path in a document.
    pub(crate) fn in_document<'a>(&self, document: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(document, |value, segment| match segment {
            Segment::Key(key) => value.get_mut(key),
            Segment::Index(index) => value.get_mut(index),
        })
    }

    /// About the memory that it takes.
    pub(crate) fn size(&self) -> usize {
        (0..self.0.len()).map(|depth| size_of::<Segment>() + self.key_at(depth).len()).sum()
    }

    /// The key at a depth; empty for an index or past the end.
    pub fn key_at(&self, depth: usize) -> &str {
        match self.0.get(depth) {
            Some(Segment::Key(key)) => key,
            _ => "",
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        self.0.iter().enumerate().try_for_each(|(depth, segment)| match segment {
            Segment::Index(index) => write!(f, "[{index}]"),
            Segment::Key(key) if !plain(key) => write!(f, "[{key:?}]"),
            Segment::Key(key) if depth == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
        })
    }
}

/// The known name that an unknown one is most likely a typo of.
pub fn nearest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let unknown: String = unknown.to_lowercase().chars().take(100).collect();
    // Comparing is slow, and names that differ much in length cannot be close.
    let known = known.into_iter().filter(|name| name.len() <= 2 * unknown.len() + 2);
    let distances = known.map(|name| (strsim::damerau_levenshtein(&unknown, &name.to_lowercase()), name));
    let close = distances.filter(|(distance, name)| *distance <= (name.len() / 3).max(1));
    close.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// The end of a message about an unknown name: the nearest known one, or else a list of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match (nearest(unknown, known.iter().copied()), known.len()) {
        (Some(name), _) => format!("; did you mean `{name}`?"),
        (None, 0) => String::new(),
        (None, ..=12) => format!("; choose from {}", known.join(", ")),
        (None, _) => format!("; choose from {}, ...", known[..12].join(", ")),
    }
}
