//! Grouping the plans of a fleet, so that a change that is the same for many Platforms is shown once.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::effect::{Effect, PlatformPlan};

const NAME: &str = "<name>";
const NAMESPACE: &str = "<namespace>";

/// Platforms whose changes are the same but for their own names.
#[derive(Serialize)]
pub struct Group {
    /// As `namespace/name`.
    pub platforms: Vec<String>,
    /// Where the Platforms differ, `<name>` and `<namespace>` stand for their own.
    #[serde(flatten)]
    pub effect: Effect,
}

struct Member {
    name: String,
    namespace: String,
}

impl Member {
    fn fill(&self, pattern: &str) -> String {
        pattern.replace(NAME, &self.name).replace(NAMESPACE, &self.namespace)
    }

    /// The text with placeholders for its name, its namespace, or both.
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

/// Extends a group's `pattern` to cover a newcomer's `value`; `None` if they differ in more than their names.
/// A placeholder is put in only where texts differ. Otherwise a Platform `shop` with the image `shop:2` would get the
/// pattern `<name>:2`, and a group of its own.
fn generalise(pattern: &Value, members: &[Member], value: &Value, newcomer: &Member) -> Option<Value> {
    match (pattern, value) {
        (Value::String(pattern), Value::String(text)) if newcomer.fill(pattern) != *text => {
            let fits = |general: &String| members.iter().all(|member| member.fill(general) == member.fill(pattern));
            let own = members.first().map(|first| first.patterns(&first.fill(pattern)));
            let mut candidates = newcomer.patterns(text).into_iter().chain(own.into_iter().flatten());
            candidates.find(|general| newcomer.fill(general) == *text && fits(general)).map(Value::from)
        }
        (Value::String(_), Value::String(_)) => Some(pattern.clone()),
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).map(|(ours, theirs)| generalise(ours, members, theirs, newcomer)).collect()
        }
        (Value::Object(ours), Value::Object(theirs)) if ours.len() == theirs.len() => {
            let field =
                |(key, ours): (&String, _)| Some((key.clone(), generalise(ours, members, theirs.get(key)?, newcomer)?));
            ours.iter().map(field).collect()
        }
        _ => (pattern == value).then(|| pattern.clone()),
    }
}

/// The largest group comes first. Refused ones come last, so that a long output does not scroll them away.
pub fn by_effect(plans: Vec<PlatformPlan>) -> Result<Vec<Group>> {
    let mut found: Vec<(Value, Vec<Member>)> = Vec::new();
    for PlatformPlan { name, namespace, effect, .. } in plans {
        let (member, value) = (Member { name, namespace }, json!(Effect { unchanged: None, ..effect }));
        match found.iter_mut().find_map(|group| Some((generalise(&group.0, &group.1, &value, &member)?, group))) {
            Some((general, (pattern, members))) => {
                *pattern = general;
                members.push(member);
            }
            None => found.push((value, vec![member])),
        }
    }
    let groups = found.into_iter().map(|(pattern, members)| {
        let platforms = members.iter().map(|member| format!("{}/{}", member.namespace, member.name)).collect();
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
        let plans = [("shop", "a", "shop:2"), ("a", "b", "shop:2"), ("name", "name", "shop:2"), ("c", "c", "shop:3")];
        let plans = plans.map(|(name, namespace, image)| {
            let warnings = vec![format!("{name}-db"), format!("host.{namespace}.svc"), image.to_owned()];
            let effect = Effect { warnings, ..Effect::default() };
            PlatformPlan { name: name.into(), namespace: namespace.into(), revision: None, effect }
        });
        let groups = by_effect(plans.into()).unwrap();
        let groups: Value = groups.iter().map(|group| json!([group.platforms, group.effect.warnings])).collect();
        let expected = json!([
            [["a/shop", "b/a", "name/name"], ["<name>-db", "host.<namespace>.svc", "shop:2"]],
            [["c/c"], ["c-db", "host.c.svc", "shop:3"]],
        ]);
        assert_eq!(groups, expected);
    }
}
