//! The public paths of earlier releases. Nothing in this crate uses them.

pub use crate::fleet::{blueprint, rollout};
