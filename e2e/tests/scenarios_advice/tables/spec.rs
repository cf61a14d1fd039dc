//! Errors and warnings in a Platform's spec.

use super::{MAP, app};
use crate::case::{case, given};
use crate::subject::TABLE;
use crate::table::Table;

const VALIDATE: &str = "kubectl platform validate";

pub fn specs() -> Table {
    let key = "{name: key, secret: {keys: {token: {}}}}";
    let twins = format!("{{name: a-b, {MAP}}}, {{name: a, forEach: [b], {MAP}}}");
    // Each item is a step, though a skipped one.
    let many = |name: &str| format!("{{name: {name}, forEach: '${{lists.range(300)}}', when: 'each < 0', {MAP}}}");
    let outputs = platform_e2e::Value::from_iter((0..120).map(|n| (format!("ca{n}"), "${params.ca}")));
    let nest = |levels: usize| {
        let platform = format!(
            "apiVersion: platform-operator.dev/v1alpha1, kind: Platform, metadata: {{labels: {{{TABLE}: SPACE}}}}"
        );
        (0..levels).fold(format!("{{name: map, {MAP}}}"), |inner, _| {
            format!("{{name: inner, resource: {{{platform}, spec: {{components: [{inner}]}}}}}}")
        })
    };
    Table::of([
        given(&app("web", r#"resources: {limits: {memory: '${"lots"}'}}"#))
            .shows("InvalidSpec", "write one such as 10Gi")
            .look(VALIDATE, "memory")
            .change("web: {app: {resources: {limits: {memory: 1Gi}}}}")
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
        given(&format!("{{name: a, {MAP}}}, {{name: b, objectName: NAME-a, {MAP}}}"))
            .shows("NameCollision", "set `objectName`")
            .change("b: {objectName: NAME-other}")
            .recovers(),
        given(&format!("{}, {}", many("a"), many("b")))
            .shows("TooManySteps", "Split the Platform")
            .components(&many("a"))
            .named_platform("NAME-rest", &format!("components: [{}]", many("b")))
            .watching("Platform/NAME-rest")
            .recovers(),
        case()
            .platform(&format!(
                "{{commonAnnotations: {{note: {}}}, components: [{}]}}",
                "x".repeat(200_000),
                many("a").replace("< 0", ">= 0")
            ))
            .shows("TooLarge", "repeat less in forEach")
            .look(VALIDATE, "48 MiB")
            .change("a: {forEach: [0]}")
            .recovers(),
        case()
            .platform(&format!(
                "{{parameters: {{ca: {}}}, outputs: {outputs}, components: [{{name: map, {MAP}}}]}}",
                "x".repeat(15_000)
            ))
            .shows("StatusTooLarge", "publish fewer or smaller outputs")
            .set("outputs: null")
            .recovers(),
        given(&nest(4)).shows("NestedTooDeep", "3 levels deep at most").components(&nest(3)).recovers(),
        case()
            .platform(&format!(
                "{{parameters: {{list: [{}]}}, components: [{{name: map, {MAP}}}]}}",
                "{a: 1},".repeat(50_000)
            ))
            .shows("Unreadable", "Mend the field named")
            .set("parameters: null")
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
