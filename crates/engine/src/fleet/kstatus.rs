//! The `Ready`, `Reconciling` and `Stalled` conditions of a Blueprint or of an instance of its kind.

use jiff::Timestamp;
use platform_api::Condition;

use crate::model::condition;

/// Which of the three conditions is true.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    Reconciling,
    Stalled,
}

/// A state, and why the object is in it.
pub struct Summary {
    pub state: State,
    pub reason: String,
    pub message: String,
}

impl State {
    pub fn because(self, reason: impl Into<String>, message: String) -> Summary {
        Summary { state: self, reason: reason.into(), message }
    }
}

impl Summary {
    /// All three carry the reason. The message goes on `Ready` and on the one that is true.
    pub fn conditions(&self, previous: &[Condition], generation: i64, now: Timestamp) -> [Condition; 3] {
        [("Ready", State::Ready), ("Reconciling", State::Reconciling), ("Stalled", State::Stalled)].map(
            |(type_, it)| {
                let message = if it == self.state || it == State::Ready { self.message.as_str() } else { "" };
                let previous = previous.iter().find(|it| it.type_ == type_);
                condition(previous, (type_, (it == self.state).into()), (&self.reason, message), generation, now)
            },
        )
    }
}
