//! Scenarios in which one Platform could harm another, or the controller. They assert limits and refusals, never times.

mod limits;
mod slow;
mod status;
mod support;
mod unreadable;
