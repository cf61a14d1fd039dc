//! A ComponentType with `wasm`.

use std::fs;

use platform_e2e::*;

use crate::day_two::{lose, put_back};
use crate::support::*;

const ANSWER: &str = r#"{"components": [{"name": "map", "resource": {"apiVersion": "v1", "kind": "ConfigMap"}}]}"#;

/// Writes a type `logic` with its module, and gives the manifest's path. The module writes "oops" to standard error,
/// runs `body`, and answers. `padding` is the size of a custom section that does not compress.
fn logic(s: &Scenario, version: &str, body: &str, answer: &str, padding: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..padding).map(|_| format!("\\{:02x}", random.u8(..))).collect();
    let module = format!(
        r#"(module
          (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
          (@custom "padding" "{noise}")
          (memory (export "memory") 1)
          (data (i32.const 100) "oops") (data (i32.const 200) {answer:?})
          (func $write (param i32 i32 i32)
            (i32.store (i32.const 0) (local.get 1)) (i32.store (i32.const 4) (local.get 2))
            (drop (call $fd_write (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8))))
          (func (export "_start")
            (call $write (i32.const 2) (i32.const 100) (i32.const 4))
            {body}
            (call $write (i32.const 1) (i32.const 200) (i32.const {}))))"#,
        answer.len()
    );
    let file = s.file("logic.wasm", "");
    fs::write(&file, wat::parse_str(module).unwrap()).unwrap();
    s.file("logic.yaml", &component_type("logic", version, &format!("wasm: {{file: '{file}'}}")))
}

fn user(version: &str) -> String {
    format!("components: [{{name: it, use: {{type: logic, version: '{version}'}}}}]")
}

#[test]
fn the_example_in_go_moves_traffic_once_the_other_colour_serves() {
    let s = start();
    assert_mentions(&s.cli("render -f examples/blue-green").ok(), &["acme-web-blue"]);
    assert_mentions(&s.cli("type push -f examples/blue-green/type.yaml").ok(), &["pushed, with a module"]);
    assert_mentions(&s.cli("type push -f examples/blue-green/type.yaml").ok(), &["is there already"]);
    let p = s.example("blue-green/platform.yaml");
    let other = s.platform("other", &p.get()["spec"].to_string());
    other.ready();
    assert_eq!(p.ready()["status"]["outputs"]["colour"], "blue");
    let key = s.secret("acme-session", "key");
    assert_eq!(s.env("Deployment/acme-web-blue")["SESSION_KEY"], key);
    let target = || s.get("Service/acme-web-service")["spec"]["selector"]["platform-operator.dev/app"].take();

    s.hold("Pod/acme-web-green*");
    p.change("web: {use: {with: {image: 'nginx:1.28'}}}");
    p.step("web.green.deployment", "Progressing");
    s.still();
    assert_eq!(target(), "acme-web-blue");
    assert_eq!(s.log().matches("compiled a module").count(), 1);

    s.kill_controller();
    s.release("Pod/acme-web-green*");
    s.start_controller();
    s.gone("Deployment/acme-web-blue");
    assert_eq!((p.ready().text("/status/outputs/colour"), target()), ("green", json!("acme-web-green")));
    let moved = s.writes().turned("Service/acme-web-service", &|it| it.annotation("example.com/colour") == "green");
    moved.assert_after(&s.writes().ready("Deployment/acme-web-green"));
    s.writes().deleted("Deployment/acme-web-blue").assert_after(&moved);
    assert_only_in_secrets(&s, &key);

    // A module that saw nothing after a restore without status would start again with blue.
    let mark = s.quiet();
    s.stop_controller();
    put_back(&s, &lose(&s, "Platform/acme"));
    s.start_controller();
    assert_eq!(s.existing_platform("acme").ready().text("/status/outputs/colour"), "green");
    s.writes().since(mark).by_controller().of("Deployment/acme-web-blue").assert_none();
    let file = s.file("acme.json", &s.get("Platform/acme").to_string());
    assert_mentions(&s.cli(&format!("plan -f {file}")).ok(), &["No changes"]);
}

#[test]
fn a_faulty_module_fails_its_platform_alone_and_deletes_nothing() {
    let s = start();
    let push = |file: String| s.cli(&format!("type push -f {file}")).ok();
    push(logic(&s, "good", "", ANSWER, 0));
    let [p, neighbour] = ["p", "neighbour"].map(|name| s.platform(name, &user("good")));
    p.ready();
    neighbour.ready();
    let mark = s.quiet();
    let flood = "(loop (call $write (i32.const 1) (i32.const 0) (i32.const 60000)) (br 0))";
    for (version, body, answer, reason, phrase) in [
        ("loop", "(loop (br 0))", ANSWER, "ModuleFailed", "ran out of fuel"),
        ("trap", "unreachable", ANSWER, "ModuleFailed", "unreachable"),
        ("flood", flood, ANSWER, "ModuleFailed", "1 MiB"),
        ("text", "", "hello", "ModuleFailed", "JSON"),
        ("empty", "", r#"{"components": []}"#, "ModuleFailed", "no components"),
        ("typo", "", r#"{"components": [{"name": "a", "app": {"imag": "x"}}]}"#, "InvalidSpec", "imag"),
    ] {
        push(logic(&s, version, body, answer, 0));
        p.replace(&user(version));
        p.wait(phrase, &|it| it.message().contains(phrase));
        assert_mentions(&stalled_with(&p, reason), &["oops", version]);
    }
    neighbour.ready();
    s.writes().since(mark).by_controller().of("ConfigMap/*").assert_none();
    p.replace(&user("good"));
    p.ready();

    p.replace(&user("trap"));
    p.stalled();
    p.delete();
    p.gone();
    assert_eq!(s.names("ConfigMap").iter().filter(|it| it.ends_with("-it-map")).count(), 1);
}

#[test]
fn a_module_of_the_greatest_size_comes_and_goes_with_its_type() {
    let s = start();
    let file = logic(&s, "1", "", ANSWER, (8 << 20) - 1000);
    let objects = documents(&s.cli(&format!("type push --dry-run -f {file}")).ok());
    // A GitOps tool may apply the type before the parts of its module.
    s.try_apply(objects.iter().find(|it| it["kind"] == "ComponentType").unwrap()).unwrap();
    let p = s.platform("p", &user("1"));
    assert_mentions(&stalled_with(&p, "ModuleMissing"), &["kubectl platform type push"]);
    s.cli(&format!("type push -f {file}")).ok();
    p.ready();
    s.wait("ComponentType/logic-1", &|it| it.is("Ready"));

    let parts = s.names("ComponentModule");
    assert_eq!(parts.len(), objects.len() - 1);
    s.delete(&format!("ComponentModule/{}", parts[0]));
    s.delete("ComponentType/logic-1");
    s.stop_controller();
    s.start_controller();
    p.change("more: {use: {type: logic, version: '1'}}");
    p.ready();
    p.delete();
    s.gone("ComponentType/logic-1");
    s.until("the parts to go", &|| s.names("ComponentModule").is_empty());

    let refused = s.cli(&format!("type push -f {}", logic(&s, "2", "", ANSWER, 8 << 20)));
    assert_mentions(&refused.stderr, &["wasm.file", "8 MiB"]);
}
