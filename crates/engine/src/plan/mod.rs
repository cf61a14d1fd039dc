//! Deciding what to write next, and what to report.
//!
//! One pass reads a Platform with its latest status, a view of the cluster and the time. It gives a new status and the
//! writes that are safe now, all independent of each other. The caller
//!
//! 1. answers the view's open questions and plans again, until there are none;
//! 2. stores the ledger, and the status if [`needs_inventory`](crate::model::Write::needs_inventory) says so;
//! 3. makes the writes, reports each through [`Memory::succeeded`] or [`Memory::failed`], and plans again:
//!    at once, unless [`waits_for_operator`](crate::model::Write::waits_for_operator) holds for all of them.
//!
//! A crash at any point loses nothing that matters: without its [`Memory`] the planner only waits longer.

// The stages.
mod guard;
pub(crate) mod inventory;
mod prune;
mod report;
mod teardown;
pub(crate) mod walk;

// What the stages share.
pub(crate) mod memory;
pub(crate) mod outcome;
pub(crate) mod pass;
pub(crate) mod payload;
pub(crate) mod removal;
pub(crate) mod safety;
#[cfg(test)]
mod testing;

pub use self::memory::Memory;
use self::pass::Pass;
pub use self::payload::{SECRETS_STAMP, for_update, takeover};
pub use self::report::{Plan, WARNING};
use self::safety::Policies;
pub use self::safety::kept_keys;
use crate::compile::Program;
use crate::model::Problem;
use crate::render::{Inputs, Registry};

impl Registry {
    /// Plans one pass. `program` is the Platform's compiled spec, or what is wrong with it.
    pub fn plan(&self, program: Result<&Program, &[Problem]>, inputs: Inputs, memory: &mut Memory) -> Plan {
        let mut pass = Pass::new(&*self.kinds, inputs, memory);

        // Which objects are ours, and which should there be?
        let Some(stored) = inventory::load(&mut pass) else { return report::unreadable(pass) };
        let rendering = program.map_err(<[Problem]>::to_vec).and_then(|it| self.render(it, inputs));
        if pass.is_deleting() {
            let policies =
                rendering.as_ref().map_or_else(|_| Policies::unrendered(program.ok(), &pass), Policies::rendered);
            let progress = teardown::run(&mut pass, &stored, &policies);
            return report::teardown(pass, progress);
        }
        let rendering = match rendering {
            Ok(rendering) => rendering,
            Err(problems) => {
                let (policies, mut steps) = (Policies::unrendered(program.ok(), &pass), stored.into_owned());
                steps.iter_mut().for_each(|step| policies.keep_retain(&pass, step));
                return report::invalid(pass, steps, &problems);
            }
        };
        let mut diff = inventory::diff(&pass, &stored, &rendering);

        // Is the change safe? Then write what is unblocked, and delete what nothing uses any more.
        let refusals = guard::check(&mut pass, &rendering, &mut diff);
        let unready = walk::run(&mut pass, &rendering, &refusals, &mut diff.entries);
        let leaving = prune::run(&mut pass, &rendering, diff.dropped, &refusals, &unready);

        report::living(pass, &rendering, diff.entries.into_iter().chain(leaving).collect(), &unready)
    }
}
