//! A Secret has the keys of its spec, keeps those that are left to others, and never gets a second generated value.

use platform_e2e::*;

use crate::support::*;

fn keys(s: &Scenario, name: &str) -> Vec<String> {
    s.get(&format!("Secret/{name}"))["data"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

#[test]
fn an_ignored_key_outlasts_an_edit_of_another() {
    let s = Scenario::start();
    let cases = [
        ("key", "data", "data.password"),
        ("all", "data", "data"),
        ("quoted", "data", "data[\"password\"]"),
        ("text", "stringData", "stringData.password"),
        ("mixed", "stringData", "data.password"),
    ];
    let spec = |host: &str| {
        let component = |(name, field, ignored): (&str, &str, &str)| {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", field: {"password": "b25l", "host": host}});
            json!({"name": name, "ignoreFields": [ignored], "resource": secret})
        };
        json!({"components": cases.map(component)}).to_string()
    };
    let p = s.platform("p", &spec("b2xk"));
    p.ready();
    let first = s.secret("p-key", "password");
    cases[1..]
        .iter()
        .for_each(|(name, ..)| drop(s.patch(&format!("Secret/p-{name}"), "stringData: {password: theirs}")));

    p.replace(&spec("bmV3"));
    p.ready();
    let values = cases.map(|(name, ..)| ["password", "host"].map(|key| s.secret(&format!("p-{name}"), key)));
    assert_eq!(
        values,
        [[&*first, "new"], ["theirs", "old"], ["theirs", "new"], ["theirs", "bmV3"], ["theirs", "bmV3"]]
    );
}

#[test]
fn string_data_is_pruned_and_repaired() {
    let s = Scenario::start();
    let p = s.platform(
        "p",
        "components: [{name: it, resource: {apiVersion: v1, kind: Secret, stringData: {kept: one, old: two}}}]",
    );
    p.ready();
    s.patch("Secret/p-it", "stringData: {added: theirs}");
    p.change("it: {resource: {stringData: {old: null}}}");
    p.ready();
    assert_eq!(keys(&s, "p-it"), ["added", "kept"]);
    s.patch("Secret/p-it", "data: {kept: b3RoZXI=}");
    s.until("the edit to be undone", &|| s.secret("p-it", "kept") == "one");
}

#[test]
fn a_generated_value_outlasts_any_edit_of_its_component() {
    let s = Scenario::start();
    let first = "secret: {keys: {token: {}}}";
    let p = s.platform("p", &format!("components: [{{name: it, {first}}}]"));
    p.ready();
    let value = s.secret("p-it", "token");
    for fields in [
        "secret: {keys: {token: {length: 8}}}",
        "secret: {keys: {other: {}}}",
        "resource: {apiVersion: v1, kind: Secret, stringData: {host: db}}",
        "existing: {apiVersion: v1, kind: Secret, name: p-it}",
        first,
        "when: 'false', secret: {keys: {token: {}}}",
        "secret: {keys: {token: {}}}, overrides: {secret: {data: {$patch: delete}}}",
    ] {
        p.replace(&format!("components: [{{name: it, {fields}}}]"));
        p.ready();
        assert_eq!(s.secret("p-it", "token"), value, "{fields}");
    }
}

#[test]
fn a_generated_value_is_made_again_only_with_approval_however_it_went() {
    let s = Scenario::start();
    let names = ["deleted", "key", "emptied", "remade", "off", "unlisted", "replaced", "restored"];
    let spec = "components: [{name: it, deletionPolicy: Delete, adopt: IfPresent, secret: {keys: {token: {}}}}]";
    let platforms = names.map(|name| s.platform(name, spec));
    platforms.iter().for_each(|p| drop(p.ready()));
    let values = names.map(|name| s.secret(&format!("{name}-it"), "token"));
    let [.., off, unlisted, replaced, restored] = &platforms;

    off.change("it: {when: 'false'}");
    unlisted.change("it: {secret: {keys: {token: null, other: {}}}}");
    s.gone("Secret/off-it");
    unlisted.ready();
    s.stop_controller();
    s.kubectl("delete secret deleted-it remade-it replaced-it restored-it").ok();
    s.create_secret("remade-it", "other: theirs");
    for name in ["key", "unlisted"] {
        s.patch(&format!("Secret/{name}-it"), "data: {token: null}");
    }
    let empty = s.file("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: emptied-it}}");
    s.kubectl(&format!("replace -f {empty}")).ok();
    off.replace(spec);
    unlisted.replace(spec);
    kubectl_replace(&s, replaced);
    restore(&s, restored);

    let mark = s.mark();
    s.start_controller();
    platforms.iter().for_each(|p| drop(because(p, "DataLost")));
    s.writes().since(mark).to_children().assert_none();
    for ((p, name), old) in platforms.iter().zip(names).zip(values) {
        p.annotate("approve", &token(p, "it.secret"));
        p.ready();
        assert_ne!(s.secret(&format!("{name}-it"), "token"), old);
    }

    // An approval is for one loss.
    s.delete("Secret/deleted-it");
    s.patch("Secret/key-it", "data: {token: null}");
    s.delete("Secret/restored-it");
    [0, 1, 7].iter().for_each(|index| drop(because(&platforms[*index], "DataLost")));
}
