//! The end-to-end scenarios. They are one program, so that they share one control plane.

mod allowed_kinds;

mod cost;
mod demo;
mod examples;
mod expressions;
mod order;
mod pods;
mod repair;
mod schemas;
mod shards;
mod stand_ins;
mod teardown;
mod validation;
