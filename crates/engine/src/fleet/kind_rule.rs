//! The status of a KindRule.

use jiff::Timestamp;
use platform_api::KindRuleStatus;

use super::kstatus::State;
use crate::model::{Problem, Reason};
use crate::rules::{Rule, RuleSet};

/// The status of one of a cluster's rules, if the `stored` one does not say as much.
///
/// Every controller that serves all namespaces writes it. They compare only reasons, so that two releases which word a
/// message differently do not write in turns.
pub fn new_status(
    (rule, all): (&Rule, &RuleSet),
    generation: i64,
    stored: &KindRuleStatus,
    now: Timestamp,
) -> Option<KindRuleStatus> {
    let summary = match (rule.problems(), all.conflict(rule)) {
        ([], None) => State::Ready.because(Reason::Valid, format!("in effect for {}", rule.spec.kinds.join(", "))),
        ([], Some((kind, older))) => {
            let message = format!("the older KindRule {} decides for {kind}; take it out of one", older.name);
            State::Stalled.because(Reason::KindRuleConflict, message)
        }
        (problems, _) => {
            let problems: Vec<_> = problems.iter().map(Problem::to_string).collect();
            State::Stalled.because(Reason::KindRuleInvalid, problems.join(" | "))
        }
    };
    let is_stored = stored.conditions.first().is_some_and(|it| it.reason == summary.reason);
    let conditions = summary.conditions(&stored.conditions, generation, now).into();
    (!is_stored || stored.observed_generation != generation)
        .then_some(KindRuleStatus { observed_generation: generation, conditions })
}
