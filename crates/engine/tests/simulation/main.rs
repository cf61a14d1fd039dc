//! A seeded simulation of the planner.
//!
//! A run gives a random Platform a life: edits, slow and failing operators, lagging caches, refused and unanswered
//! requests, outside edits, crashes, and restores without status. Then the trouble stops and the Platform has to
//! settle, and at last it is deleted. The [`oracle`] judges every write by what is true in the simulated cluster,
//! never by what the planner believes.
//!
//! `SIMULATION_STEPS` sets the length and `SIMULATION_FROM` the first seed. `SIMULATION_SEED` repeats one run and
//! prints its story.

mod cluster;
mod controller;
mod operators;
mod oracle;
mod run;
mod spec;
mod stories;

use std::collections::BTreeMap;

use oracle::Check;
use run::{Run, Sabotage};

/// The steps of trouble in one run. Settling and deletion come on top.
const STEPS_PER_RUN: u64 = 500;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn the_promises_hold() {
    let runs = setting("SIMULATION_STEPS").unwrap_or(12_000).div_ceil(STEPS_PER_RUN);
    let only = setting("SIMULATION_SEED");
    let (mut totals, mut failures) = (BTreeMap::<_, u64>::new(), Vec::new());
    let first = setting("SIMULATION_FROM").unwrap_or(0);
    for seed in only.map_or(first..first + runs, |seed| seed..seed + 1) {
        let mut run = Run::new(seed, None);
        if let Err(violation) = run.live(STEPS_PER_RUN) {
            failures.push(format!("SIMULATION_SEED={seed} ({} lines): {violation}", run.story.len()));
        }
        if only.is_some() {
            println!("{}", run.story.join("\n"));
        }
        run.counts.into_iter().for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    println!("{totals:#?}");
    assert!(failures.is_empty(), "{} runs failed:\n{}", failures.len(), failures.join("\n"));

    // A simulation in which nothing happens would pass too.
    for what in ["create", "update", "delete", "conflict", "crash", "restore", "awaited"] {
        assert!(only.is_some() || totals.contains_key(what), "no run had a {what}");
    }
}

#[test]
fn each_check_can_fail() {
    for (sabotage, check) in [
        (Sabotage::OperatorsLie, Check::Order),
        (Sabotage::EdgesAreHidden, Check::RemovalOrder),
        (Sabotage::PolicyIsForged, Check::Data),
        (Sabotage::LedgerIsLost, Check::JobOnce),
        (Sabotage::DeletesAreSkipped, Check::Leak),
        (Sabotage::UpdatesAreSkipped, Check::Convergence),
    ] {
        let caught = |seed| Run::new(seed, Some(sabotage)).live(STEPS_PER_RUN).is_err_and(|it| it.check == check);
        assert!((0..100).any(caught), "{check:?} held although {sabotage:?}");
    }
}

#[test]
fn a_seed_tells_the_same_story_every_time() {
    let story = || {
        let mut run = Run::new(1, None);
        let _ = run.live(100);
        run.story
    };
    assert_eq!(story(), story());
}
