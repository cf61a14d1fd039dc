//! Changes that wait because data, or someone else's object, is at stake.

use platform_e2e::*;

use super::pod::claim;
use super::{MAP, app};
use crate::case::{case, given, running};
use crate::table::Table;

const APPROVE: &str = "kubectl platform approve";
const THEIRS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-map}}";
const TWO_CONTAINERS: &str = "
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: NAME-web}
    spec:
      selector: {matchLabels: {app: NAME}}
      template:
        metadata: {labels: {app: NAME}}
        spec: {containers: [{name: proxy, image: 'proxy:1'}, {name: server, image: 'server:1'}]}";

pub fn data() -> Table {
    let key = |name: &str, fields: &str| format!("{{name: {name}, secret: {{keys: {{token: {{}}}}}}, {fields}}}");
    let map = format!("{{name: map, {MAP}}}");
    let nothing_to_adopt = || given(&format!("{{name: map, objectName: NAME-mpa, adopt: Required, {MAP}}}"));
    let disk = |size: &str| format!("disk: {{resource: {{spec: {{resources: {{requests: {{storage: {size}}}}}}}}}}}");
    let unrunnable_hook = || {
        let export = "{name: export, job: {image: export, run: BeforeDelete, env: {TOKEN: '${key.token}'}}}";
        running(&format!("{}, {export}", key("key", "deletionPolicy: Delete")))
            .change("export: {job: {env: {TOKEN: '${kye.token}'}}}")
            .is("Stalled")
            .delete("Platform/NAME")
    };
    Table::of([
        running(&key("old", ""))
            .components(&key("new", ""))
            .shows("DataReplaced", "set `renamedFrom`")
            .change("new: {renamedFrom: old}")
            .recovers()
            .gone("Secret/NAME-new"),
        running(&key("old", ""))
            .components(&key("new", ""))
            .shows("DataReplaced", "To start empty, `approve`")
            .run_printed(APPROVE)
            .recovers()
            .has("Secret/NAME-new", "{}"),
        running(&key("key", ""))
            .act("a backup", |it| {
                let secret = it.get(&it.fill("Secret/NAME-key")).to_string();
                let metadata = json!({"name": it.fill("NAME-backup")});
                let backup =
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"secret": secret}});
                it.try_apply(&backup).unwrap();
            })
            .delete("Secret/NAME-key")
            .shows("DataLost", "Put it back from a backup")
            .act("putting it back", |it| {
                let mut secret = yaml(it.get(&it.fill("ConfigMap/NAME-backup")).text("/data/secret"));
                merge(&mut secret, &yaml("metadata: {uid: null, resourceVersion: null, managedFields: null}"));
                it.kubectl(&format!("create -f {}", it.file("secret.json", &secret.to_string()))).ok();
            })
            .recovers(),
        running(&key("key", ""))
            .delete("Secret/NAME-key")
            .shows("DataLost", "`approve`")
            .run_printed(APPROVE)
            .recovers(),
        unrunnable_hook()
            .shows("HookNotRun", "Mend the spec")
            .take_back()
            .ends_without("Platform/NAME")
            .until("the job to have run", |it| !it.writes().of(&it.fill("Job/NAME-export")).is_empty()),
        unrunnable_hook()
            .shows("HookNotRun", "`approve --skip-wait`")
            .run("kubectl platform approve NAME --skip-wait export")
            .ends_without("Platform/NAME"),
        case()
            .apply(THEIRS)
            .components(&map)
            .shows("NotOurs", "set adopt: IfPresent")
            .change("map: {adopt: IfPresent}")
            .recovers(),
        case()
            .apply(THEIRS)
            .components(&map)
            .shows("NotOurs", "objectName")
            .change("map: {objectName: NAME-own}")
            .recovers(),
        nothing_to_adopt()
            .apply(THEIRS)
            .shows("NothingToAdopt", "objectName")
            .change("map: {objectName: NAME-map}")
            .recovers(),
        case()
            .apply(TWO_CONTAINERS)
            .components("{name: web, adopt: Required, app: {image: 'shop:1'}}")
            .shows("AdoptionUnclear", "image")
            .change("web: {app: {image: 'server:1'}}")
            .recovers(),
        running(&format!("{}, {}", claim("storageClassName: fixed"), app("web:1", "")))
            .change(&format!("web: {{app: {{image: 'web:2'}}}}, {}", disk("2Gi")))
            .shows("StorageNotExpandable", "Keep 1Gi")
            .shows("ChangeRefused", "Mend the step named")
            .change(&disk("1Gi"))
            .recovers()
            .has("Deployment/NAME-web", "spec: {template: {spec: {containers: [{image: 'web:2'}]}}}"),
    ])
}
