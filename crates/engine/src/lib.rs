//! Everything platform-operator decides, as pure functions: no I/O, no clock, no async.
//!
//! A spec is compiled once, then rendered and planned on every pass against a [`kube::View`] of the cluster. All three
//! are methods of [`BUILT_IN`]. The controller, the kubectl plugin and the simulation run this same code.
//!
//! The modules are layers. Each uses only those before it, and `tests/layers.rs` checks that:
//! [`wasm`], [`kube`], [`model`], [`expr`], [`rules`], [`compile`], [`render`], [`plan`], [`operators`], `component`,
//! [`fleet`].

mod compat;
mod component;
pub mod expr;
pub mod fleet;
pub mod kube;
pub mod model;
pub mod operators;
pub mod rules;
pub mod wasm;

// `compat` exports these three under their folders' names, together with the free functions that earlier releases had
// in them. Those functions use `BUILT_IN`, which is a later layer, so they cannot live in the folders.
#[path = "compile/mod.rs"]
mod compile_layer;
#[path = "plan/mod.rs"]
mod plan_layer;
#[path = "render/mod.rs"]
mod render_layer;

pub use self::compat::*;
pub use self::component::BUILT_IN;
