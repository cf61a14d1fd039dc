//! Evaluating a Platform's `outputs`, and finding those that can never have a value.

use super::renderer::Renderer;
use super::rendering::Output;
use super::scope::{Binding, Locals, data};
use crate::compile::CompiledOutput;
use crate::kube::{Path, kinds};
use crate::model::{Problem, Reason, Step};

const LARGEST: usize = 16 * 1024;

impl Renderer<'_, '_> {
    pub fn outputs(&mut self) {
        for output in &self.out.scope.program.outputs {
            let evaluated = self.out.scope.evaluate(&output.value, Locals::default(), &mut self.budget);
            self.problems.extend(evaluated.problems.into_iter().map(|problem| problem.under(&output.path)));
            if evaluated.value.to_string().len() > LARGEST {
                let message = "an output may be 16 KiB at most; select the fields that are needed";
                self.problems.push(Problem::invalid(output.path.clone(), message));
            }
            let error = evaluated.unknown.into_iter().next().map(|unknown| failure(output, unknown));
            let certain = error.as_ref().and_then(|_| self.certain_failure(output));
            let (value, reads) = (error.is_none().then_some(evaluated.value), self.out.scope.reads(&output.value));
            self.out.outputs.push(Output { name: output.name.clone(), value, reads });
            self.out.output_errors.push(error.filter(|_| certain.is_none()));
            self.out.warnings.extend(certain);
        }
    }

    /// The error of an output that reads nothing live but the `data` of our own ConfigMaps, which is known beforehand.
    fn certain_failure(&mut self, output: &CompiledOutput) -> Option<Problem> {
        let scope = &self.out.scope;
        let mut bindings = scope.bindings.clone();
        for reference in output.value.expressions().into_iter().flat_map(|it| it.references()) {
            let Some(&group) = scope.program.variables.get(&reference.root).filter(|it| scope.is_live(**it)) else {
                continue;
            };
            let is_all_ours =
                |step: &&Step| step.waiting.is_none() && step.rules.adopt.is_none() && step.rules.each.is_none();
            let desired = self.out.steps.get(self.out.groups[group].steps.start).filter(is_all_ours)?.desired()?;
            let is_known = desired.target.key.kind == kinds::CONFIG_MAP && desired.manifest["data"].is_object();
            reference.path.first().filter(|field| *field == "data" && is_known && desired.ignore.is_empty())?;
            bindings[group] = Binding::Known { data: data(desired.manifest.clone()), live: true };
        }
        let live = std::mem::replace(&mut self.out.scope.bindings, bindings);
        let evaluated = self.out.scope.evaluate(&output.value, Locals::default(), &mut self.budget);
        self.out.scope.bindings = live;
        evaluated.unknown.into_iter().next().map(|unknown| failure(output, unknown))
    }
}

fn failure(output: &CompiledOutput, (path, why): (Path, String)) -> Problem {
    Problem::new(Reason::OutputFailed, path, format!("this output has no value: {why}")).under(&output.path)
}
