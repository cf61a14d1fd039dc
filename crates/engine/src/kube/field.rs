//! The fields that `ignoreFields` names, and the digest of the fields that we own.

use serde_json::{Map, Value};

use super::digest;

/// A field such as `spec.replicas`, `containers[name=main].image` or `metadata.labels["example.com/tier"]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Key(String),
    Item { key: String, value: String },
}

impl Field {
    /// Reads a field's path.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            if let Some(inner) = rest.strip_prefix('[') {
                let (inner, after) = inner.split_once(']')?;
                let unquoted = inner.trim_matches(['"', '\'']);
                parts.push(match inner.split_once('=') {
                    _ if unquoted != inner && !inner.contains('=') => Part::Key(unquoted.into()),
                    Some((key, value)) => Part::Item { key: key.into(), value: value.trim_matches(['"', '\'']).into() },
                    None => return None,
                });
                rest = after;
            } else {
                rest = rest.strip_prefix('.').unwrap_or(rest);
                let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                if key.is_empty() || key.contains(['/', '*', ' ']) {
                    return None;
                }
                parts.push(Part::Key(key.into()));
                rest = after;
            }
        }
        (!parts.is_empty()).then_some(Self(parts))
    }

    /// The keys on its way, without the items of lists.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Key(key) = part { Some(&**key) } else { None })
    }

    /// Its value in a document.
    pub(crate) fn get<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(document, |value, part| match part {
            Part::Key(key) => value.get(key),
            Part::Item { .. } => value.as_array()?.iter().find(|item| part.matches(item)),
        })
    }

    /// Gives the field in `manifest` the value that it has in `live`, if the manifest sets it at all.
    pub fn copy(&self, live: &Value, manifest: &mut Value) {
        let Some((last, above)) = self.0.split_last() else { return };
        let theirs = self.get(live);
        let Some(parent) = above.iter().try_fold(manifest, |value, part| part.within(value)) else { return };
        match (theirs, last, parent) {
            (Some(theirs), _, parent) => last.within(parent).into_iter().for_each(|ours| ours.clone_from(theirs)),
            (None, Part::Key(key), Value::Object(fields)) => drop(fields.remove(key)),
            (None, _, Value::Array(items)) => items.retain(|item| !last.matches(item)),
            (None, ..) => {}
        }
    }
}

impl Part {
    fn matches(&self, item: &Value) -> bool {
        let Self::Item { key, value } = self else { return false };
        item[key] == *value || item[key].as_i64().is_some_and(|number| value.parse() == Ok(number))
    }

    fn within<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Item { .. } => value.as_array_mut()?.iter_mut().find(|item| self.matches(item)),
        }
    }

    /// Whether this is the member of a `fieldsV1` set that is written `f:<key>` or `k:<json>`.
    fn is_member(&self, member: &str) -> bool {
        match self {
            Self::Key(key) => member.strip_prefix("f:") == Some(key),
            Self::Item { .. } => member
                .strip_prefix("k:")
                .is_some_and(|keys| serde_json::from_str(keys).is_ok_and(|keys: Value| self.matches(&keys))),
        }
    }
}

/// The digest of a `fieldsV1` set without the ignored fields, so that another manager taking one over does not look
/// like an edit that we must repair.
pub fn digest_of_owned(mut owned: Value, ignored: &[String]) -> String {
    if let Some(members) = owned.as_object_mut() {
        ignored.iter().filter_map(|text| Field::parse(text)).for_each(|field| forget(members, &field.0));
    }
    digest::of(&owned)
}

fn forget(members: &mut Map<String, Value>, parts: &[Part]) {
    let Some((part, rest)) = parts.split_first() else { return };
    members.retain(|member, nested| {
        if !part.is_member(member) {
            return true;
        }
        nested.as_object_mut().is_some_and(|nested| {
            forget(nested, rest);
            !rest.is_empty() && !nested.is_empty()
        })
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn copies_only_what_the_manifest_sets() {
        let live = json!({"n": 5, "more": 1, "c": [{"name": "main", "image": "b"}], "l": {"a.b/c": "2"}});
        let mut manifest = json!({"n": 1, "gone": 1, "c": [{"name": "main", "image": "a"}], "l": {"a.b/c": "1"}});
        for text in ["n", "more", "gone", "c[name=main].image", "l[\"a.b/c\"]", "x.y"] {
            Field::parse(text).unwrap().copy(&live, &mut manifest);
        }
        assert_eq!(manifest, json!({"n": 5, "c": [{"name": "main", "image": "b"}], "l": {"a.b/c": "2"}}));
    }

    #[test]
    fn losing_an_ignored_field_is_not_an_edit() {
        let ignored = ["spec.replicas".to_owned(), "spec.c[name=main].image".to_owned()];
        let digest = |set| digest_of_owned(set, &ignored);
        let all =
            json!({"f:spec": {"f:replicas": {}, "f:c": {"k:{\"name\":\"main\"}": {"f:image": {}, "f:args": {}}}}});
        assert_eq!(digest(all.clone()), digest(json!({"f:spec": {"f:c": {"k:{\"name\":\"main\"}": {"f:args": {}}}}})));
        assert_ne!(digest(all), digest(json!({"f:spec": {"f:replicas": {}}})));
    }

    #[test]
    fn refuses_other_notations() {
        for text in ["", "/spec/replicas", "a..b", "a[0]", "a[", "a.*"] {
            assert_eq!(Field::parse(text), None, "{text}");
        }
    }
}
