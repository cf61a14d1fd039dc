//! The cost limit. One unit is about one step of the tree, one list item or 16 bytes of text.

use super::Error;

const PER_EXPRESSION: usize = 250_000;
const PER_RENDER: usize = 4_000_000;

/// The cost that all evaluations of one render may have together.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    total: usize,
    current: usize,
}

impl Budget {
    pub(super) fn start_expression(&mut self) {
        self.current = 0;
    }

    pub(super) fn charge(&mut self, cost: usize) -> Result<(), Error> {
        // Work that is refused is not done, so it must not starve the expressions that follow.
        let cost = cost.min(PER_EXPRESSION + 1);
        self.current = self.current.saturating_add(cost);
        self.total = self.total.saturating_add(cost);
        if self.current > PER_EXPRESSION {
            Err(Error::Limit("it costs too much to evaluate; use fewer nested loops or smaller values".into()))
        } else if self.total > PER_RENDER {
            Err(Error::Limit("together, this Platform's expressions cost too much; simplify or split it".into()))
        } else {
            Ok(())
        }
    }
}

/// The cost of a string of this many bytes.
pub(super) fn of_text(bytes: usize) -> usize {
    1 + bytes / 16
}
