//! The end-to-end scenarios. They are one program, so that they share one control plane.

mod stand_ins;
mod allowed_kinds;
mod demo;
mod examples;
mod expressions;
mod order;
mod repair;
mod schemas;
mod teardown;
mod validation;
