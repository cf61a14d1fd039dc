//! Writes that the API server refuses, or that a Platform may not make.

use platform_e2e::*;

use super::{MAP, app};
use crate::case::{ACCOUNT, case, given, running};
use crate::table::Table;

const LEASE: &str = "{name: it, resource: {apiVersion: coordination.k8s.io/v1, kind: Lease}}";
const LABELLED_POD: &str = "web: {overrides: {deployment: {spec: {template: {metadata: {labels: {owner: us}}}}}}}";
const HAS_OWNER: &str = "has(object.metadata.labels.owner)";

pub fn requests() -> Table {
    let map = format!("{{name: map, {MAP}}}");
    let owned_map = "{name: map, resource: {apiVersion: v1, kind: ConfigMap, metadata: {labels: {owner: us}}}}";
    let web = app("web", "");
    let frozen = || {
        running("{name: map, resource: {apiVersion: v1, kind: ConfigMap, immutable: true, data: {size: '1'}}}")
            .change("map: {resource: {data: {size: '2'}}}")
    };
    let contested = || {
        running("{name: map, resource: {apiVersion: v1, kind: ConfigMap, data: {mode: ours}}}").until(
            "another writer to win",
            |it| {
                it.patch(&it.fill("ConfigMap/NAME-map"), "data: {mode: theirs}");
                it.message_of("FieldConflict").is_some()
            },
        )
    };
    Table::of([
        case()
            .grant("example.net", "gadgets")
            .platform("{serviceAccountName: NAME, components: [{name: it, readyWhen: 'true', resource: {apiVersion: example.net/v1, kind: Gadget}}]}")
            .shows("MissingCRD", "Install it")
            .look("kubectl platform doctor", "Gadget")
            .act("installing it", |it| it.create_crd("example.net", "Gadget"))
            .recovers(),
        case()
            .apply(ACCOUNT)
            .platform(&format!("{{serviceAccountName: NAME, components: [{map}]}}"))
            .shows("Forbidden", "Grant that right")
            .look("kubectl auth can-i", "selfsubjectaccessreviews")
            .grant("", "configmaps")
            .recovers(),
        given(LEASE)
            .shows("NotAllowed", "set `serviceAccountName`")
            .grant("coordination.k8s.io", "leases")
            .set("serviceAccountName: NAME")
            .recovers(),
        case()
            .register_webhook("configmaps")
            .components(owned_map)
            .shows("WebhookUnavailable", "Bring the webhook's service back")
            .look("kubectl get validatingwebhookconfigurations", "NAME")
            .start_webhook()
            .recovers(),
        case()
            .register_webhook("configmaps")
            .start_webhook()
            .components(&map)
            .shows("AdmissionRefused", "set the label owner")
            .components(owned_map)
            .recovers(),
        case().policy("deployments", HAS_OWNER, "set the label owner").components(&web)
            .shows("AdmissionRefused", "overrides reach any field")
            .change("web: {overrides: {deployment: {metadata: {labels: {owner: us}}}}}")
            .recovers(),
        case().register_webhook("pods").components(&web)
            .change(LABELLED_POD)
            .shows("WebhookDown", "Bring the webhook's service back")
            .start_webhook()
            .recovers()
            .components(&app("web:2", ""))
            .shows("WebhookRefused", "set the label owner")
            .change(LABELLED_POD)
            .recovers(),
        case().register_webhook("pods").components(&web)
            .shows("WebhookDown", "remove its configuration")
            .delete("ValidatingWebhookConfiguration/NAME")
            .recovers(),
        case().policy("pods", HAS_OWNER, "set the label owner").components(&web)
            .shows("PolicyRefused", "set the label owner")
            .change(LABELLED_POD)
            .recovers(),
        case()
            .platform(&format!("{{podDefaults: {{priorityClassName: NAME}}, components: [{}]}}", app("web", "")))
            .shows("PodRefused", "no PriorityClass with name NAME")
            .apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: NAME}, value: 1}")
            .recovers(),
        given("{name: map, resource: {apiVersion: v1, kind: ConfigMap, data: {'a b': c}}}")
            .shows("InvalidObject", "Mend the component, and preview the result")
            .act("previewing the mended spec", |it| {
                let mut mended = it.platform.clone();
                mended["spec"]["components"][0]["resource"]["data"] = json!({"a-b": "c"});
                let file = it.file("mended.json", &mended.to_string());
                let plan = it.execute(&it.printed_command("kubectl platform plan").replace("FILE", &file));
                assert!(plan.code == 1 && plan.stdout.contains(&it.fill("ConfigMap NAME-map")), "{plan:?}");
            })
            .change("map: {resource: {data: {'a b': null, a-b: c}}}")
            .recovers(),
        frozen().shows("ImmutableField", "Take the change back").take_back().recovers(),
        frozen().shows("ImmutableField", "set `recreate: true`").change("map: {recreate: true}").recovers(),
        case()
            .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME-map}}")
            .components(
                "{name: seen, existing: {apiVersion: v1, kind: ConfigMap, name: NAME-map}},
                 {name: map, adopt: IfPresent, resource: {apiVersion: v1, kind: ConfigMap, data: {at: '${seen.metadata.resourceVersion}'}}}",
            )
            .shows("WriteLoop", "Remove the reference")
            .change("map: {resource: {data: {at: once}}}")
            .recovers(),
        running(&map)
            .act("filling the annotations", |it| {
                let used: usize = it.handle().get()["metadata"]["annotations"].as_object().unwrap().iter()
                    .map(|(key, value)| key.len() + value.as_str().unwrap().len())
                    .sum();
                it.handle().annotate("note", &"x".repeat(256 * 1024 - used - "platform-operator.dev/note".len()));
            })
            .change("key: {secret: {keys: {token: {}}}}")
            .shows("CannotStore", "metadata.annotations")
            .act("making room", |it| it.handle().annotate("note", ""))
            .recovers(),
        contested().shows("FieldConflict", "Stop it").recovers().has("ConfigMap/NAME-map", "data: {mode: ours}"),
        contested()
            .shows("FieldConflict", "list the field in `ignoreFields`")
            .change("map: {ignoreFields: [data.mode]}")
            .recovers(),
    ])
}

pub fn extra_kind() -> Table {
    Table::of([given(LEASE)
        .shows("NotAllowed", "Add the kind to the chart's `extraKinds`")
        .upgrade_chart(
            "{watchNamespaces: [SPACE], extraKinds: [{group: coordination.k8s.io, kinds: [Lease], resources: [leases]}]}",
            "",
        )
        .recovers()])
}

pub fn account_required() -> Table {
    Table::of([given(&format!("{{name: map, {MAP}}}"))
        .shows("ServiceAccountRequired", "Set `serviceAccountName`")
        .grant("", "configmaps")
        .set("serviceAccountName: NAME")
        .recovers()])
    .on(Scenario::with().values("requireServiceAccount: true"))
}
