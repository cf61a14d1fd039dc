//! Errors and warnings in a Platform's spec.

use platform_e2e::*;

use super::{MAP, app};
use crate::case::{case, given};
use crate::table::Table;

const VALIDATE: &str = "kubectl platform validate";

pub fn specs() -> Table {
    let key = "{name: key, secret: {keys: {token: {}}}}";
    let twins = format!("{{name: a-b, {MAP}}}, {{name: a, forEach: [b], {MAP}}}");
    let many = |count: u32| format!("{{name: map, forEach: {}, when: false, {MAP}}}", json!(Vec::from_iter(0..count)));
    Table::of([
        given(&app("web", "healthPath: /healthz"))
            .shows("InvalidSpec", "port")
            .look(VALIDATE, "healthPath")
            .change("web: {app: {port: 8080}}")
            .recovers(),
        given(&app("web", "env: {A: '${1 +}'}"))
            .shows("InvalidExpression", "See [expressions]")
            .look(VALIDATE, "${1 +}")
            .change("web: {app: {env: {A: '${1 + 1}'}}}")
            .recovers(),
        given(&format!("{key}, {}", app("web", "env: {A: '${kye.token}'}")))
            .shows("UnknownReference", "Correct the name")
            .look(VALIDATE, "`key`")
            .change("web: {app: {env: {A: '${key.token}'}}}")
            .recovers(),
        given(&app("web", "command: [sh, -c, 'echo ${HOME}']"))
            .shows("UnknownReference", "write `$${NAME}`")
            .change("web: {app: {command: [sh, -c, 'echo $${HOME}']}}")
            .recovers()
            .has(
                "Deployment/NAME-web",
                "spec: {template: {spec: {containers: [{command: [sh, -c, 'echo ${HOME}']}]}}}",
            ),
        given(&format!("{key}, {}", app("web", r#"env: {A: '${"Bearer " + key.token}'}"#)))
            .shows("SecretMisplaced", "Give it a `${...}` of its own")
            .change("web: {app: {env: {A: 'Bearer ${key.token}'}}}")
            .recovers(),
        given(&format!("{key}, {}", app("web", "args: ['--token=${key.token}']")))
            .shows("SecretMisplaced", "pass `secretName`")
            .change("web: {app: {args: ['--token-secret=${key.secretName}']}}")
            .recovers(),
        given(&format!("{{name: a, dependsOn: [b], {MAP}}}, {{name: b, dependsOn: [a], {MAP}}}"))
            .shows("DependencyCycle", "Remove one edge")
            .change("a: {dependsOn: null}")
            .recovers(),
        given(&twins)
            .shows("NameCollision", "Rename one")
            .components(&twins.replace("name: a-b", "name: other"))
            .recovers(),
        given(&twins).shows("NameCollision", "set `objectName`").change("a-b: {objectName: NAME-other}").recovers(),
        given(&many(501))
            .shows("TooManySteps", "Split the Platform")
            .components(&many(1))
            .named_platform("NAME-rest", &format!("components: [{}]", many(500)))
            .watching("Platform/NAME-rest")
            .recovers(),
        case()
            .platform(&format!("{{parameters: {{colour: red}}, components: [{{name: map, {MAP}}}]}}"))
            .shows("FieldIgnored", "remove it")
            .run("kubectl platform validate NAME")
            .set("parameters: null")
            .recovers(),
        case()
            .platform(&format!("{{outputs: {{id: '${{map.metadata.iud}}'}}, components: [{{name: map, {MAP}}}]}}"))
            .shows("OutputFailed", "iud")
            .set("outputs: {id: '${map.metadata.uid}'}")
            .recovers(),
    ])
}
