//! A pod's `volumes`, and the claims of those that have a size.

use std::collections::BTreeSet;

use platform_api::Volume;
use serde_json::{Value, json};

use super::{Pod, VOLUMES};
use crate::kube::{Path, naming};
use crate::model::{Problem, UNKNOWN};
use crate::render::{Context, Draft, Holds, check_storage, ensure, manifest};

/// Each list has the order of `volumes`.
#[derive(Default)]
pub struct Volumes {
    pub sources: Vec<Value>,
    pub mounts: Vec<Value>,
    /// One for each volume with a size.
    pub claims: Vec<Draft>,
}

impl Pod<'_> {
    pub(super) fn volumes(&self, context: &Context, owner: &str) -> Result<Volumes, Problem> {
        let message = format!("there may be {VOLUMES} volumes at most; use fewer, higher up");
        ensure(self.volumes.len() <= VOLUMES, || self.path.key("volumes"), &message)?;
        let (mut found, mut names, mut paths) = (Volumes::default(), BTreeSet::new(), BTreeSet::new());
        for (index, volume) in self.volumes.iter().enumerate() {
            let path = self.path.key("volumes").index(index);
            // A step named after a value that is not known yet would make the claim in use look dropped. An error that
            // quotes such a value leaves the whole component undecided instead.
            let is_known =
                !volume.path.contains(UNKNOWN) && !volume.name.as_ref().is_some_and(|it| it.contains(UNKNOWN));
            ensure(is_known, || path.clone(), &format!("its path or name is {UNKNOWN}"))?;
            let directory = volume.path.strip_suffix('/').unwrap_or(&volume.path);
            let message = "write the absolute path of a directory, such as /var/lib/app";
            ensure(is_absolute(directory), || path.key("path"), message)?;
            let is_free = paths.insert(directory) && !self.files.contains_key(directory);
            ensure(is_free, || path.key("path"), "another volume or file is mounted there; choose another path")?;
            let name = name_of(volume, &path)?;
            let message = format!("another volume is named {name}; set name to something else");
            ensure(names.insert(name.clone()), || path.key("name"), &message)?;

            let mut source = match (&volume.size, &volume.claim, volume.temporary) {
                (Some(_), None, false) => {
                    let claim = naming::fit(&format!("{owner}-{name}"), naming::LABEL);
                    found.claims.push(self::claim(volume, &name, &claim, &path)?);
                    json!({"persistentVolumeClaim": {"claimName": claim}})
                }
                (None, Some(claim), false) => {
                    let is_name = naming::is_subdomain(claim) || claim.contains(UNKNOWN);
                    ensure(is_name, || path.key("claim"), "write the name of a PersistentVolumeClaim")?;
                    json!({"persistentVolumeClaim": {"claimName": claim}})
                }
                (None, None, true) => json!({"emptyDir": {}}),
                _ => return Err(Problem::invalid(path, "set exactly one of size, claim and temporary: true")),
            };
            if volume.size.is_none() {
                let fields = [
                    ("storageClass", volume.storage_class.is_some()),
                    ("deletionPolicy", volume.deletion_policy.is_some()),
                ];
                context.warn_of(&path, &fields, "it is for a volume with a size");
            }
            // The pod's `files` have a volume of that name.
            let name = if name == "files" { "files-directory".into() } else { name };
            source["name"] = name.as_str().into();
            found.sources.push(source);
            found
                .mounts
                .push(json!({"name": name, "mountPath": volume.path, "readOnly": volume.read_only.then_some(true)}));
        }
        Ok(found)
    }
}

fn name_of(volume: &Volume, path: &Path) -> Result<String, Problem> {
    let Some(name) = &volume.name else {
        let words = volume.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = Vec::from_iter(words).join("-").to_lowercase();
        return Ok(naming::fit(if name.is_empty() { "volume" } else { &name }, naming::LABEL));
    };
    let is_valid = naming::is_label(name) && name.len() <= naming::LABEL;
    ensure(is_valid, || path.key("name"), "a name is up to 63 lower-case letters, digits and dashes")?;
    Ok(name.clone())
}

fn claim(volume: &Volume, name: &str, object_name: &str, path: &Path) -> Result<Draft, Problem> {
    check_storage(volume.size.as_ref(), path.key("size"))?;
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": volume.size}},
        "storageClassName": volume.storage_class,
    });
    let manifest = manifest("v1", "PersistentVolumeClaim", object_name, spec);
    let holds = Holds::Data { entry: volume.deletion_policy };
    Ok(Draft::write(format!("volume.{name}"), manifest, holds).default_at("/spec/accessModes"))
}

pub(super) fn is_absolute(path: &str) -> bool {
    path.strip_prefix('/').is_some_and(|it| it.split('/').all(|part| !matches!(part, "" | "." | "..")))
}
