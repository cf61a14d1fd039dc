//! Component types, the fields that whole products need, and the products themselves, on a real control plane.

mod cookbook;
mod modules;
mod products;
mod roles;
mod secrets;
mod support;
mod templates;
