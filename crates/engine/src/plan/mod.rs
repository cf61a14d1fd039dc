//! Deciding what to write next, and what to report.
//!
//! One pass reads a Platform with its latest status, a view of the cluster and the time. It gives a new status and the
//! writes that are safe now, all independent of each other. The caller
//!
//! 1. answers the view's open questions and plans again, until there are none;
//! 2. stores the ledger, and the status if [`Write::needs_inventory`] says so;
//! 3. makes the writes, reports each through [`Memory::succeeded`] or [`Memory::failed`], and plans again:
//!    at once, unless [`Write::awaits_operator`] holds for all of them.
//!
//! A crash at any point loses nothing that matters: without its [`Memory`] the planner only waits longer.

mod claims;
mod edges;
mod hibernate;
mod inventory;
mod judge;
mod memory;
mod object;
mod outcome;
mod pass;
mod payload;
mod refuse;
mod removal;
mod report;
mod retention;
mod task;
mod teardown;
mod walk;
mod write;

use jiff::Timestamp;
use platform_api::PlatformStatus;

pub use self::inventory::key_of;
pub use self::memory::{Failure, FailureKind, Memory};
use self::pass::Pass;
pub use self::payload::for_update;
pub use self::report::{clean, condition};
pub use self::write::{Note, Op, Precondition, Write};
use crate::compile::Program;
use crate::ledger::Ledger;
use crate::problem::Problem;
use crate::render::{Inputs, Reuse, render_reusing};

/// What one pass decided.
#[derive(Debug)]
pub struct Plan {
    /// The Platform's status.
    pub status: PlatformStatus,
    /// Its ledger. Store it, with our finalizer, before any write.
    pub ledger: Ledger,
    /// What to write now.
    pub writes: Vec<Write>,
    /// Things worth an Event that status does not show.
    pub notes: Vec<Note>,
    /// Teardown is over: remove the finalizer.
    pub release: bool,
    /// When to plan again even if nothing changes. Unset for a settled Platform.
    pub wake_at: Option<Timestamp>,
}

/// Plans one pass. `program` is the Platform's compiled spec, or what is wrong with it.
pub fn plan(program: Result<&Program, &[Problem]>, inputs: Inputs, memory: &mut Memory) -> Plan {
    plan_reusing(program, inputs, memory, &mut Reuse::default())
}

/// [`plan`], for a caller that plans one Platform again and again.
pub fn plan_reusing(
    program: Result<&Program, &[Problem]>,
    inputs: Inputs,
    memory: &mut Memory,
    reuse: &mut Reuse,
) -> Plan {
    let mut pass = Pass::new(inputs, memory);
    let Some(prior) = inventory::recover(&mut pass) else { return pass.report_unobserved() };
    pass.memory.begin(&prior, inputs.platform);
    let rendering = program.map_err(<[Problem]>::to_vec).and_then(|program| render_reusing(program, inputs, reuse));
    if inputs.platform.metadata.deletion_timestamp.is_some() {
        return teardown::plan(pass, &prior, rendering.ok().as_ref());
    }
    match rendering {
        Ok(rendering) => walk::plan(pass, &prior, &rendering),
        Err(problems) => pass.report_problems(prior.into_owned(), &problems),
    }
}
