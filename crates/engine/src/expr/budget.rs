//! What one pass may spend, in work and in memory. Every stage that a spec can make costly draws on it.

use std::collections::HashMap;
use std::sync::Arc;

use super::Error;
use super::pattern::{Alphabet, Pattern};
use crate::kube::Path;
use crate::kube::limits::{EXPRESSION_COST, PASS_COST, PASS_FUEL, RENDERED_MEMORY, mebibytes};
use crate::model::{Problem, Reason};

const TOO_COSTLY: &str = "together, this Platform's expressions cost too much; simplify or split it";

/// A part of the whole budget. A controller runs many passes at once, and only a few of them with a large part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(usize);

impl Share {
    /// It is enough for most Platforms.
    pub const LEAST: Self = Self(1);
    /// A Platform that needs this much is a large one.
    pub const QUARTER: Self = Self(8);
    /// The whole budget.
    pub const WHOLE: Self = Self(32);

    /// The least share that covers `used` of a `limit`.
    pub fn covering(used: usize, limit: usize) -> Self {
        Self(used.div_ceil(Self::LEAST.of(limit)).clamp(Self::LEAST.0, Self::WHOLE.0))
    }

    /// This share of a limit.
    pub fn of(self, limit: usize) -> usize {
        limit / Self::WHOLE.0 * self.0
    }

    /// How many times it holds [`Self::LEAST`].
    pub const fn parts(self) -> usize {
        self.0
    }

    /// The share to try after this one has proved too small; `None` after the whole.
    pub fn larger(self) -> Option<Self> {
        (self < Self::WHOLE).then(|| Self(self.0 * 4).min(Self::WHOLE))
    }
}

impl Default for Share {
    fn default() -> Self {
        Self::LEAST
    }
}

/// The work and memory that one pass has used. The default one has the whole of each limit.
#[derive(Clone, Debug)]
pub struct Budget {
    share: Share,
    cost: usize,
    /// The cost of the expression that is being evaluated.
    current: usize,
    bytes: usize,
    /// The most that `bytes` has been, with what was needed for a moment.
    peak: usize,
    /// What the calls of modules have used, or would have if their answers had not been kept.
    fuel: u64,
    /// Where and why it ran out.
    refusal: Option<Problem>,
    /// Those that have been paid for.
    pub(super) patterns: HashMap<(String, Alphabet), Arc<Pattern>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(Share::WHOLE)
    }
}

impl Budget {
    /// A budget with a share of each limit.
    pub fn new(share: Share) -> Self {
        Self { share, cost: 0, current: 0, bytes: 0, peak: 0, fuel: 0, refusal: None, patterns: HashMap::new() }
    }

    /// A budget that starts with what this one has used.
    pub fn continued(&self, share: Share) -> Self {
        Self { cost: self.cost, bytes: self.bytes, peak: self.bytes, ..Self::new(share) }
    }

    /// Whether it has run out. What was computed with it is then incomplete.
    pub fn is_spent(&self) -> bool {
        self.cost > self.share.of(PASS_COST) || self.peak > self.share.of(RENDERED_MEMORY)
    }

    /// The least share that covers what has been used.
    pub fn used(&self) -> Share {
        Share::covering(self.cost, PASS_COST).max(Share::covering(self.peak, RENDERED_MEMORY))
    }

    /// Charges for work outside any one expression, and says whether it may be done.
    pub(crate) fn work(&mut self, cost: usize) -> bool {
        self.cost = self.cost.saturating_add(cost);
        !self.is_spent()
    }

    /// Charges for calls of modules, and says whether there is fuel for another.
    pub(crate) fn burn(&mut self, fuel: u64) -> bool {
        self.fuel = self.fuel.saturating_add(fuel);
        self.fuel < PASS_FUEL
    }

    /// Charges for memory, and says whether it may be taken.
    pub(crate) fn hold(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        self.borrow(0)
    }

    /// As [`Self::hold`], for memory that is freed again at once.
    pub(crate) fn borrow(&mut self, bytes: usize) -> bool {
        self.peak = self.peak.max(self.bytes.saturating_add(bytes));
        !self.is_spent()
    }

    /// How much of a whole budget has been used, as a fraction.
    pub(crate) fn fraction(&self) -> f64 {
        (self.cost as f64 / PASS_COST as f64).max(self.peak as f64 / RENDERED_MEMORY as f64)
    }

    /// The memory that has been charged for.
    pub fn held(&self) -> usize {
        self.bytes
    }

    /// Fails once the budget has run out. The problem names the `field` of the first call that has found it so.
    pub(crate) fn check(&mut self, field: impl FnOnce() -> Path) -> Result<(), Problem> {
        let is_costly = self.cost > self.share.of(PASS_COST);
        self.check_with(|| {
            if is_costly {
                return Problem::new(Reason::InvalidExpression, field(), TOO_COSTLY);
            }
            let limit = mebibytes(RENDERED_MEMORY);
            let fix = "repeat less in forEach, commonAnnotations and defaults, or split the Platform";
            Problem::new(Reason::TooLarge, field(), format!("this brings the Platform past {limit} of memory; {fix}"))
        })
    }

    /// As [`Self::check`], for a caller that knows better what to say.
    pub(crate) fn check_with(&mut self, problem: impl FnOnce() -> Problem) -> Result<(), Problem> {
        if !self.is_spent() {
            return Ok(());
        }
        Err(self.refusal.get_or_insert_with(|| Problem { absolute: true, ..problem() }).clone())
    }

    pub(super) fn start_expression(&mut self) {
        self.current = 0;
    }

    /// Charges the expression that is being evaluated.
    pub(super) fn charge(&mut self, cost: usize) -> Result<(), Error> {
        // Work that is refused is not done, so it must not starve the expressions that follow.
        let cost = cost.min(EXPRESSION_COST + 1);
        self.current = self.current.saturating_add(cost);
        let charged = self.charge_pass(cost);
        if self.current > EXPRESSION_COST {
            return Err(Error::Limit("it costs too much to evaluate; use fewer nested loops or smaller values".into()));
        }
        charged
    }

    /// Charges for work that several expressions share.
    pub(super) fn charge_pass(&mut self, cost: usize) -> Result<(), Error> {
        if self.work(cost) { Ok(()) } else { Err(Error::Limit(TOO_COSTLY.into())) }
    }
}

/// The cost of a string of this many bytes.
pub(super) fn of_text(bytes: usize) -> usize {
    1 + bytes / 16
}
