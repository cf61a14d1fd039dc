//! Data goes only when the user says so, and each job runs exactly when it is due.

#[allow(dead_code)]
#[path = "../scenarios_day_two/support.rs"]
mod day_two;
mod handovers;
mod hooks;
mod leftovers;
mod policies;
mod runs;
mod secrets;
mod support;
