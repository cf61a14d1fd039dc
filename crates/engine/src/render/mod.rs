//! From a [`Program`] to steps with their manifests, as far as the cluster's present state allows.
//!
//! Components are rendered in dependency order, so each sees the outputs of those before it. A value that comes from
//! an object which does not exist yet is [`UNKNOWN`], and its step waits. If such a value decides *which* objects a
//! component has, the component is incomplete, and nothing of it may be pruned.

mod finish;
mod reuse;
pub(crate) mod scope;
mod stamp;
mod step;
mod unit;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use platform_api::Platform;
use serde_json::{Value, json};

pub use self::reuse::Reuse;
use self::scope::{Binding, Locals, Scope};
pub use self::step::*;
use crate::access::Access;
use crate::compile::{Compiled, MAX_STEPS, Node, Program};
use crate::expr::{Budget, Data};
use crate::problem::{Path, Problem};
use crate::view::View;
use crate::{ledger, naming};

/// Stands for a value that is not known yet.
pub const UNKNOWN: &str = "(known later)";

/// Dependents list the steps of a component with more than this many as `<component>.*`, to keep status small.
const LISTED_STEPS: usize = 12;

/// What a render reads besides the program.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// The Platform, with its latest status.
    pub platform: &'a Platform,
    /// The value of `params`.
    pub params: &'a Value,
    /// The cluster.
    pub view: &'a dyn View,
    /// What the Platform may touch.
    pub access: &'a Access,
    /// The time.
    pub now: Timestamp,
}

/// A Platform, expanded.
pub struct Rendering<'a> {
    /// The components, in dependency order.
    pub groups: Vec<Group>,
    /// The steps, in dependency order.
    pub steps: Vec<Step>,
    /// The Platform's outputs.
    pub outputs: Vec<Output>,
    pub(crate) scope: Scope<'a>,
}

/// Expands a program, or returns all that is wrong with it.
pub fn render<'a>(program: &'a Program, inputs: Inputs) -> Result<Rendering<'a>, Vec<Problem>> {
    render_reusing(program, inputs, &mut Reuse::default())
}

pub(crate) fn render_reusing<'a>(
    program: &'a Program,
    inputs: Inputs,
    reuse: &mut Reuse,
) -> Result<Rendering<'a>, Vec<Problem>> {
    let platform = inputs.platform;
    let labels = platform.metadata.labels.clone().unwrap_or_default();
    let own = json!({"name": ledger::name(platform), "namespace": ledger::namespace(platform), "labels": labels});
    let scope = Scope {
        program,
        platform: scope::json(own),
        params: scope::json(inputs.params.clone()),
        bindings: Vec::new(),
        composed: BTreeMap::new(),
    };
    reuse.begin(&scope, platform);
    let out = Rendering { groups: Vec::new(), steps: Vec::new(), outputs: Vec::new(), scope };
    let mut renderer = Renderer { inputs, reuse, out, budget: Budget::default(), problems: check_platform(inputs) };
    for component in &program.components {
        renderer.component(component);
        if renderer.out.steps.len() > MAX_STEPS {
            let message = format!("this brings the Platform to more than {MAX_STEPS} steps; split it");
            return Err(vec![Problem::new("TooManySteps", component.path.clone(), message)]);
        }
    }
    renderer.outputs();
    renderer.check_collisions();
    let Renderer { mut out, mut problems, .. } = renderer;
    if !problems.is_empty() {
        problems.dedup();
        return Err(problems);
    }
    stamp::stamp(&mut out.steps);
    Ok(out)
}

fn check_platform(Inputs { platform, access, .. }: Inputs) -> Vec<Problem> {
    let spec = &platform.spec;
    let mut problems = Vec::new();
    if access.require_service_account && spec.service_account_name.is_none() {
        let message = "this controller acts only as a ServiceAccount; name one of this namespace";
        problems.push(Problem::new("ServiceAccountRequired", Path::of("spec.serviceAccountName"), message));
    }
    for (field, entries) in [("commonLabels", &spec.common_labels), ("commonAnnotations", &spec.common_annotations)] {
        for (key, value) in entries {
            let message = if !naming::is_label_key(key) {
                "a key is up to 63 letters, digits, dashes, dots and underscores, after an optional domain and slash"
            } else if field == "commonLabels" && !naming::is_label_value(value) {
                "a label's value is up to 63 letters, digits, dashes, dots and underscores"
            } else {
                continue;
            };
            problems.push(Problem::invalid(Path::of("spec").key(field).key(key), message));
        }
    }
    problems
}

struct Renderer<'a, 'i> {
    inputs: Inputs<'i>,
    reuse: &'i mut Reuse,
    out: Rendering<'a>,
    budget: Budget,
    problems: Vec<Problem>,
}

/// One item of a `forEach`.
struct Item {
    key: String,
    each: Data,
}

impl Renderer<'_, '_> {
    fn component(&mut self, component: &Compiled) {
        let start = self.out.steps.len();
        let deciders = [&component.when, &component.for_each].into_iter().flatten();
        let decided_by = deciders.flat_map(|node| self.out.scope.reads(node));
        self.out.groups.push(Group {
            name: component.name.clone(),
            type_name: component.type_.name,
            depends_on: component.depends_on.clone(),
            steps: start..start,
            decided_by: decided_by.filter(|other| self.out.scope.is_live(*other)).collect(),
            complete: true,
        });
        let binding = match &component.for_each {
            None => self.unit(component, None),
            Some(for_each) => self.units(component, for_each),
        };
        self.out.scope.bindings.push(binding);

        let inherited: Vec<String> = component.depends_on.iter().flat_map(|other| self.listed(*other)).collect();
        let steps = &mut self.out.steps;
        for index in start..steps.len() {
            let own: Vec<String> = steps[index].after.iter().map(|(other, _)| steps[*other].name.clone()).collect();
            steps[index].depends_on = if own.is_empty() { inherited.clone() } else { own };
        }
        if let Some(group) = self.out.groups.last_mut() {
            group.steps.end = steps.len();
            group.complete &= !steps[start..].iter().any(|step| matches!(step.body, Body::Undecided));
        }
    }

    fn listed(&self, group: usize) -> Vec<String> {
        let group = &self.out.groups[group];
        if group.steps.len() > LISTED_STEPS {
            return vec![format!("{}.*", group.name)];
        }
        self.out.steps[group.steps.clone()].iter().map(|step| step.name.clone()).collect()
    }

    /// Renders a component once for each item. Its outputs are a map by item.
    fn units(&mut self, component: &Compiled, for_each: &Node) -> Binding {
        // A `when` that does not read `each` may be what makes `forEach` safe to evaluate.
        let reads_each =
            |when: &&Node| when.expressions().iter().any(|it| it.references().iter().any(|it| it.root == "each"));
        if let Some(when) = component.when.as_ref().filter(|when| !reads_each(when))
            && let Some(binding) = self.unless(component, &component.name, when, Locals::default())
        {
            return binding;
        }
        let items = match self.value(component, for_each, Locals::default()) {
            Ok(value) => items(value),
            Err(why) => return self.undecided(component, &component.name, why),
        };
        let items = items.unwrap_or_else(|message| {
            self.problems.push(Problem::invalid(component.path.key("forEach"), message));
            Vec::new()
        });
        if items.is_empty() {
            self.placeholder(component, &component.name, Body::Skipped("forEach has no items"), None);
        }
        let (mut outputs, mut any_live, mut pending) = (BTreeMap::new(), false, false);
        for item in items {
            if self.out.steps.len() > MAX_STEPS {
                break;
            }
            match self.unit(component, Some(&item)) {
                Binding::Known { data, live } => {
                    any_live |= live;
                    outputs.insert(item.key, data);
                }
                Binding::Pending => pending = true,
                Binding::Skipped => {}
            }
        }
        if pending { Binding::Pending } else { Binding::Known { data: Data::Map(outputs), live: any_live } }
    }

    /// Evaluates a field that must be known in full, or says why it is not.
    fn value(&mut self, component: &Compiled, node: &Node, locals: Locals) -> Result<Value, String> {
        let evaluated = self.out.scope.evaluate(node, locals, &mut self.budget);
        if !evaluated.problems.is_empty() {
            self.problems.extend(evaluated.problems.into_iter().map(|problem| problem.under(&component.path)));
            return Err(String::new());
        }
        evaluated.unknown.into_iter().next().map_or(Ok(evaluated.value), |(path, why)| Err(format!("{path}: {why}")))
    }

    /// Adds a placeholder step unless `when` holds.
    fn unless(&mut self, component: &Compiled, unit: &str, when: &Node, locals: Locals) -> Option<Binding> {
        match self.value(component, when, locals) {
            Ok(Value::Bool(true)) => None,
            Ok(Value::Bool(false)) => {
                self.placeholder(component, unit, Body::Skipped("when is false"), None);
                Some(Binding::Skipped)
            }
            Ok(other) => {
                let message = format!("this must be true or false, not {other}");
                self.problems.push(Problem::new("InvalidExpression", component.path.key("when"), message));
                Some(Binding::Pending)
            }
            Err(why) => Some(self.undecided(component, unit, why)),
        }
    }

    fn undecided(&mut self, component: &Compiled, unit: &str, why: String) -> Binding {
        self.placeholder(component, unit, Body::Undecided, Some(why));
        Binding::Pending
    }

    fn placeholder(&mut self, component: &Compiled, unit: &str, body: Body, waiting: Option<String>) {
        self.out.steps.push(Step {
            name: format!("{unit}.{}", component.type_.main),
            group: self.out.scope.bindings.len(),
            after: Vec::new(),
            depends_on: Vec::new(),
            body,
            main: true,
            waiting,
            rules: Default::default(),
        });
    }

    fn outputs(&mut self) {
        const LARGEST: usize = 16 * 1024;
        for output in &self.out.scope.program.outputs {
            let evaluated = self.out.scope.evaluate(&output.value, Locals::default(), &mut self.budget);
            self.problems.extend(evaluated.problems.into_iter().map(|problem| problem.under(&output.path)));
            if evaluated.value.to_string().len() > LARGEST {
                let message = "an output may be 16 KiB at most; select the fields that are needed";
                self.problems.push(Problem::invalid(output.path.clone(), message));
            }
            let value = evaluated.unknown.is_empty().then_some(evaluated.value);
            self.out.outputs.push(Output {
                name: output.name.clone(),
                value,
                reads: self.out.scope.reads(&output.value),
            });
        }
    }

    fn check_collisions(&mut self) {
        let (mut names, mut objects) = (HashMap::new(), HashMap::new());
        for step in &self.out.steps {
            let message = if names.insert(&step.name, step).is_some() {
                format!("two steps are named {}; give components and list items different names", step.name)
            } else if let Some(key) = step.desired().map(|desired| &desired.target.key)
                && let Some(other) = objects.insert(key, step)
            {
                format!("{} and {} would both write {key}; rename one, or set objectName", other.name, step.name)
            } else {
                continue;
            };
            let path = self.out.scope.program.components[step.group].path.clone();
            self.problems.push(Problem::new("NameCollision", path, message));
        }
    }
}

/// Items are named by value or key, never by index, so that reordering a list renames nothing.
fn items(value: Value) -> Result<Vec<Item>, String> {
    let too_many = || Err(format!("there are more than {MAX_STEPS} items; split the Platform"));
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Array(items) if items.len() > MAX_STEPS => too_many(),
        Value::Object(entries) if entries.len() > MAX_STEPS => too_many(),
        Value::Array(items) => items
            .into_iter()
            .map(|item| {
                let key = crate::component::text(item.get("name").unwrap_or(&item))
                    .ok_or("each item must be a string, a number, or an object with a name")?;
                Ok(Item { key, each: scope::json(item) })
            })
            .collect(),
        Value::Object(entries) => {
            let item = |(key, value)| Item { each: scope::json(json!({"key": key, "value": value})), key };
            Ok(entries.into_iter().map(item).collect())
        }
        other => Err(format!("this must be a list or a map, not {other}")),
    }
}
