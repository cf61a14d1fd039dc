//! Evaluating a Platform's `outputs`, and finding those that can never have a value.

use std::collections::BTreeMap;
use std::mem::swap;

use super::renderer::Renderer;
use super::rendering::Output;
use super::scope::{Binding, Locals, data};
use super::tab::check_depth;
use crate::compile::CompiledOutput;
use crate::kube::{Path, kinds, size};
use crate::model::{Problem, Reason, Step};

const LARGEST: usize = 16 * 1024;

impl Renderer<'_, '_> {
    pub fn outputs(&mut self) {
        for output in &self.out.scope.program.clone().outputs {
            let evaluated = self.out.scope.evaluate(&output.value, Locals::default(), self.budget);
            self.budget.hold(size_of::<Output>() + output.name.len());
            if self.budget.check(|| output.path.clone()).is_err() {
                return;
            }
            self.problems.extend(check_depth(size::of(&evaluated.value), || output.path.clone()).err());
            self.problems.extend(evaluated.problems.into_iter().map(|problem| problem.under(&output.path)));
            if evaluated.value.to_string().len() > LARGEST {
                let message = "an output may be 16 KiB at most; select the fields that are needed";
                self.problems.push(Problem::invalid(output.path.clone(), message));
            }
            let error = evaluated.unknown.into_iter().next().map(|unknown| failure(output, unknown));
            let certain = error.as_ref().and_then(|_| self.certain_failure(output));
            let (value, reads) = (error.is_none().then_some(evaluated.value), self.out.scope.reads(&output.value));
            let reads = reads.into_iter().map(|component| self.out.scope.groups[component]).collect();
            self.out.outputs.push(Output { name: output.name.clone(), value, reads });
            self.out.output_errors.push(error.filter(|_| certain.is_none()));
            self.out.warnings.extend(certain);
        }
    }

    /// The error of an output that reads nothing live but the `data` of our own ConfigMaps, which is known beforehand.
    fn certain_failure(&mut self, output: &CompiledOutput) -> Option<Problem> {
        let (scope, mut known) = (&self.out.scope, BTreeMap::new());
        for reference in output.value.expressions().into_iter().flat_map(|it| it.references()) {
            let Some(&component) = scope.program.variables.get(&reference.root).filter(|it| scope.is_live(**it)) else {
                continue;
            };
            let is_all_ours =
                |step: &&Step| step.waiting.is_none() && step.rules.adopt.is_none() && step.rules.each.is_none();
            let first = self.out.groups[scope.groups[component]].own_steps().next()?;
            let desired = self.out.steps.get(first).filter(is_all_ours)?.desired()?;
            let is_known = desired.target.key.kind == kinds::CONFIG_MAP && desired.manifest["data"].is_object();
            reference.path.first().filter(|field| *field == "data" && is_known && desired.ignore.is_empty())?;
            self.budget.work(size::of(&desired.manifest).bytes / 64).then_some(())?;
            known.insert(component, Binding::Known { data: data(desired.manifest.clone()), live: true });
        }
        let mut exchange =
            |bindings: &mut [Binding]| known.iter_mut().for_each(|(at, it)| swap(it, &mut bindings[*at]));
        exchange(&mut self.out.scope.bindings);
        let evaluated = self.out.scope.evaluate(&output.value, Locals::default(), self.budget);
        exchange(&mut self.out.scope.bindings);
        evaluated.unknown.into_iter().next().map(|unknown| failure(output, unknown))
    }
}

fn failure(output: &CompiledOutput, (path, why): (Path, String)) -> Problem {
    Problem::new(Reason::OutputFailed, path, format!("this output has no value: {why}")).under(&output.path)
}
