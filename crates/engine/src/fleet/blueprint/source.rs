//! A release, with one Platform's patches and own components.

use platform_api::{PlatformSpec, Release};
use serde_json::{Value, json};

use super::revisions;
use crate::compile::{Source, Types};
use crate::expr::Budget;
use crate::kube::merge::{Place, merge, merge_effort};
use crate::kube::{Path, limits, size, suggest};
use crate::model::{Problem, Reason};

/// The first key of a path that leads into the Blueprint rather than into the Platform.
pub const BLUEPRINT_ROOT: &str = "blueprint";

/// What to compile for a release alone. Its problems are reported at paths below `spec`.
pub(super) fn of_release(name: &str, release: &Release, spec: &Path) -> Source {
    let defaults = json!({"podDefaults": release.pod_defaults, "commonLabels": release.common_labels});
    let has_defaults = release.pod_defaults.is_some() || !release.common_labels.is_empty();
    Source {
        components: Source::listed(&release.components, &spec.key("components")),
        revision: Some(revisions::name(name, release)),
        defaults: has_defaults.then(|| (spec.clone(), defaults)),
        types: Types::default(),
        outputs: Source::named(&release.outputs, &spec.key("outputs")),
        vars: Source::named(&release.vars, &spec.key("vars")),
        blueprint: Some(json!({"name": name, "version": release.version})),
        schema: release.schema.as_ref().map(|schema| schema.0.clone().into()),
    }
}

/// Whether a Platform adds nothing to its release's program, and so can share it with others.
pub fn is_plain(spec: &PlatformSpec) -> bool {
    spec.patches.is_empty() && spec.components.is_empty() && spec.outputs.is_empty() && spec.vars.is_empty()
}

/// What to compile for a Platform that names no Blueprint.
pub fn standalone(spec: &PlatformSpec) -> Result<Source, Vec<Problem>> {
    if spec.patches.is_empty() {
        return Ok(Source::of(spec));
    }
    let message = "patches change a Blueprint's components; set spec.blueprint, or edit the component itself";
    Err(vec![Problem::new(Reason::InvalidPatch, Path::of("spec.patches"), message)])
}

/// What to compile for a Platform on a release.
pub fn source(release: &Release, spec: &PlatformSpec) -> Result<Source, Vec<Problem>> {
    let name = spec.blueprint.as_ref().map_or("", |it| &it.name);
    let mut source = of_release(name, release, &Path::of(BLUEPRINT_ROOT).key("spec"));
    let (mut problems, mut budget) = (Vec::new(), Budget::default());
    for (index, entry) in spec.patches.iter().enumerate() {
        if problems.len() >= limits::PROBLEMS {
            break;
        }
        let path = Path::of("spec.patches").index(index);
        let Some((at, component)) = source.components.iter_mut().find(|(_, it)| it["name"] == entry.component) else {
            let hint = suggest(&entry.component, release.components.iter().filter_map(|it| it.0.get("name")?.as_str()));
            let message = format!("version {} has no component `{}`{hint}", release.version, entry.component);
            problems.push(Problem::new(Reason::InvalidPatch, path.key("component"), message));
            continue;
        };
        if entry.patch.0.get("name").is_some_and(|name| *name != entry.component) {
            let message = "a patch cannot rename a component; to name its object, set objectName";
            problems.push(Problem::new(Reason::InvalidPatch, path.key("patch").key("name"), message));
        }
        let patch = Value::Object(entry.patch.0.clone());
        if !budget.work(merge_effort(component, &patch) / 8 + size::of(component).bytes / 1024) {
            let message = "the patches take too much work to merge; write fewer or smaller ones";
            return Err(vec![Problem::new(Reason::TooLarge, path, message)]);
        }
        if let Some((at, written)) =
            replaced_var(component, &patch, &path.key("patch")).filter(|_| !release.vars.is_empty())
        {
            let fix = "write an expression that adds to it, as in \"${merge(vars.env, {'KEY': 'value'})}\"";
            let message = format!("the Blueprint has `{written}` here, and a map would replace all of that; {fix}");
            problems.push(Problem::new(Reason::InvalidPatch, at, message));
        }
        merge(component, &patch, Place::COMPONENT);
        // The component was checked without the patch, so report any problem in it at the patch.
        *at = path.key("patch");
    }

    let own = Source::of(spec);
    for (path, component) in &own.components {
        if source.components.iter().any(|(_, it)| it["name"] == component["name"]) {
            let message =
                format!("the Blueprint has a component named {}; to change it, use spec.patches", component["name"]);
            problems.push(Problem::invalid(path.key("name"), message));
        }
    }
    source.components.extend(own.components);
    source.outputs.retain(|(name, ..)| !spec.outputs.contains_key(name));
    source.outputs.extend(own.outputs);
    source.vars.retain(|(name, ..)| !spec.vars.contains_key(name));
    source.vars.extend(own.vars);
    if problems.is_empty() { Ok(source) } else { Err(problems) }
}

/// Where a patch has a map and the component an expression that reads a var. The patch looks as if it added one entry,
/// and would drop all others, such as the database's address.
fn replaced_var<'a>(component: &'a Value, patch: &Value, path: &Path) -> Option<(Path, &'a str)> {
    match (component, patch) {
        (Value::String(text), Value::Object(_)) if text.contains("${") && text.contains("vars") => {
            Some((path.clone(), text))
        }
        (Value::Object(fields), Value::Object(changes)) => {
            changes.iter().find_map(|(key, change)| replaced_var(fields.get(key)?, change, &path.key(key)))
        }
        _ => None,
    }
}
