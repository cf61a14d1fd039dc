//! Kubernetes as plain values: objects, kinds, names, quantities, schemas and field paths, and the [`View`] through
//! which the engine reads a cluster. Nothing here knows what a Platform is made of.

pub(crate) mod cron;
pub mod digest;
pub mod edit;
pub mod escape;
pub mod field;
pub mod fixed_view;
pub mod kinds;
pub mod limits;
pub mod managed_fields;
pub mod merge;
pub mod naming;
pub mod object;
mod path;
pub mod quantity;
pub mod schema;
pub mod secret;
pub mod size;
pub(crate) mod time;
pub mod unreadable;
pub mod view;

pub use self::fixed_view::FixedView;
pub use self::object::*;
pub use self::path::{Path, Segment, nearest, suggest};
pub use self::view::*;
