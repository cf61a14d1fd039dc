//! Reading and writing objects as the admin, and running programs as a user would.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Scenario, must};
use crate::api::{Answer, Verb};
use crate::crds;
use crate::process::{Output, program, repository, scratch, tool};
use crate::value::{Fields, documents, yaml};

impl Scenario {
    /// Applies every document of a YAML text, and gives the last object.
    #[track_caller]
    pub fn apply(&self, manifests: &str) -> Value {
        let mut last = Value::Null;
        for manifest in documents(manifests) {
            last = must(self.try_apply(&manifest));
        }
        last
    }

    /// Applies a manifest, by force and with strict validation.
    pub fn try_apply(&self, manifest: &Value) -> Answer {
        self.plane.api.apply(&self.namespace, "scenario", manifest)
    }

    /// Creates or replaces a Secret, from the YAML of its keys and values.
    #[track_caller]
    pub fn create_secret(&self, name: &str, data: &str) -> Value {
        must(self.try_apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": yaml(data)}),
        ))
    }

    /// Installs a CRD that accepts any field. No stand-in serves it: see [`set_status`](Self::set_status).
    #[track_caller]
    pub fn create_crd(&self, group: &str, kind: &str) {
        crds::install(&self.plane.api, &[crds::minimal(group, kind)]).expect("cannot install the CRD");
    }

    /// Installs the CRDs that [`Setup::without_operators`] left out.
    #[track_caller]
    pub fn install_operators(&self) {
        crds::operators().and_then(|crds| crds::install(&self.plane.api, &crds)).expect("cannot install the CRDs");
    }

    /// An object that may not exist.
    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        must(self.plane.api.get(&self.namespace, object))
    }

    /// An object that exists.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        let Some(found) = self.find(object) else { panic!("{object} does not exist") };
        found
    }

    /// The objects of a kind.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        must(self.plane.api.list(&self.namespace, kind)).0
    }

    /// The names of the objects of a kind, sorted.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| object.name().into()).collect()
    }

    /// The value of a Secret's key.
    #[track_caller]
    pub fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.get(&format!("Secret/{name}"));
        let Some(encoded) = secret["data"][key].as_str() else { panic!("Secret/{name} has no key {key}") };
        String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).expect("Secrets hold base64")).into()
    }

    /// The environment that a workload's first container would get, with Secrets read and `$(VAR)` expanded.
    #[track_caller]
    pub fn env(&self, workload: &str) -> BTreeMap<String, String> {
        let mut env = BTreeMap::<String, String>::new();
        for variable in self.get(workload).items("/spec/template/spec/containers/0/env") {
            let value = match variable.at("/valueFrom/secretKeyRef") {
                Value::Null => {
                    let expand = |text: &str| {
                        env.iter()
                            .fold(text.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value))
                    };
                    variable.text("/value").split("$$").map(expand).collect::<Vec<_>>().join("$")
                }
                source => self.secret(source.text("/name"), source.text("/key")),
            };
            env.insert(variable.text("/name").into(), value);
        }
        env
    }

    /// Merges YAML into an object, as the field manager `someone-else`.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: &str) -> Value {
        must(self.try_send(Verb::Merge, &format!("{object}?fieldManager=someone-else"), &yaml(patch)))
    }

    /// Merges YAML into an object's status.
    #[track_caller]
    pub fn set_status(&self, object: &str, status: &str) -> Value {
        must(self.try_send(Verb::Merge, &format!("{object}/status"), &json!({"status": yaml(status)})))
    }

    /// Begins an object's deletion, with its dependents following in the background.
    #[track_caller]
    pub fn delete(&self, object: &str) {
        must(self.try_send(Verb::Delete, object, &json!({"propagationPolicy": "Background"})));
    }

    /// Any request about an object; a subresource and a query may follow its name.
    pub fn try_send(&self, verb: Verb, object: &str, body: &Value) -> Answer {
        self.plane.api.send(verb, &self.plane.api.path(&self.namespace, object)?, body)
    }

    /// Runs `kubectl`, with arguments separated by spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> Output {
        Output::of(self.command("kubectl").args(arguments.split_whitespace())).expect("kubectl")
    }

    /// Runs `kubectl-platform`, with arguments separated by spaces.
    #[track_caller]
    pub fn cli(&self, arguments: &str) -> Output {
        Output::of(self.command("kubectl-platform").args(arguments.split_whitespace())).expect("kubectl-platform")
    }

    /// A command for a tool or for one of our programs, run from the repository as the namespace's admin.
    #[track_caller]
    pub fn command(&self, name: &str) -> Command {
        let mut command = if name.contains("platform") { program(name) } else { tool(name) }.expect(name);
        command.env("KUBECONFIG", &self.kubeconfig).current_dir(repository());
        command
    }

    /// Writes a temporary file and gives its path.
    pub fn file(&self, name: &str, contents: &str) -> String {
        let path = scratch("file").expect(name).join(name);
        fs::write(&path, contents).expect(name);
        path.display().to_string()
    }
}
