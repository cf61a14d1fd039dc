//! A cluster's ComponentTypes, and uploading one with its module.

use anyhow::{Context, Result, bail};
use platform_api::{ComponentModule, ComponentType, names};
use platform_engine::compile::Types;
use platform_engine::kube::{Kind, LoadedModule, ObjectKey};
use platform_engine::wasm::parts;
use serde_json::{Value, json};

use crate::cluster::Cluster;

/// The `ComponentType` kind.
pub const COMPONENT_TYPE: Kind = Kind::known(names::GROUP, "ComponentType");
/// The `ComponentModule` kind.
pub const MODULE: Kind = Kind::known(names::GROUP, "ComponentModule");

/// The types that the controller uses: where two have the same type and version, the older.
pub fn read(cluster: &Cluster) -> Result<Types> {
    let mut all: Vec<ComponentType> = cluster.all(&COMPONENT_TYPE, "")?;
    all.sort_by_key(|it| it.metadata.creation_timestamp.clone());
    Ok(all.into_iter().map(|it| it.spec).collect())
}

pub(crate) fn module(cluster: &Cluster, sha256: &str) -> Result<LoadedModule> {
    let all: Vec<ComponentModule> = cluster.all(&MODULE, &parts::selector(sha256))?;
    Ok(parts::join(sha256, all.into_iter().map(|it| it.spec)).map(Into::into))
}

/// The objects that put a type into a cluster: its module's parts first, so that it is never there without them.
pub fn objects(manifest: &Value, module: Option<&[u8]>) -> Result<Vec<Value>> {
    let parts = module.map(parts::split).transpose()?.unwrap_or_default();
    Ok(parts.iter().map(|it| json!(it)).chain([manifest.clone()]).collect())
}

/// Creates those of a type's [`objects`] that the cluster lacks, and says how many that were.
pub fn push(cluster: &Cluster, objects: &[Value]) -> Result<usize> {
    let missing = "this cluster does not serve ComponentTypes; install or upgrade platform-operator";
    cluster.served(&COMPONENT_TYPE)?.context(missing)?;
    let mut lacking = Vec::new();
    for object in objects {
        let key = ObjectKey::of(object);
        match cluster.get(&key)? {
            None => lacking.push(object),
            Some(live) if live.is_terminating() => bail!("{key} is being deleted; push again once it has gone"),
            Some(live) if key.kind == COMPONENT_TYPE && live.json["spec"] != object["spec"] => {
                bail!("{key} exists with another spec, and a type never changes; give this one a new name and version")
            }
            Some(_) => {}
        }
    }
    // A refusal of the type must not leave its parts behind.
    lacking.last().map(|object| cluster.dry_run_store(object)).transpose()?;
    lacking.iter().try_for_each(|object| cluster.create(object).map(drop))?;
    Ok(lacking.len())
}
