//! What is known about a [`Reason`](super::Reason): the columns of the table in `reasons.rs`.

use platform_api::Phase;

/// How much a reason says about why a Platform is not Ready. The Platform's message shows its most severe step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Nothing is wrong with the step itself: it is done, or it waits for another step.
    #[default]
    Idle,
    /// The step is under way.
    Working,
    /// Something known is in the way, and may go away by itself.
    Blocked,
    /// Someone has to act. The Platform's `Stalled` condition is true.
    Stalled,
}

/// Where the trouble lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// The spec has an error, so nothing is written.
    InvalidSpec,
    /// We refuse a change that would harm data, or that the operator would ignore.
    UnsafeChange,
    /// We refuse to take over an object.
    Ownership,
    /// Our request to the API server does not get through.
    Request,
    /// Something that the step needs is missing, and someone has to provide it.
    Missing,
    /// A step's ordinary course, or the state of its object and pods.
    Step,
    /// A Blueprint, its rollout, or a Platform's place in that.
    Fleet,
    /// Only an Event has this reason.
    Event,
}

/// The command that helps most. A front end fills in the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Command {
    ApiServices,
    Blueprints,
    CanI,
    Describe,
    DescribeAndRetry,
    Doctor,
    KindRules,
    Plan,
    Quota,
    Resume,
    RolloutHistory,
    RolloutStatus,
    RuleShow,
    Validate,
    Watch,
    Webhooks,
    /// No command helps: the advice says it all.
    NoCommand,
}

/// A reason's row in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReasonInfo {
    /// Where the trouble lies.
    pub category: Category,
    /// The usual phase of a step that has this reason. A step that has been Ready is Degraded, not Progressing.
    pub phase: Phase,
    /// Whether it stalls the Platform, among other things.
    pub severity: Severity,
    /// The command that helps most.
    pub command: Command,
    /// What to do, as docs/troubleshooting.md says it.
    pub advice: &'static str,
}

impl ReasonInfo {
    /// The sentence to print under a message, unless the command speaks for itself. A spec's error and a refusal carry
    /// their own fix in the message, so theirs says only what waits meanwhile.
    pub fn sentence(&self) -> Option<&'static str> {
        use Command::{Describe, DescribeAndRetry, Resume, RolloutStatus, Watch};
        match (self.category, self.command) {
            (_, Describe | DescribeAndRetry | Resume | RolloutStatus | Watch) => None,
            (Category::InvalidSpec, _) => Some("Mend the spec; nothing is written until then"),
            (Category::UnsafeChange, _) => Some("Do as the message says; the rest of the new spec waits until then"),
            _ => Some(self.advice),
        }
    }
}

/// Makes the enum `Reason` from the table.
macro_rules! reasons {
    ($($category:ident { $($($name:ident)|+ => $phase:ident, $severity:ident, $command:ident, $advice:literal;)+ })+) => {
        /// A reason that we give in a condition or an Event. Status also quotes other operators' reasons, so the fields
        /// that hold one are text. They compare with a `Reason` directly.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Reason {
            $($($(#[doc = $advice] $name,)+)+)+
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$($($(Self::$name,)+)+)+];

            /// The word that status shows.
            pub const fn as_str(self) -> &'static str {
                match self { $($($(Self::$name => stringify!($name),)+)+)+ }
            }

            /// `None` for another operator's reason.
            pub fn parse(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|reason| word == reason.as_str())
            }

            /// Its row in the table.
            pub const fn info(self) -> ReasonInfo {
                match self {$($($(Self::$name)|+ => ReasonInfo {
                    category: Category::$category,
                    phase: Phase::$phase,
                    severity: Severity::$severity,
                    command: Command::$command,
                    advice: $advice,
                },)+)+}
            }
        }
    };
}
