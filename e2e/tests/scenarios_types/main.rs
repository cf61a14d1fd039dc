//! Component types, the fields that whole products need, and the products themselves, on a real control plane.

mod cookbook;
#[allow(dead_code)]
#[path = "../scenarios_day_two/support.rs"]
mod day_two;
mod modules;
mod products;
mod roles;
mod secrets;
mod support;
mod templates;
