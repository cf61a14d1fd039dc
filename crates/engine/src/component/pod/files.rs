//! A pod's `files`.

use std::collections::BTreeMap;

use platform_api::{Any, names};
use serde_json::{Value, json};

use super::Pod;
use super::volumes::is_absolute;
use crate::expr::Piece;
use crate::kube::{Path, digest};
use crate::model::{Problem, SecretKey, UNKNOWN};
use crate::render::secrets::{assembled, template};
use crate::render::{Context, Draft, Holds, ensure, secret_key};

/// Text files are stored in the pod's annotations, and Kubernetes limits all annotations together to 256 KiB.
const TEXT_FILES_LIMIT: usize = 64 * 1024;

#[derive(Default)]
pub struct Files {
    /// The sources of one projected volume.
    pub sources: Vec<Value>,
    pub mounts: Vec<Value>,
    /// The pod's annotations that hold text files.
    pub texts: BTreeMap<String, String>,
    /// The Secret of the files that mix text with secret values.
    pub secret: Option<Draft>,
    /// The keys that are mounted.
    pub keys: Vec<SecretKey>,
}

impl Pod<'_> {
    /// Each file is mounted by itself, so that it hides nothing else in its directory. Text is part of the pod
    /// template, not a ConfigMap, so that a running pod never sees a new file before its rollout.
    pub(super) fn files(&self, context: &Context, owner: &str) -> Files {
        let size: usize = self.files.values().map(|file| file.len()).sum();
        let message = "text files may be 64 KiB in all; put larger ones in a ConfigMap, and mount it with overrides";
        context.note(ensure(size <= TEXT_FILES_LIMIT, || self.path.key("files"), message));
        let id = |name: &str| format!("file-{}", &digest::of_bytes(name)[..8]);
        let pieces = |name: &String| context.secrets.get(&("files".into(), name.clone())).map(Vec::as_slice);
        let mixed = self.files.iter().filter_map(|(name, file)| {
            pieces(name).filter(|it| it.len() > 1).map(|pieces| (id(name), template(name, file, pieces)))
        });
        let templates = Some(BTreeMap::from_iter(mixed)).filter(|it| !it.is_empty());
        let (secret, own_secret) = templates.map(|it| assembled("files", owner, it, Holds::Nothing)).unzip();

        let mut files = Files { secret, ..Files::default() };
        for (name, file) in self.files {
            let (path, id) = (self.path.key("files").key(name), id(name));
            let message = "write the absolute path of a file, such as /etc/app/ca.crt";
            context.note(ensure(is_absolute(name) || name.contains(UNKNOWN), || path.clone(), message));
            let mode = file.mode.as_ref().and_then(|it| context.note(mode(it, path.key("mode"))));
            let is_mixed = pieces(name).is_some_and(|it| it.len() > 1) || file.contains(UNKNOWN);
            let is_void = file.escape.is_some() && !is_mixed && !context.is_computed(&path.key("content"));
            context.warn_of(&path, &[("escape", is_void)], "the text has no secret output");
            let key = pieces(name).map(|pieces| match pieces {
                [Piece::Secret(key)] => key.clone(),
                _ => secret_key(own_secret.as_deref().unwrap_or_default(), &id),
            });
            files.sources.push(match &key {
                Some(key) => {
                    json!({"secret": {"name": key.secret, "items": [{"key": key.key, "path": id, "mode": mode}]}})
                }
                None => {
                    let annotation = format!("{}/{id}", names::GROUP);
                    let field =
                        json!({"apiVersion": "v1", "fieldPath": format!("metadata.annotations['{annotation}']")});
                    files.texts.insert(annotation, file.content.clone());
                    json!({"downwardAPI": {"items": [{"path": id, "fieldRef": field, "mode": mode}]}})
                }
            });
            files.keys.extend(key);
            files.mounts.push(json!({"name": "files", "mountPath": name, "subPath": id, "readOnly": true}));
        }
        files
    }
}

/// `None` while it is not known.
fn mode(written: &Any, path: Path) -> Result<Option<u64>, Problem> {
    let mode = match &written.0 {
        Value::String(text) if text.contains(UNKNOWN) => return Ok(None),
        Value::String(text) => u64::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8).ok(),
        // YAML reads 0440 as the right number, and 440 as one that means 0670.
        other => other.as_u64().filter(|number| ![400, 404, 440, 444, 500].contains(number)),
    };
    let message = "write the permissions in octal and in quotes, such as \"0440\"";
    mode.filter(|it| *it <= 0o777).map(Some).ok_or_else(|| Problem::invalid(path, message))
}
