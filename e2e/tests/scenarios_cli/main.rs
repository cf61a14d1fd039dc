//! The kubectl plugin against a real API server.

mod admission;
mod delayed;
mod doctor;
mod fleet;
mod plan;
mod plan_property;
mod real_pods;
mod rules;
mod status;
mod steering;
mod support;
mod why;
