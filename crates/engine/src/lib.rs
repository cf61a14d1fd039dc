//! Everything platform-operator decides, as pure functions: no I/O, no clock, no async.

pub mod digest;
pub mod expr;
pub mod kinds;
pub mod object;
pub mod view;
pub mod diagnose;
pub mod fixed_view;
pub mod guard;
pub mod pods;
pub mod quantity;
pub mod readiness;
