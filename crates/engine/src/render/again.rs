//! Rendering one component again, in a rendering that was kept from an earlier pass.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;

use super::draft::Composed;
use super::frame::Frame;
use super::rendering::{Group, Inputs, Rendering};
use super::scope::{Binding, Held, Scope};
use super::{Registry, finish};
use crate::compile::Program;
use crate::expr::{Budget, Data};
use crate::model::{Body, SecretKey, Step};

/// What the walk needs of a rendering, without the borrow of its program.
pub(crate) struct Detached {
    groups: Vec<Group>,
    steps: Vec<Step>,
    platform: Data,
    params: Data,
    bindings: Vec<Binding>,
    composed: BTreeMap<SecretKey, Composed>,
}

impl Rendering<'_> {
    pub(crate) fn detach(self) -> Detached {
        let Self { groups, steps, scope: Scope { platform, params, bindings, composed, .. }, .. } = self;
        Detached { groups, steps, platform, params, bindings, composed }
    }
}

impl Detached {
    pub fn attach(self, program: &Program) -> Rendering<'_> {
        let Self { groups, steps, platform, params, bindings, composed } = self;
        let scope = Scope::of(Held::Own(program), Frame::of_platform(program), platform, params);
        let scope = Scope { groups: Vec::from_iter(0..bindings.len()), bindings, composed, ..scope };
        Rendering { groups, steps, ..Rendering::empty(scope) }
    }
}

impl Registry {
    /// Says whether the component's outputs have changed. `None` if it has a problem, or other steps than before. The
    /// rendering is then of no further use.
    pub(crate) fn render_again(
        &self,
        rendering: &mut Rendering,
        group: usize,
        inputs: Inputs,
        budget: &mut Budget,
    ) -> Option<bool> {
        let program = rendering.scope.program.clone();
        let component = program.components.get(group)?;
        let type_ = self.types.iter().find(|it| it.name == component.type_.name)?;
        // A component sees only those before it.
        let places = rendering.groups[group].steps.clone();
        let mut later_steps = rendering.steps.split_off(places.end);
        let mut later_groups = rendering.groups.split_off(group + 1);
        let mut later_bindings = rendering.scope.bindings.split_off(group + 1);
        let (old_steps, old_group) = (rendering.steps.split_off(places.start), rendering.groups.pop()?);
        let old_binding = rendering.scope.bindings.pop()?;

        let mut renderer = self.renderer(inputs, &[], rendering, budget);
        renderer.component(component, type_);
        let is_valid = renderer.problems.is_empty() && !budget.is_spent();
        // Each component is its own group here, which the list said already.
        rendering.scope.groups.pop();
        let new_group = rendering.groups.last().filter(|it| it.complete && it.steps == places && is_valid)?;
        (new_group.decided_by == old_group.decided_by).then_some(())?;
        for (new, old) in rendering.steps[places.clone()].iter_mut().zip(old_steps) {
            let is_same = (&new.name, new.target(), &new.depends_on) == (&old.name, old.target(), &old.depends_on);
            (is_same && discriminant(&new.body) == discriminant(&old.body)).then_some(())?;
            if let (Body::Write(new), Some(old)) = (&mut new.body, old.desired()) {
                Arc::make_mut(new).nesting = old.nesting;
            }
        }
        let has_new_outputs = rendering.scope.bindings.last() != Some(&old_binding);
        rendering.steps.append(&mut later_steps);
        rendering.groups.append(&mut later_groups);
        rendering.scope.bindings.append(&mut later_bindings);
        finish::stamp(&*self.kinds, &mut rendering.steps, places);
        Some(has_new_outputs)
    }
}
