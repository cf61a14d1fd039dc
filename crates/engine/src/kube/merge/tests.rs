use super::*;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn built_in() -> Place<'static> {
    Place::manifest(&Kind::known("apps", "Deployment"), &Value::Null, &[])
}

#[track_caller]
fn check(place: Place, cases: &[[&str; 3]]) {
    for [document, patch, expected] in cases {
        let mut merged = yaml(document);
        merge(&mut merged, &yaml(patch), place);
        assert_eq!(merged, yaml(expected), "{document} with {patch}");
    }
}

#[test]
fn lists_merge_by_the_keys_that_kubernetes_gives_them() {
    check(
        built_in(),
        &[
            [
                "volumeMounts: [{name: a, mountPath: /a}]",
                "volumeMounts: [{name: a, mountPath: /b}]",
                "volumeMounts: [{name: a, mountPath: /a}, {name: a, mountPath: /b}]",
            ],
            [
                "volumeMounts: [{name: a, mountPath: /a}, {name: a, mountPath: /b}]",
                "volumeMounts: [{mountPath: /b, $patch: delete}]",
                "volumeMounts: [{name: a, mountPath: /a}]",
            ],
            [
                "hostAliases: [{ip: a, hostnames: [x]}]",
                "hostAliases: [{ip: b}]",
                "hostAliases: [{ip: a, hostnames: [x]}, {ip: b}]",
            ],
            [
                "spec: {ports: [{name: a, port: 53}]}",
                "spec: {ports: [{port: 53, nodePort: 1}]}",
                "spec: {ports: [{name: a, port: 53, nodePort: 1}]}",
            ],
            [
                "spec: {ports: [{name: a, port: 53}]}",
                "spec: {ports: [{name: b, port: 53, protocol: UDP}]}",
                "spec: {ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]}",
            ],
            [
                "spec: {ports: [{name: a, port: 53}]}",
                "spec: {ports: [{name: a, port: 80}]}",
                "spec: {ports: [{name: a, port: 80}]}",
            ],
            ["spec: {ports: [{name: a, port: 53}]}", "spec: {ports: [{port: 80}]}", "spec: {ports: [{port: 80}]}"],
            ["tolerations: [{key: a}]", "tolerations: [{key: b}]", "tolerations: [{key: b}]"],
            ["args: [a, b]", "args: [c]", "args: [c]"],
            ["env: [{name: A}]", "env: []", "env: []"],
        ],
    );
    let schema = yaml("properties: {rules: {x-kubernetes-list-map-keys: [id]}}");
    check(
        Place::manifest(&Kind::known("example.com", "Widget"), &schema, &[]),
        &[
            ["rules: [{id: 1, a: b}]", "rules: [{id: 1, c: d}, {id: 2}]", "rules: [{id: 1, a: b, c: d}, {id: 2}]"],
            ["spec: {ports: [{port: 1}]}", "spec: {ports: [{port: 2}]}", "spec: {ports: [{port: 2}]}"],
            ["things: [{name: a}]", "things: [{name: b}]", "things: [{name: a}, {name: b}]"],
        ],
    );
}

#[test]
fn directives_remove_and_replace_and_never_reach_the_result() {
    check(
        built_in(),
        &[
            ["{a: 1, b: {c: 2}}", "{a: {$patch: delete}, b: null, z: {$patch: delete}}", "{}"],
            ["selector: {a: b}", "selector: {$patch: replace, c: d}", "selector: {c: d}"],
            ["env: [{name: A}]", "env: [{$patch: replace}, {name: B}]", "env: [{name: B}]"],
            ["{}", "env: [{name: A, $patch: delete}, {name: B, value: {$patch: delete}}]", "env: [{name: B}]"],
        ],
    );
}

#[test]
fn the_patchs_alternative_replaces_the_documents() {
    check(
        built_in(),
        &[
            [
                "readinessProbe: {tcpSocket: {}, periodSeconds: 5}",
                "readinessProbe: {exec: {}}",
                "readinessProbe: {exec: {}, periodSeconds: 5}",
            ],
            [
                "readinessProbe: {tcpSocket: {}}",
                "readinessProbe: {periodSeconds: 1}",
                "readinessProbe: {tcpSocket: {}, periodSeconds: 1}",
            ],
            ["env: [{name: A, value: a}]", "env: [{name: A, valueFrom: {}}]", "env: [{name: A, valueFrom: {}}]"],
            ["spec: {maxUnavailable: 1}", "spec: {minAvailable: 1}", "spec: {minAvailable: 1}"],
            ["strategy: {rollingUpdate: {}}", "strategy: {type: Recreate}", "strategy: {type: Recreate}"],
            [
                "volumes: [{name: a, projected: {}}]",
                "volumes: [{name: a, emptyDir: {}}]",
                "volumes: [{name: a, emptyDir: {}}]",
            ],
        ],
    );
    let ports = [Exclusive::Items { list: "listeners", field: "port" }];
    check(
        Place::manifest(&Kind::known("example.com", "Widget"), &Value::Null, &ports),
        &[
            [
                "listeners: [{name: a, port: 1, tls: true}]",
                "listeners: [{name: b, port: 1}]",
                "listeners: [{name: b, port: 1}]",
            ],
            [
                "listeners: [{name: a, port: 1}]",
                "listeners: [{name: b, port: 2}]",
                "listeners: [{name: a, port: 1}, {name: b, port: 2}]",
            ],
        ],
    );
}

#[test]
fn a_patch_of_a_component_passes_removals_on_to_its_overrides() {
    check(
        Place::COMPONENT,
        &[
            ["app: {port: 1, image: a}", "app: {port: {$patch: delete}}", "app: {image: a}"],
            ["overrides: {a: {x: 1}, b: {x: 1}}", "overrides: {a: {$patch: delete}}", "overrides: {b: {x: 1}}"],
            [
                "overrides: {a: {x: 1}}",
                "overrides: {a: {x: {$patch: delete}}}",
                "overrides: {a: {x: {$patch: delete}}}",
            ],
            ["overrides: {a: {x: 1, z: 2}}", "overrides: {a: {x: null}}", "overrides: {a: {z: 2}}"],
            [
                "{}",
                "overrides: {a: {x: null, env: [{name: A, $patch: delete}]}}",
                "overrides: {a: {x: null, env: [{name: A, $patch: delete}]}}",
            ],
        ],
    );
}

#[test]
fn removals_name_the_live_fields_as_managed_fields_do() {
    let live = yaml(
        "{strategy: {rollingUpdate: {}}, containers: [{name: a, args: [x], env: [{name: A, value: a}, {name: B}]}]}",
    );
    let wanted = "{strategy: {type: Recreate}, absent: null,
                   containers: [{name: a, args: null, env: [{name: A, valueFrom: {}}, {name: B, $patch: delete}]}]}";
    let env = json!({r#"k:{"name":"A"}"#: {"f:value": {}}, r#"k:{"name":"B"}"#: {}});
    let expected = json!({"f:strategy": {"f:rollingUpdate": {}}, "f:containers": {r#"k:{"name":"a"}"#: {"f:args": {}, "f:env": env}}});
    assert_eq!(Value::from(removals(&yaml(wanted), &live, built_in())), expected);
}
