//! What the scenarios share.

use platform_e2e::process::{Process, scratch};
use platform_e2e::*;

pub const WIDGET: &str = "components: [{name: w, resource: {apiVersion: example.com/v1, kind: Widget, spec: {n: 1}}}]";
pub const MAP: &str = "components: [{name: map, resource: {apiVersion: v1, kind: ConfigMap}}]";

pub fn data(s: &Scenario, arguments: &str) -> Value {
    let output = s.cli(&format!("{arguments} -o json"));
    serde_json::from_str(&output.stdout).expect(&output.stderr)
}

/// Some fields of each item of a list.
pub fn columns(items: &[Value], fields: &[&str]) -> Value {
    items.iter().map(|item| fields.iter().map(|field| item[field].clone()).collect::<Value>()).collect()
}

pub fn manifest(s: &Scenario, components: &str) -> String {
    let (metadata, spec) = (json!({"name": "acme"}), json!({"components": yaml(components)}));
    let platform =
        json!({"apiVersion": "platform-operator.dev/v1alpha1", "kind": "Platform", "metadata": metadata, "spec": spec});
    s.file("acme.json", &platform.to_string())
}

/// Starts a command, and waits until it has printed a phrase.
pub fn background(s: &Scenario, arguments: &str, phrase: &str) -> Process {
    let log = scratch("cli").unwrap().join("log");
    let mut process = Process::spawn(s.command("kubectl-platform").args(arguments.split(' ')), &log).unwrap();
    process.started(phrase, &|process| process.log().contains(phrase)).unwrap();
    process
}

pub fn exit_code(process: &mut Process) -> Option<i32> {
    process::poll(|| process.exited()).expect("it does not end").code()
}

/// Waits until plain `kubectl get` shows a cause, then expects `why` to give it with the other phrases.
#[track_caller]
pub fn explains(s: &Scenario, name: &str, cause: &str, phrases: &[&str]) -> String {
    s.existing_platform(name).wait(cause, &|platform| platform.message().contains(cause));
    let why = s.cli(&format!("why {name}")).ok();
    assert_mentions(&why, &[&[cause, "Next"], phrases].concat());
    why
}
