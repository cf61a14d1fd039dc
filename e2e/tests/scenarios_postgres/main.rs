//! PostgreSQL: major upgrades, restores across them, and what CloudNativePG asks of a spec.

#[allow(dead_code)]
#[path = "../scenarios_day_two/support.rs"]
mod day_two;
mod restores;
mod specs;
mod support;
mod upgrades;
