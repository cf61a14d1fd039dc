//! The pod of an app or job. Secret outputs become references here, so the controller never handles their values.

use std::collections::{BTreeMap, BTreeSet};

use platform_api::{Any, Resources, names};
use serde_json::{Value, json};

use crate::expr::Piece;
use crate::kube::{Path, digest, naming, text};
use crate::model::{Problem, Reason, SecretKey, UNKNOWN, ledger};
use crate::render::{Context, ensure, resources, scalar, secret_key, unless_empty};

/// Text files are stored in the pod's annotations, and Kubernetes limits all annotations together to 256 KiB.
const TEXT_FILES_LIMIT: usize = 64 * 1024;

pub struct Pod<'a> {
    /// `app` or `job`.
    pub path: Path,
    pub image: &'a str,
    pub command: &'a [Any],
    pub args: &'a [Any],
    pub env: &'a BTreeMap<String, Any>,
    pub files: &'a BTreeMap<String, String>,
    pub resources: &'a Option<Resources>,
}

/// A pod's files: the sources of one projected volume, and a mount for each.
struct Files {
    sources: Vec<Value>,
    mounts: Vec<Value>,
}

impl Pod<'_> {
    /// A pod template whose one container is `main`.
    pub fn template(&self, context: &Context) -> Result<Value, Problem> {
        let plain =
            !self.image.is_empty() && (!self.image.contains(char::is_whitespace) || self.image.contains(UNKNOWN));
        ensure(plain, || self.path.key("image"), "write an image such as nginx:1.27")?;
        let spec = &context.inputs.platform.spec;
        let mut labels = spec.common_labels.clone();
        labels.insert(names::PLATFORM.into(), ledger::name(context.inputs.platform).into());
        labels.insert(names::COMPONENT.into(), context.component.name.clone());
        let mut annotations = spec.common_annotations.clone();
        let Files { sources, mounts } = self.files(context, &mut annotations)?;
        let volumes = (!sources.is_empty()).then(|| json!([{"name": "files", "projected": {"sources": sources}}]));
        let container = json!({
            "name": "main",
            "image": self.image,
            "command": self.words("command", self.command)?,
            "args": self.words("args", self.args)?,
            "env": unless_empty(self.env(context)?),
            "resources": resources(self.resources.as_ref(), &self.path)?,
            "volumeMounts": unless_empty(mounts),
        });
        Ok(json!({
            "metadata": {"labels": labels, "annotations": unless_empty(annotations)},
            "spec": {"containers": [container], "volumes": volumes},
        }))
    }

    fn words(&self, field: &str, words: &[Any]) -> Result<Value, Problem> {
        let words = words.iter().enumerate().map(|(index, word)| scalar(word, || self.path.key(field).index(index)));
        Ok(unless_empty(words.collect::<Result<Vec<_>, _>>()?))
    }

    /// The kubelet expands `$(NAME)` only from earlier variables, so references to Secrets and fields come first.
    fn env(&self, context: &Context) -> Result<Vec<Value>, Problem> {
        let reference = |name: &str, key: &SecretKey| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": key.secret, "key": key.key}}});
        let (mut references, mut texts, mut helpers) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (name, value) in self.env {
            let path = || self.path.key("env").key(name);
            let valid = !name.is_empty() && name.chars().all(|c| c != '=' && (' '..='~').contains(&c));
            ensure(valid, path, "a variable's name is printable ASCII without =")?;
            match context.secrets.get(&("env".into(), name.clone())).map(Vec::as_slice) {
                Some([Piece::Secret(key)]) => references.push(reference(name, key)),
                Some(pieces) => {
                    let mut joined = String::new();
                    for piece in pieces {
                        match piece {
                            Piece::Text(part) => joined.push_str(part),
                            Piece::Secret(key) => {
                                let helper =
                                    format!("PLATFORM_SECRET_{}", &digest::of(&json!(key))[..8].to_uppercase());
                                // The kubelet reads `$$` as `$`, so double an unpaired `$` or it escapes ours.
                                let odd = joined.chars().rev().take_while(|c| *c == '$').count() % 2 == 1;
                                joined += &format!("{}$({helper})", if odd { "$" } else { "" });
                                if helpers.insert(key) {
                                    references.push(reference(&helper, key));
                                }
                            }
                        }
                    }
                    texts.push(json!({"name": name, "value": joined}));
                }
                None if value.0.is_object() => {
                    let source = value.0.get("valueFrom").unwrap_or(&value.0);
                    let known =
                        source.as_object().is_some_and(|it| it.len() == 1 && it.keys().all(|key| key.ends_with("Ref")));
                    ensure(known, path, "write text, or a source such as {fieldRef: {fieldPath: metadata.name}}")?;
                    references.push(json!({"name": name, "valueFrom": source}));
                }
                None => texts.push(json!({"name": name, "value": scalar(value, path)?})),
            }
        }
        references.extend(self.in_order_of_use(texts, context));
        Ok(references)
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

    /// Each file is mounted by itself, so that it hides nothing else in its directory. Text is part of the pod
    /// template, not a ConfigMap, so that a running pod never sees a new file before its rollout.
    fn files(&self, context: &Context, annotations: &mut BTreeMap<String, String>) -> Result<Files, Problem> {
        let size: usize = self.files.values().map(String::len).sum();
        let message = "text files may be 64 KiB in all; put larger ones in a ConfigMap, and mount it with overrides";
        ensure(size <= TEXT_FILES_LIMIT, || self.path.key("files"), message)?;
        let (mut sources, mut mounts) = (Vec::new(), Vec::new());
        for (file, text) in self.files {
            let path = || self.path.key("files").key(file);
            let valid =
                file.strip_prefix('/').is_some_and(|it| it.split('/').all(|part| !matches!(part, "" | "." | "..")));
            let message = "write the absolute path of a file, such as /etc/app/ca.crt";
            ensure(valid || file.contains(UNKNOWN), path, message)?;
            let id = format!("file-{}", &digest::of_bytes(file)[..8]);
            sources.push(match context.secrets.get(&("files".into(), file.clone())).map(Vec::as_slice) {
                Some([Piece::Secret(key)]) => {
                    json!({"secret": {"name": key.secret, "items": [{"key": key.key, "path": id}]}})
                }
                Some(_) => {
                    let message =
                        "a file is text or one whole key of a Secret, and cannot mix them; build the text in env";
                    return Err(Problem::new(Reason::SecretMisplaced, path(), message));
                }
                None => {
                    let annotation = format!("{}/{id}", names::GROUP);
                    let field =
                        json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{annotation}']")});
                    annotations.insert(annotation, text.clone());
                    json!({"downwardAPI": {"items": [{"path": id, "fieldRef": field}]}})
                }
            });
            mounts.push(json!({"name": "files", "mountPath": file, "subPath": id, "readOnly": true}));
        }
        Ok(Files { sources, mounts })
    }

    /// The secret values that the pod uses.
    pub fn secret_keys(&self, context: &Context) -> Vec<SecretKey> {
        let handles = context.secrets.values().flatten().filter_map(|piece| match piece {
            Piece::Secret(key) => Some(key.clone()),
            Piece::Text(_) => None,
        });
        let written = self.env.values().filter_map(|value| {
            let source = &value.0.get("valueFrom").unwrap_or(&value.0)["secretKeyRef"];
            Some(secret_key(source["name"].as_str().filter(|it| naming::is_object_name(it))?, source["key"].as_str()?))
        });
        handles.chain(written).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The variables that a text names as `$(NAME)`. `$$` is an escaped dollar sign.
fn named_in(text: &str) -> impl Iterator<Item = &str> {
    let closed = text.split("$$").flat_map(|part| part.split_inclusive(')')).filter_map(|it| it.strip_suffix(')'));
    closed.flat_map(|part| part.match_indices("$(").map(move |(at, opening)| &part[at + opening.len()..]))
}
