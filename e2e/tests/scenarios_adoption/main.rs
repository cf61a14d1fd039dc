//! Taking over objects that already run, and how overrides and updates reach any object.

mod apps;
mod marks;
mod overrides;
mod property;
mod servers;
mod support;
mod updates;
mod volumes;
