//! The life of a Platform after its first day: updates, mistakes, crashes and its end.

mod adoption;
mod backups;
mod controls;
mod crashes;
mod deletion;
mod jobs;
mod limits;
mod neighbours;
mod operations_page;
mod pruning;
mod refusals;
mod stability;
mod support;
mod updates;
