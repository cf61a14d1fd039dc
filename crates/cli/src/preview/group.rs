//! Platforms whose changes are the same but for their own names.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Effect, Preview};

const NAME: &str = "<name>";
const NAMESPACE: &str = "<namespace>";

#[derive(Serialize)]
pub struct Group {
    /// As `namespace/name`.
    pub platforms: Vec<String>,
    /// Where the Platforms differ, `<name>` and `<namespace>` stand for their own.
    #[serde(flatten)]
    pub effect: Effect,
}

struct Id {
    name: String,
    namespace: String,
}

impl Id {
    fn fill(&self, pattern: &str) -> String {
        pattern.replace(NAME, &self.name).replace(NAMESPACE, &self.namespace)
    }

    /// The patterns that a text may have come from.
    fn patterns(&self, text: &str) -> [String; 4] {
        let name = |text: &str| replace_word(text, &self.name, NAME);
        let namespace = |text: &str| replace_word(text, &self.namespace, NAMESPACE);
        [name(text), namespace(text), namespace(&name(text)), name(&namespace(text))]
    }
}

fn replace_word(text: &str, word: &str, with: &str) -> String {
    let joins = |c: char| c.is_alphanumeric() || "<>".contains(c);
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        if !text[..start].ends_with(joins) && !text[start + word.len()..].starts_with(joins) {
            result.extend([&text[copied..start], with]);
            copied = start + word.len();
        }
    }
    result + &text[copied..]
}

/// A pattern that gives each member what `pattern` does, and gives `value` to a newcomer. A text stays as it is for as
/// long as all agree on it, so a Platform named like its image does not stand alone.
fn unify(pattern: &Value, members: &[Id], value: &Value, newcomer: &Id) -> Option<Value> {
    match (pattern, value) {
        (Value::String(pattern), Value::String(text)) if newcomer.fill(pattern) != *text => {
            let fits = |wider: &String| members.iter().all(|member| member.fill(wider) == member.fill(pattern));
            let own = members.first().map(|first| first.patterns(&first.fill(pattern)));
            let mut candidates = newcomer.patterns(text).into_iter().chain(own.into_iter().flatten());
            candidates.find(|wider| newcomer.fill(wider) == *text && fits(wider)).map(Value::from)
        }
        (Value::String(_), Value::String(_)) => Some(pattern.clone()),
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).map(|(ours, theirs)| unify(ours, members, theirs, newcomer)).collect()
        }
        (Value::Object(ours), Value::Object(theirs)) if ours.len() == theirs.len() => {
            let field =
                |(key, ours): (&String, _)| Some((key.clone(), unify(ours, members, theirs.get(key)?, newcomer)?));
            ours.iter().map(field).collect()
        }
        _ => (pattern == value).then(|| pattern.clone()),
    }
}

/// The largest group first, and those that would be refused last, where the eye comes to rest.
pub fn by_effect(previews: Vec<Preview>) -> Result<Vec<Group>> {
    let mut found: Vec<(Value, Vec<Id>)> = Vec::new();
    for Preview { name, namespace, effect, .. } in previews {
        let (id, value) = (Id { name, namespace }, json!(Effect { unchanged: None, ..effect }));
        match found.iter_mut().find_map(|group| Some((unify(&group.0, &group.1, &value, &id)?, group))) {
            Some((wider, (pattern, members))) => {
                *pattern = wider;
                members.push(id);
            }
            None => found.push((value, vec![id])),
        }
    }
    let groups = found.into_iter().map(|(pattern, members)| {
        let platforms = members.iter().map(|id| format!("{}/{}", id.namespace, id.name)).collect();
        Ok(Group { platforms, effect: Effect::deserialize(pattern)? })
    });
    let mut groups = groups.collect::<Result<Vec<_>>>()?;
    groups.sort_by_key(|group| (group.effect.is_refused(), std::cmp::Reverse(group.platforms.len())));
    Ok(groups)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_own_names_may_differ() {
        let previews =
            [("shop", "a", "shop:2"), ("a", "b", "shop:2"), ("name", "name", "shop:2"), ("c", "c", "shop:3")];
        let previews = previews.map(|(name, namespace, image)| {
            let warnings = vec![format!("{name}-db"), format!("host.{namespace}.svc"), image.to_owned()];
            let effect = Effect { warnings, ..Effect::default() };
            Preview { name: name.into(), namespace: namespace.into(), revision: None, effect }
        });
        let groups = by_effect(previews.into()).unwrap();
        let groups: Value = groups.iter().map(|group| json!([group.platforms, group.effect.warnings])).collect();
        let expected = json!([
            [["a/shop", "b/a", "name/name"], ["<name>-db", "host.<namespace>.svc", "shop:2"]],
            [["c/c"], ["c-db", "host.c.svc", "shop:3"]],
        ]);
        assert_eq!(groups, expected);
    }
}
