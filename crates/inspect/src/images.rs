//! The container images that some steps lead to, for mirroring.

use std::collections::{BTreeMap, BTreeSet};

use platform_engine::kube::{Object, ObjectKey, items, kinds, text};
use platform_engine::model::{Body, Step, UNKNOWN};
use platform_engine::operators::{self, Installation, PickedImage};
use serde::Serialize;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::installed::Deployments;

/// All images, as far as they can be known.
#[derive(Default, Serialize)]
pub struct Images {
    /// Those that manifests name, and those that operators are set to pick.
    pub images: BTreeSet<String>,
    /// The rest.
    pub unknown: Vec<Unknown>,
}

/// Images that cannot be known here.
#[derive(Serialize)]
pub struct Unknown {
    /// What they are for.
    pub purpose: &'static str,
    /// How to learn them.
    pub hint: &'static str,
    /// The steps that need them.
    pub steps: Vec<String>,
}

impl Images {
    /// With a cluster, the operators' own settings are read too.
    pub fn of<'a>(steps: impl IntoIterator<Item = &'a Step>, cluster: Option<&Cluster>) -> Self {
        let (mut images, mut unknown) = (BTreeSet::new(), BTreeMap::<_, Vec<String>>::new());
        let mut settings = BTreeMap::new();
        for step in steps {
            let mut lacks = |purpose, hint| unknown.entry((purpose, hint)).or_default().push(step.name.clone());
            let mut named = BTreeSet::new();
            step.desired().into_iter().for_each(|it| find(&it.manifest["spec"], &mut named));
            if matches!(step.body, Body::Undecided) || named.iter().any(|image| image.contains(UNKNOWN)) {
                lacks("a step that waits for a value", "--cluster reads it, once the Platform runs");
            }
            images.extend(named.into_iter().filter(|image| !image.contains(UNKNOWN)).map(String::from));
            let Some(desired) = step.desired() else { continue };
            let (operator, namespace) = (operators::of(&desired.target.key.kind), &desired.target.key.namespace);
            let installations = operator.profile().installations;
            let known =
                settings.entry((installations.first().map(|it| it.name), namespace.clone())).or_insert_with(|| {
                    let read = |cluster| installations.iter().flat_map(move |it| variables(cluster, it, namespace));
                    BTreeMap::from_iter(cluster.into_iter().flat_map(read))
                });
            for PickedImage { purpose, image } in
                operator.picked_images(&desired.manifest, &|name| known.get(name).cloned())
            {
                match image {
                    Ok(image) => drop(images.insert(image)),
                    Err(hint) => lacks(purpose, hint),
                }
            }
        }
        Self {
            images,
            unknown: unknown.into_iter().map(|((purpose, hint), steps)| Unknown { purpose, hint, steps }).collect(),
        }
    }
}

/// The variables of an operator that name images. There are none if the user may not read its Deployment.
fn variables(cluster: &Cluster, operator: &Installation, namespace: &str) -> Vec<(String, String)> {
    let Ok(deployments) = Deployments::read(cluster, operator, namespace) else { return Vec::new() };
    let value = |deployment: &Object, variable: &Value| {
        let source = &variable["valueFrom"]["configMapKeyRef"];
        let key = ObjectKey::new(kinds::CONFIG_MAP, deployment.namespace(), text(source, "/name"));
        let from_map = || Some(cluster.get(&key).ok()??.json["data"][text(source, "/key")].as_str()?.to_owned());
        variable["value"].as_str().map(String::from).or_else(from_map)
    };
    let of = |deployment: &Object| {
        let all = items(deployment.at("/spec/template/spec/containers/0"), "/env").iter();
        let about_images = all.filter(|it| text(it, "/name").contains("IMAGE"));
        Vec::from_iter(about_images.filter_map(|it| Some((text(it, "/name").to_owned(), value(deployment, it)?))))
    };
    deployments.watching().next().map(of).unwrap_or_default()
}

fn find<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    for (key, inner) in value.as_object().into_iter().flatten() {
        found.extend(inner.as_str().filter(|_| key == "image" || key == "imageName"));
        if key != "metadata" && key != "selector" {
            find(inner, found);
        }
    }
    value.as_array().into_iter().flatten().for_each(|item| find(item, found));
}
