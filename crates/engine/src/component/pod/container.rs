//! One container of a pod. Secret outputs become references here, so the controller never handles their values.

use std::collections::{BTreeMap, BTreeSet};

use platform_api::{Any, Resources};
use serde_json::{Value, json};

use crate::kube::{Path, text};
use crate::model::{Problem, UNKNOWN};
use crate::render::secrets::{Variable, variable};
use crate::render::{Context, ensure, resources, scalar, unless_empty};

/// One container of a pod, as the user wrote it.
pub struct Written<'a> {
    pub path: Path,
    /// The field under which [`Context::secrets`] has its variables.
    pub secrets: String,
    pub name: &'a str,
    pub image: &'a str,
    pub command: &'a [Any],
    pub args: &'a [Any],
    pub env: &'a BTreeMap<String, Any>,
    pub resources: &'a Option<Resources>,
}

impl Written<'_> {
    pub fn render(&self, context: &Context, mounts: &[Value]) -> Value {
        let plain =
            !self.image.is_empty() && (!self.image.contains(char::is_whitespace) || self.image.contains(UNKNOWN));
        context.note(ensure(plain, || self.path.key("image"), "write an image such as nginx:1.27"));
        json!({
            "name": self.name,
            "image": self.image,
            "command": context.note(self.words("command", self.command)),
            "args": context.note(self.words("args", self.args)),
            "env": unless_empty(self.env(context)),
            "resources": context.note(resources(self.resources.as_ref(), &self.path)),
            "volumeMounts": unless_empty(mounts),
        })
    }

    fn words(&self, field: &str, words: &[Any]) -> Result<Value, Problem> {
        let words = words.iter().enumerate().map(|(index, word)| scalar(word, || self.path.key(field).index(index)));
        Ok(unless_empty(words.collect::<Result<Vec<_>, _>>()?))
    }

    /// The kubelet expands `$(NAME)` only from earlier variables, so references to Secrets and fields come first.
    fn env(&self, context: &Context) -> Vec<Value> {
        let (mut references, mut texts, mut helpers) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (name, value) in self.env {
            let path = || self.path.key("env").key(name);
            let valid = !name.is_empty() && name.chars().all(|c| c != '=' && (' '..='~').contains(&c));
            context.note(ensure(valid, path, "a variable's name is printable ASCII without ="));
            match context.secrets.get(&(self.secrets.clone(), name.clone())) {
                Some(pieces) => {
                    let Variable { references: needed, text: joined } = variable(name, pieces);
                    references.extend(needed.into_iter().filter(|it| helpers.insert(text(it, "/name").to_owned())));
                    texts.extend(joined);
                }
                None if value.0.is_object() => {
                    let source = value.0.get("valueFrom").unwrap_or(&value.0);
                    let known =
                        source.as_object().is_some_and(|it| it.len() == 1 && it.keys().all(|key| key.ends_with("Ref")));
                    context.note(ensure(
                        known,
                        path,
                        "write text, or a source such as {fieldRef: {fieldPath: metadata.name}}",
                    ));
                    references.push(json!({"name": name, "valueFrom": source}));
                }
                None => texts.push(json!({"name": name, "value": context.note(scalar(value, path))})),
            }
        }
        references.extend(self.in_order_of_use(texts, context));
        references
    }

    /// Puts each variable after those that it names as `$(NAME)`, and otherwise keeps the order.
    fn in_order_of_use(&self, mut variables: Vec<Value>, context: &Context) -> Vec<Value> {
        let places: BTreeMap<&str, usize> =
            variables.iter().enumerate().map(|(at, it)| (text(it, "/name"), at)).collect();
        let (mut users, mut unmet) = (vec![Vec::new(); variables.len()], Vec::new());
        for (user, variable) in variables.iter().enumerate() {
            // A variable that names itself means the image's or `envFrom`'s value.
            let named =
                named_in(text(variable, "/value")).filter_map(|name| places.get(name)).filter(|it| **it != user);
            unmet.push(named.map(|other| users[*other].push(user)).count());
        }
        let mut free: BTreeSet<usize> = (0..variables.len()).filter(|at| unmet[*at] == 0).collect();
        let mut sorted = Vec::with_capacity(variables.len());
        while let Some(next) = free.pop_first() {
            sorted.push(variables[next].take());
            for user in &users[next] {
                unmet[*user] -= 1;
                free.extend((unmet[*user] == 0).then_some(*user));
            }
        }
        variables.retain(|it| !it.is_null());
        if let Some(first) = variables.first() {
            let message = "variables name each other in a circle, so the kubelet cannot expand this; break the circle";
            context.warn(self.path.key("env").key(text(first, "/name")), message);
        }
        sorted.append(&mut variables);
        sorted
    }
}

/// The variables that a text names as `$(NAME)`. `$$` is an escaped dollar sign.
fn named_in(text: &str) -> impl Iterator<Item = &str> {
    let closed = text.split("$$").flat_map(|part| part.split_inclusive(')')).filter_map(|it| it.strip_suffix(')'));
    closed.flat_map(|part| part.match_indices("$(").map(move |(at, opening)| &part[at + opening.len()..]))
}
