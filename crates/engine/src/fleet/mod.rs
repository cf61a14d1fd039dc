//! Many Platforms at once: the Blueprints that they share, and the rollouts that move them between revisions.

pub mod blueprint;
mod kstatus;
mod policy;
pub mod rollout;
