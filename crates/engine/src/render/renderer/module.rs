//! Asking a type's module for its components.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_api::{Any, Fields, names};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Renderer;
use super::instance::{Arguments, Instance, Obstacle};
use crate::compile::{ModuleBody, Program, Source};
use crate::expr::Data;
use crate::kube::{Object, ObjectKey, Path, Seen, Segment, edit, kinds, size};
use crate::model::{Body, Problem, Reason, key_of, path_of_type};
use crate::render::scope::Binding;
use crate::wasm::{self, Answer, Module};

/// How often a module is asked in one pass, if its answers name objects that exist and that it has not been shown.
const ROUNDS: usize = 3;

/// What a module writes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    components: Vec<Fields>,
    outputs: Option<BTreeMap<String, Any>>,
}

/// The objects of one use of a type, by step.
type Observed = BTreeMap<String, Arc<Object>>;

impl Renderer<'_, '_> {
    pub(super) fn module(&mut self, instance: &Instance, body: &ModuleBody) -> Result<Binding, Obstacle> {
        let field = path_of_type(&instance.type_.id).key("wasm");
        let module =
            self.inputs.view.module(&body.sha256).ok_or(Obstacle::Waits("its module has not been read".into()))?;
        let module = module.map_err(|why| self.refuse([Problem::module_missing(field.clone(), &why)]))?;
        let mut observed = self.observed_in_inventory(instance)?;
        for round in 1.. {
            let mark = (self.out.mark(), self.problems.len());
            let answer = self.ask(&module, instance, &observed, &field)?;
            let rendered = self.compile(&answer, body, &field).map(|program| self.body(instance, program.into()));
            if let Some(first) = self.problems.get_mut(mark.1).filter(|_| !answer.errors.is_empty()) {
                first.message += &format!("; its standard error: {}", answer.errors);
            }
            let more = self.observe_steps(instance, mark.0.steps, &mut observed);
            if self.problems.len() > mark.1 || more.as_ref().is_ok_and(|more| !more || round == ROUNDS) {
                return rendered;
            }
            self.out.truncate(mark.0);
            more?;
        }
        Err(Obstacle::Invalid)
    }

    /// The objects that the inventory has for this use. If one is missed, the module may drop it, and so delete it.
    fn observed_in_inventory(&self, Instance { frame, .. }: &Instance) -> Result<Observed, Obstacle> {
        let (view, mut observed) = (self.inputs.view, Observed::new());
        for step in self.inventory {
            let mut prefixes = [&frame.unit].into_iter().chain(&frame.former_unit);
            let Some((name, object)) = prefixes.find_map(|it| step.name.strip_prefix(it)).zip(step.object.as_ref())
            else {
                continue;
            };
            let key = key_of(object, self.inputs.platform);
            self.observe(name, &key, &mut observed, || match (&step.retention, &object.uid) {
                (None, _) => view.get(&key),
                (Some(_), Some(_)) => view.confirmed_child(&key),
                (Some(_), None) => view.child(&key),
            })?;
        }
        Ok(observed)
    }

    /// Adds the objects that an answer awaits or adopts, and says whether any is new.
    fn observe_steps(&self, instance: &Instance, first: usize, observed: &mut Observed) -> Result<bool, Obstacle> {
        let known = observed.len();
        for step in
            self.out.steps[first..].iter().filter(|it| matches!(it.body, Body::Await(_)) || it.rules.adopt.is_some())
        {
            let name = step.name.strip_prefix(&instance.frame.unit).filter(|name| !observed.contains_key(*name));
            if let Some((name, target)) = name.zip(step.target()) {
                self.observe(name, &target.key, observed, || self.inputs.view.get(&target.key))?;
            }
        }
        Ok(observed.len() > known)
    }

    fn observe(
        &self,
        step: &str,
        key: &ObjectKey,
        observed: &mut Observed,
        look: impl FnOnce() -> Seen,
    ) -> Result<(), Obstacle> {
        // Whoever may write a Platform's status must not reach further with it than the Platform does.
        if key.kind == kinds::SECRET || self.inputs.access.check(self.kinds, self.inputs.platform, key).is_err() {
            return Ok(());
        }
        match look() {
            Seen::Present(object) => drop(observed.insert(step.into(), object)),
            Seen::Absent => {}
            Seen::Unknown => return Err(Obstacle::Waits(format!("{key} could not be read yet"))),
        }
        Ok(())
    }

    fn ask(
        &mut self,
        module: &Module,
        instance: &Instance,
        observed: &Observed,
        field: &Path,
    ) -> Result<Arc<Answer>, Obstacle> {
        let platform = if let Data::Json(platform) = &self.out.scope.platform { &**platform } else { &Value::Null };
        let observed = Map::from_iter(observed.iter().map(|(step, object)| (step.clone(), as_text(&shown(object)))));
        let input = json!({"params": with_placeholders(&instance.arguments), "platform": as_text(platform), "observed": observed});
        let input = input.to_string().into_bytes();
        let message = match () {
            () if !self.budget.work(input.len() / 64) => return Err(Obstacle::Invalid),
            () if input.len() > wasm::INPUT => format!("the module's input is larger than {} MiB", wasm::INPUT >> 20),
            () if !self.budget.burn(0) => "together, this Platform's modules use too much fuel; use fewer".into(),
            () => {
                let answer = module.call(input);
                self.budget.burn(answer.fuel);
                return Ok(answer);
            }
        };
        Err(self.refuse([Problem::new(Reason::ModuleFailed, field.clone(), message)]))
    }

    fn compile(&mut self, answer: &Answer, body: &ModuleBody, field: &Path) -> Result<Program, Obstacle> {
        let reply = answer.output.as_ref().map_err(|why| format!("the module {why}")).and_then(|output| {
            // Parsing expressions is the dearest part.
            self.budget.work(output.len() / 4 + 100 * output.windows(2).filter(|it| it == b"${").count());
            serde_json::from_slice::<Reply>(output)
                .map_err(|error| format!("the module did not write {{components, outputs}} in JSON: {error}"))
        });
        // An empty list is more likely a fault than a wish, and would delete all that the module has made.
        let empty = "the module gave no components; to have none, give one with `when: false`";
        let reply = reply.and_then(|it| if it.components.is_empty() { Err(empty.into()) } else { Ok(it) });
        let reply =
            reply.map_err(|message| self.refuse([Problem::new(Reason::ModuleFailed, field.clone(), message)]))?;
        let place = field.key("answer");
        let source = Source {
            components: Source::listed(&reply.components, &place.key("components")),
            outputs: Source::named(&reply.outputs.unwrap_or_default(), &place.key("outputs")),
            ..Source::default()
        };
        if !self.budget.hold(source.components.iter().map(|(_, it)| size::of(it).bytes).sum()) {
            return Err(Obstacle::Invalid);
        }
        body.compile(&self.registry.signatures(), source).map_err(|problems| self.refuse(problems))
    }
}

/// An object without what changes on every write, since a changed input runs the module again.
fn shown(object: &Object) -> Value {
    let mut json = object.json.clone();
    ["resourceVersion", "managedFields"].iter().for_each(|field| drop(edit::take(&mut json, &["metadata", field])));
    for annotation in [names::RECORD, names::LAST_APPLIED] {
        edit::take(&mut json, &["metadata", "annotations", annotation]);
    }
    json
}

/// A value with each `${` escaped. A module copies text into its answer, where a customer's would be evaluated.
fn as_text(value: &Value) -> Value {
    let escaped = |text: &str| text.replace("${", "$${");
    match value {
        Value::String(text) => escaped(text).into(),
        Value::Array(items) => items.iter().map(as_text).collect(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (escaped(key), as_text(it))).collect(),
        other => other.clone(),
    }
}

/// The placeholder of a secret argument is the expression that reads it, so it works wherever the answer puts it.
fn with_placeholders(Arguments { plain, secrets }: &Arguments) -> Value {
    let mut params = as_text(plain);
    for (path, _) in secrets {
        let (mut expression, mut escaped) = (String::from("params"), Path::default());
        for segment in &path.0 {
            (expression, escaped) = match segment {
                Segment::Key(key) => (format!("{expression}[{}]", json!(key)), escaped.key(&key.replace("${", "$${"))),
                Segment::Index(index) => (format!("{expression}[{index}]"), escaped.index(*index)),
            };
        }
        escaped.in_document(&mut params).into_iter().for_each(|place| *place = format!("${{{expression}}}").into());
    }
    params
}
