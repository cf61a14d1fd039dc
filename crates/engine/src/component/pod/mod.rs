//! The pod of an app or job.

mod container;
mod files;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodSecurityContext;
use platform_api::{Any, App, Container, EnvFrom, Fields, File, Job, Resources, Volume, names};
use serde::Deserialize;
use serde_json::{Value, json};

use self::container::Written;
use self::files::Files;
pub use self::volumes::Volumes;
use crate::kube::{Path, naming};
use crate::model::{Problem, SecretKey, UNKNOWN, Wait, ledger};
use crate::render::secrets::keys_in;
use crate::render::{Context, Draft, ensure, secret_key, unless_empty};

pub struct Pod<'a> {
    /// `app` or `job`.
    pub path: Path,
    pub image: &'a str,
    pub command: &'a [Any],
    pub args: &'a [Any],
    pub env: &'a BTreeMap<String, Any>,
    pub files: &'a BTreeMap<String, File>,
    pub resources: &'a Option<Resources>,
    pub env_from: &'a [EnvFrom],
    pub volumes: &'a [Volume],
    pub init: &'a [Container],
    pub sidecars: &'a [Container],
    pub service_account: &'a Option<String>,
    pub security_context: &'a Option<Fields>,
}

/// What a pod mounts.
pub struct Storage {
    pub volumes: Volumes,
    files: Files,
}

impl Storage {
    /// Adds the steps that make it to `drafts`, and then the pod's `own`.
    pub fn before(self, mut own: Draft, drafts: &mut Vec<Draft>) {
        // A claim need only be applied: its class may bind it once a pod asks for it.
        let claims = self.volumes.claims.into_iter().map(|it| (it, Wait::Applied));
        for (draft, wait) in claims.chain(self.files.secret.map(|it| (it, Wait::Ready))) {
            own = own.after([drafts.len()], wait);
            drafts.push(draft);
        }
        drafts.push(own);
    }
}

/// Kubernetes allows a pod any number, but each one copies all the mounts.
const CONTAINERS: usize = 20;
const VOLUMES: usize = 50;

/// An `App` and a `Job` have these fields under the same names.
macro_rules! pod_of {
    ($field:literal, $spec:expr) => {
        Pod {
            path: Path::of($field),
            image: &$spec.image,
            command: &$spec.command,
            args: &$spec.args,
            env: &$spec.env,
            files: &$spec.files,
            resources: &$spec.resources,
            env_from: &$spec.env_from,
            volumes: &$spec.volumes,
            init: &$spec.init,
            sidecars: &$spec.sidecars,
            service_account: &$spec.service_account,
            security_context: &$spec.security_context,
        }
    };
}

impl<'a> Pod<'a> {
    pub fn of_app(app: &'a App) -> Self {
        pod_of!("app", app)
    }

    pub fn of_job(job: &'a Job) -> Self {
        pod_of!("job", job)
    }

    /// `owner` is the name of the pod's Deployment, Job or CronJob.
    pub fn storage(&self, context: &Context, owner: &str) -> Storage {
        Storage { volumes: context.note(self.volumes(context, owner)), files: self.files(context, owner) }
    }

    /// A pod template whose first container is `main`, followed by the sidecars.
    pub fn template(&self, context: &Context, Storage { volumes, files }: &Storage) -> Value {
        let spec = &context.inputs.platform.spec;
        let mut labels = spec.common_labels.clone();
        labels.insert(names::PLATFORM.into(), ledger::name(context.inputs.platform).into());
        labels.insert(names::COMPONENT.into(), context.component_label());
        let mut annotations = spec.common_annotations.clone();
        let Files { sources, mounts, texts, .. } = files;
        annotations.extend(texts.clone());
        let files = (!sources.is_empty()).then(|| json!({"name": "files", "projected": {"sources": sources}}));
        // A directory is mounted before the files in it, which it would otherwise hide.
        let mounts = [&volumes.mounts[..], mounts].concat();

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
        let mut main = main.render(context, &mounts);
        context.note(self.check_env_from());
        main["envFrom"] = unless_empty(self.env_from);
        let mut taken = BTreeSet::from(["main"]);
        let init = context.note(self.others(context, "init", self.init, &mounts, &mut taken));
        let sidecars = context.note(self.others(context, "sidecars", self.sidecars, &mounts, &mut taken));
        let is_name = self.service_account.as_ref().is_none_or(|it| naming::is_subdomain(it) || it.contains(UNKNOWN));
        context.note(ensure(is_name, || self.path.key("serviceAccount"), "write the name of a ServiceAccount"));
        json!({
            "metadata": {"labels": labels, "annotations": unless_empty(annotations)},
            "spec": {
                "containers": Vec::from_iter([main].into_iter().chain(sidecars)),
                "initContainers": unless_empty(init),
                "serviceAccountName": self.service_account,
                "securityContext": context.note(self.security_context()),
                "volumes": unless_empty(Vec::from_iter(files.iter().chain(&volumes.sources))),
            },
        })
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
            Ok(Written { path, secrets, name, image, command, args, env, resources }.render(context, mounts))
        };
        containers.iter().enumerate().map(render).collect()
    }

    /// Kubernetes' own type drops a misspelt field without a word, so what it has kept is compared with what was written.
    fn security_context(&self) -> Result<Value, Problem> {
        let (written, path) = (json!(self.security_context), self.path.key("securityContext"));
        let read = Option::<PodSecurityContext>::deserialize(&written);
        let kept = json!(read.map_err(|error| Problem::invalid(path.clone(), error.to_string()))?);
        match written.as_object().into_iter().flatten().find(|(field, value)| kept[field] != **value) {
            Some((field, _)) => Err(Problem::invalid(
                path.key(field),
                "a pod's security context has no such field; see `kubectl explain pod.spec.securityContext`",
            )),
            None => Ok(written),
        }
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

    /// The secret values that the pod uses.
    pub fn secret_keys(&self, context: &Context, storage: &Storage) -> Vec<SecretKey> {
        let in_env = context.secrets.iter().filter(|((field, _), _)| field != "files");
        let handles = in_env.flat_map(|(_, pieces)| keys_in(pieces)).chain(&storage.files.keys).cloned();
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
