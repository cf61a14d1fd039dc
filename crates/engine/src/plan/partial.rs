//! A pass over only the components that a change concerns.
//!
//! A full pass for each step of a long chain would cost the square of its length. A partial pass runs the same stages,
//! but takes all other components as the last pass left them. It finds only the next writes, and gives up at anything
//! that could matter to the whole Platform. Only a full pass gives a status that may be stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use platform_api::StepStatus;

use super::inventory::Inventory;
use super::memory::Memory;
use super::outcome::Entry;
use super::pass::Pass;
use super::walk::{self, Blockers};
use super::{guard, report};
use crate::compile::Program;
use crate::expr::Budget;
use crate::kube::unreadable::Legible;
use crate::model::{Severity, Step, Write};
use crate::render::{Detached, Inputs, Registry, Rendering};
use crate::rules::RuleSet;

/// What a full pass leaves for the partial ones after it.
pub struct LastPass {
    rendering: Detached,
    blockers: Blockers,
    /// For each component, those that depend on it.
    dependents: Vec<Vec<usize>>,
    /// The components that have asked for a write. What became of it shows only when they are planned again.
    writing: BTreeSet<usize>,
    wake_at: Option<Timestamp>,
}

/// What a partial pass decided.
pub struct Advance {
    /// What to write now.
    pub writes: Vec<Write>,
    /// New entries for `status.steps`, each with its place.
    pub steps: Vec<(usize, StepStatus)>,
    /// When to make a full pass even if nothing changes.
    pub wake_at: Option<Timestamp>,
    /// For the next partial pass.
    pub last: LastPass,
}

impl LastPass {
    pub(super) fn new(rendering: Rendering, blockers: Blockers, writes: &[Write], wake_at: Option<Timestamp>) -> Self {
        let mut dependents = vec![Vec::new(); rendering.groups.len()];
        for (index, group) in rendering.groups.iter().enumerate() {
            group.depends_on.iter().for_each(|other| dependents[*other].push(index));
        }
        let written: BTreeSet<&str> = writes.iter().map(|write| write.step.as_str()).collect();
        let writing =
            rendering.steps.iter().filter(|step| written.contains(&*step.name)).map(|step| step.group).collect();
        Self { rendering: rendering.detach(), blockers, dependents, writing, wake_at }
    }
}

impl Registry {
    /// Plans the components that are `affected`, and those that this affects in turn. `None` if a full pass is needed.
    ///
    /// Since `last` neither the rules nor the Platform may have changed, but for the results of that pass's writes.
    /// `affected` must hold each component, as [`View::focus`](crate::kube::View::focus) names them, that has asked the view a question
    /// whose answer has changed since.
    pub fn advance(
        &self,
        program: &Program,
        inputs: Inputs,
        rules: &RuleSet,
        (memory, budget): (&mut Memory, &mut Budget),
        last: LastPass,
        affected: BTreeSet<usize>,
    ) -> Option<Advance> {
        let LastPass { rendering, mut blockers, dependents, mut writing, wake_at } = last;
        let (view, mut rendering) = (&Legible::new(inputs.view), rendering.attach(program));
        let inputs = Inputs { view, ..inputs };
        let mut pass = Pass::new(self.judge(rules), inputs, view, memory, budget);
        let stored = &inputs.platform.status.as_ref().filter(|it| it.steps.len() == rendering.steps.len())?.steps;
        let (ledger, changed) = (pass.ledger.clone(), &affected | &std::mem::take(&mut writing));
        let (mut open, mut steps) = (changed.clone(), Vec::new());
        while let Some(group) = open.pop_first() {
            let has_new_outputs = self.render_again(&mut rendering, group, inputs, pass.budget)?;
            let places = rendering.groups[group].steps.clone();
            let (own, before) =
                (&rendering.steps[places.clone()], Inventory::new(&stored[places.clone()], pass.platform));
            let mut entries: Vec<Entry> =
                own.iter().map(|step| before.entry(&rendering, step, pass.platform)).collect();
            let is_plain =
                |(step, entry): (&Step, &mut Entry)| guard::has_no_say(&mut pass, &rendering, step, &before, entry);
            own.iter().zip(&mut entries).all(is_plain).then_some(())?;
            let (was_blocked, earlier_writes) = (blockers.blocks(group), pass.writes.len());
            walk::component(
                &mut pass,
                &rendering,
                group,
                &guard::Refusals::default(),
                None,
                &mut blockers,
                &mut entries,
            );
            entries.iter().all(|entry| entry.outcome.severity <= Severity::Working).then_some(())?;
            if has_new_outputs || changed.contains(&group) || blockers.blocks(group) != was_blocked {
                open.extend(&dependents[group]);
            }
            writing.extend((pass.writes.len() > earlier_writes).then_some(group));
            steps.extend(places.zip(report::step_statuses(&pass, entries, stored.len())));
        }
        let is_routine = pass.ledger == ledger && pass.notes.is_empty() && !pass.budget.is_spent();
        // Status is written at once when the Platform turns Ready, so that takes a full pass.
        let is_under_way = (0..dependents.len()).any(|group| blockers.blocks(group));
        let wake_at = wake_at.into_iter().chain(pass.wake_at).min();
        let last = LastPass { rendering: rendering.detach(), blockers, dependents, writing, wake_at };
        (is_routine && is_under_way).then_some(Advance { writes: pass.writes, steps, wake_at, last })
    }
}
