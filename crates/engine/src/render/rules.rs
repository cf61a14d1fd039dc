//! Finding a `readyWhen` or `failedWhen` that cannot work.

use serde_json::{Value, json};

use super::renderer::Renderer;
use super::scope::{Locals, data};
use crate::expr::Data;
use crate::kube::Path;
use crate::model::{Problem, Reason, Step};

impl Renderer<'_, '_> {
    /// Tries each `readyWhen` and `failedWhen` on its manifest. One of the wrong type would otherwise show only once
    /// the object exists.
    pub fn try_rules(&mut self) {
        let (out, budget) = (&mut *self.out, &mut *self.budget);
        for group in &out.groups {
            let is_known = |step: &&Step| step.main && step.waiting.is_none() && step.target().is_some();
            let Some(main) = out.steps[group.own_steps()].iter().find(is_known) else { continue };
            let (component, mut warnings) = (out.component_of(main), Vec::new());
            let rules = [("readyWhen", &component.ready_when), ("failedWhen", &component.failed_when)];
            for (field, rule) in rules.into_iter().filter_map(|(field, rule)| Some((field, rule.as_ref()?))) {
                let this = data(main.desired().map_or(json!({}), |it| it.manifest.clone()));
                let each = main.rules.each.clone().map(Data::Json);
                let tried =
                    out.scope_of(main).evaluate(rule, Locals { each: each.as_ref(), this: Some(&this) }, budget);
                if budget.check(|| component.path.key(field)).is_err() {
                    return;
                }
                let is_whole = tried.problems.is_empty() && tried.unknown.is_empty();
                let why = match (tried.problems.into_iter().find(|it| it.is_type_error), tried.value) {
                    (Some(problem), _) => problem.message,
                    (None, Value::Bool(_) | Value::Null) => continue,
                    (None, _) if is_whole => "it must give true or false".into(),
                    (None, _) => continue,
                };
                let message = format!("this cannot work: {why}");
                warnings.push(out.problem_of(main, Problem::new(Reason::FieldIgnored, Path::of(field), message)));
            }
            out.warnings.extend(warnings);
        }
    }
}
