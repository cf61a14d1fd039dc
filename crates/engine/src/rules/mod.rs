//! Readiness as data: KindRules, the catalog's rules in the same format, and the generic rule for all other kinds.
//!
//! A [`Judge`] puts them in order with the proofs that are written in code. It answers what the planner and the plugin
//! ask about an object: its verdict, its root cause, and whether an edit of it is refused.

mod clause;
mod coverage;
mod freshness;
pub(crate) mod generic;
mod guard;
mod judge;
mod pattern;
mod pods;
mod rule;
mod set;
mod spelling;
#[cfg(test)]
mod tests;

pub use self::coverage::advice;
pub use self::judge::{Judge, Judgement, Source};
pub use self::pattern::Pattern;
pub use self::rule::Rule;
pub use self::set::RuleSet;
