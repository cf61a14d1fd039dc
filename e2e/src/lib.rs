//! The harness.

pub mod real_cluster;
