//! Tests across operators, and the fixtures that other tests share.

mod diagnose;
mod guard;
mod pods;
pub mod readiness;
