//! Everything platform-operator decides, as pure functions: no I/O, no clock, no async.
//!
//! A spec is [`compile`]d once, then [`render`]ed and [`plan`]ned on every pass against a [`view::View`] of the
//! cluster. The controller, the kubectl plugin and the simulation all run this same code.

pub mod access;
mod compat;
pub mod compile;
mod component;
pub mod diagnose;
pub mod digest;
pub mod edit;
pub mod expr;
pub mod field;
pub mod fixed_view;
pub mod fleet;
pub mod guard;
pub mod kinds;
pub mod ledger;
pub mod naming;
pub mod object;
pub mod plan;
pub mod pods;
mod prerequisite;
pub mod problem;
pub mod quantity;
pub mod readiness;
pub mod record;
pub mod render;
pub mod schema;
mod time;
pub mod view;

pub use self::compat::*;
