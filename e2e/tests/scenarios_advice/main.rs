//! Advice is tested by following it: each case provokes a reason, does what we advise for it, and sees the recovery.
//!
//! The cases stand in tables. A table has one controller, and all its cases run at the same time. [`coverage`] fails if
//! docs/troubleshooting.md has advice that no case follows.

mod case;
mod coverage;
mod manual;
mod subject;
mod table;
mod tables;
mod webhook;
