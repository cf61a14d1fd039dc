//! The pod of an app or job.

mod container;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use platform_api::{Any, App, Container, EnvFrom, Job, Resources, Volume, names};
use serde_json::{Value, json};

use self::container::Written;
pub use self::volumes::Volumes;
use crate::expr::Piece;
use crate::kube::{Path, digest, naming};
use crate::model::{Problem, Reason, SecretKey, UNKNOWN, ledger};
use crate::render::{Context, ensure, secret_key, unless_empty};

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
    pub env_from: &'a [EnvFrom],
    pub volumes: &'a [Volume],
    pub init: &'a [Container],
    pub sidecars: &'a [Container],
    pub service_account: &'a Option<String>,
}

/// A pod's files: the sources of one projected volume, and a mount for each.
struct Files {
    sources: Vec<Value>,
    mounts: Vec<Value>,
}

/// Kubernetes allows a pod any number, but each one copies all the mounts.
const CONTAINERS: usize = 20;
const VOLUMES: usize = 50;

impl<'a> Pod<'a> {
    pub fn of_app(app: &'a App) -> Self {
        let App {
            image, command, args, env, files, resources, env_from, volumes, init, sidecars, service_account, ..
        } = app;
        Self {
            path: Path::of("app"),
            image,
            command,
            args,
            env,
            files,
            resources,
            env_from,
            volumes,
            init,
            sidecars,
            service_account,
        }
    }

    pub fn of_job(job: &'a Job) -> Self {
        let Job {
            image, command, args, env, files, resources, env_from, volumes, init, sidecars, service_account, ..
        } = job;
        Self {
            path: Path::of("job"),
            image,
            command,
            args,
            env,
            files,
            resources,
            env_from,
            volumes,
            init,
            sidecars,
            service_account,
        }
    }

    /// A pod template whose first container is `main`, followed by the sidecars.
    pub fn template(&self, context: &Context, volumes: &Volumes) -> Result<Value, Problem> {
        let spec = &context.inputs.platform.spec;
        let mut labels = spec.common_labels.clone();
        labels.insert(names::PLATFORM.into(), ledger::name(context.inputs.platform).into());
        labels.insert(names::COMPONENT.into(), context.component.name.clone());
        let mut annotations = spec.common_annotations.clone();
        let Files { sources, mounts } = self.files(context, &mut annotations)?;
        let files = (!sources.is_empty()).then(|| json!({"name": "files", "projected": {"sources": sources}}));
        // A directory is mounted before the files in it, which it would otherwise hide.
        let mounts = [&volumes.mounts[..], &mounts].concat();

        let Self { image, command, args, env, resources, .. } = *self;
        let main = Written {
            path: self.path.clone(),
            secrets: "env".into(),
            name: "main",
            image,
            command,
            args,
            env,
            resources,
        };
        let mut main = main.render(context, &mounts)?;
        self.check_env_from()?;
        main["envFrom"] = unless_empty(self.env_from);
        let mut taken = BTreeSet::from(["main"]);
        let init = self.others(context, "init", self.init, &mounts, &mut taken)?;
        let sidecars = self.others(context, "sidecars", self.sidecars, &mounts, &mut taken)?;
        let is_name = self.service_account.as_ref().is_none_or(|it| naming::is_subdomain(it) || it.contains(UNKNOWN));
        ensure(is_name, || self.path.key("serviceAccount"), "write the name of a ServiceAccount")?;
        Ok(json!({
            "metadata": {"labels": labels, "annotations": unless_empty(annotations)},
            "spec": {
                "containers": Vec::from_iter([main].into_iter().chain(sidecars)),
                "initContainers": unless_empty(init),
                "serviceAccountName": self.service_account,
                "volumes": unless_empty(Vec::from_iter(files.iter().chain(&volumes.sources))),
            },
        }))
    }

    fn others(
        &self,
        context: &Context,
        field: &str,
        containers: &'a [Container],
        mounts: &[Value],
        taken: &mut BTreeSet<&'a str>,
    ) -> Result<Vec<Value>, Problem> {
        let message = format!("there may be {CONTAINERS} of these at most; split the component");
        ensure(containers.len() <= CONTAINERS, || self.path.key(field), &message)?;
        let render = |(index, Container { name, image, command, args, env, resources }): (usize, &'a Container)| {
            let path = self.path.key(field).index(index);
            let is_valid = naming::is_label(name) && name.len() <= naming::LABEL || name.contains(UNKNOWN);
            ensure(is_valid, || path.key("name"), "a name is up to 63 lower-case letters, digits and dashes")?;
            ensure(
                taken.insert(name),
                || path.key("name"),
                "another container has this name; the first is named main",
            )?;
            let (secrets, image) = (format!("{field}[{index}]"), image.as_deref().unwrap_or(self.image));
            Written { path, secrets, name, image, command, args, env, resources }.render(context, mounts)
        };
        containers.iter().enumerate().map(render).collect()
    }

    fn check_env_from(&self) -> Result<(), Problem> {
        for (index, entry) in self.env_from.iter().enumerate() {
            let path = self.path.key("envFrom").index(index);
            let (field, source) = match (&entry.secret_ref, &entry.config_map_ref) {
                (Some(source), None) => ("secretRef", source),
                (None, Some(source)) => ("configMapRef", source),
                _ => return Err(Problem::invalid(path, "set exactly one of secretRef and configMapRef")),
            };
            let is_name = naming::is_subdomain(&source.name) || source.name.contains(UNKNOWN);
            ensure(is_name, || path.key(field).key("name"), "write an object's name, such as ${auth.secretName}")?;
        }
        Ok(())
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
            let message = "write the absolute path of a file, such as /etc/app/ca.crt";
            ensure(is_absolute(file) || file.contains(UNKNOWN), path, message)?;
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
        let others = self.init.iter().chain(self.sidecars).flat_map(|it| it.env.values());
        let written = self.env.values().chain(others).filter_map(|value| {
            let source = &value.0.get("valueFrom").unwrap_or(&value.0)["secretKeyRef"];
            Some(secret_key(source["name"].as_str().filter(|it| naming::is_object_name(it))?, source["key"].as_str()?))
        });
        let whole = self.env_from.iter().filter_map(|it| it.secret_ref.as_ref());
        let whole = whole.filter(|it| naming::is_object_name(&it.name)).map(|it| secret_key(&it.name, SecretKey::ALL));
        handles.chain(written).chain(whole).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn is_absolute(path: &str) -> bool {
    path.strip_prefix('/').is_some_and(|it| it.split('/').all(|part| !matches!(part, "" | "." | "..")))
}
