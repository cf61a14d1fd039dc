//! The objects of one case, and what status and the plugin say about them.

use std::cell::RefCell;
use std::ops::Deref;

use platform_e2e::process::{Output, Process};
use platform_e2e::*;

/// The label by which a controller for all namespaces keeps to the objects of its own table.
pub const TABLE: &str = "example.com/table";

/// One case's view of its table's scenario.
pub struct Subject<'a> {
    scenario: &'a Scenario,
    /// The name of its Platform, and of its Blueprint. No other case has it.
    pub name: String,
    /// The Platform as the table last listed it, or `Null`.
    pub platform: Value,
    /// The other objects whose status may show a reason.
    pub reporters: RefCell<Vec<String>>,
    /// The spec with which the Platform was last Ready.
    pub good_spec: RefCell<Value>,
    pub webhook: RefCell<Option<Webhook>>,
    /// A controller that the case has started itself.
    pub own_controller: RefCell<Option<Process>>,
}

impl Deref for Subject<'_> {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        self.scenario
    }
}

impl<'a> Subject<'a> {
    pub fn new(scenario: &'a Scenario, name: String) -> Self {
        let (platform, reporters, good_spec, webhook, own_controller) = Default::default();
        Self { scenario, name, platform, reporters, good_spec, webhook, own_controller }
    }

    /// Fills in `NAME`, `SPACE` for the namespace, and `KIND` for a kind of the case's own.
    pub fn fill(&self, text: &str) -> String {
        let kind = self.name[..1].to_uppercase() + &self.name[1..];
        text.replace("NAME", &self.name).replace("SPACE", &self.namespace).replace("KIND", &kind)
    }

    pub fn handle(&self) -> Platform<'a> {
        self.scenario.existing_platform(&self.name)
    }

    /// Applies a Platform, a Blueprint or an instance of an own kind.
    pub fn submit(&self, api_version: &str, kind: &str, name: &str, spec: &str) -> Answer {
        let metadata = json!({"name": self.fill(name), "labels": {TABLE: self.namespace}});
        let (api_version, kind, spec) = (self.fill(api_version), self.fill(kind), yaml(&self.fill(spec)));
        self.try_apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    }

    /// The Platform and the other reporters, as far as they exist.
    pub fn objects(&self) -> Vec<Value> {
        let get = |object: &String| self.plane.api.get(&self.namespace, object).ok().flatten();
        let others: Vec<_> = self.reporters.borrow().iter().filter_map(get).collect();
        [self.platform.clone()].into_iter().filter(|it| !it.is_null()).chain(others).collect()
    }

    /// The message that a current status gives with a reason.
    pub fn message_of(&self, reason: &str) -> Option<String> {
        let objects = self.objects();
        let mut findings = objects.iter().filter(|it| is_observed(it)).flat_map(findings);
        findings.find(|it| it["reason"] == reason).map(|it| it.text("/message").to_owned())
    }

    pub fn is_ready(&self) -> bool {
        !self.platform.is_null() && self.objects().iter().all(|it| is_observed(it) && it.is("Ready"))
    }

    /// The causes that `why` finds.
    pub fn causes(&self) -> Vec<Value> {
        yaml(&self.cli(&format!("why {} -o json", self.name)).stdout).items("/causes").to_vec()
    }

    /// The lines that the user is shown: by `why`, by `rollout status`, and in status.
    pub fn printed(&self) -> Vec<String> {
        let objects = self.objects();
        let mut lines = Vec::new();
        if objects.iter().any(|it| it["kind"] == "Blueprint") {
            lines.extend(self.cli(&format!("rollout status {}", self.name)).stdout.lines().map(String::from));
        }
        lines.extend(self.causes().iter().flat_map(|it| it.items("/next")).filter_map(Value::as_str).map(String::from));
        lines.extend(objects.iter().flat_map(findings).map(|it| it.text("/message").to_owned()));
        lines
    }

    /// The command that the user is shown, from its first words to the end of its line.
    pub fn printed_command(&self, start: &str) -> String {
        let lines = self.printed();
        let command = lines.iter().find_map(|line| Some(line[line.find(start)?..].to_owned()));
        command.unwrap_or_else(|| panic!("`{start}` is not among {lines:#?}"))
    }

    /// Runs a command line of kubectl or of the plugin.
    pub fn execute(&self, command: &str) -> Output {
        let arguments = command.strip_prefix("kubectl ").expect(command);
        arguments.strip_prefix("platform ").map_or_else(|| self.kubectl(arguments), |it| self.cli(it))
    }

    /// What the statuses say, for the report of a failure.
    pub fn describe(&self) -> String {
        let line = |it: &Value| format!("\n    {} {}: {}", it.text("/type"), it.text("/reason"), it.text("/message"));
        let object = |it: &Value| format!("\n  {}{}", it.id(), findings(it).map(line).collect::<String>());
        self.objects().iter().map(object).collect()
    }
}

fn is_observed(object: &Value) -> bool {
    object.int("/status/observedGeneration") == object.generation()
}

/// Every part of a status that has a reason and a message.
fn findings(object: &Value) -> impl Iterator<Item = &Value> {
    let of_steps = object.items("/status/steps").iter().flat_map(|step| step.items("/conditions"));
    let own = ["/status/conditions", "/status/failures", "/status/skipped"].into_iter().flat_map(|it| object.items(it));
    of_steps.chain(own)
}
