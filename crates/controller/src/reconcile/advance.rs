//! In place of stage 3, for a large Platform of which only some children have changed: a partial pass.

use std::sync::Arc;

use jiff::Timestamp;
use platform_engine::BUILT_IN;
use platform_engine::model::Write;
use platform_engine::plan::{Advance, LastPass};
use platform_engine::render::Inputs;

use super::Reconcile;
use super::programs::Compiled;
use super::source::Source;
use super::view::{Readers, Snapshot};
use crate::queue::Changes;

/// For a Platform with fewer components, a full pass costs little more than the request that follows it.
pub const LARGE: usize = 32;

/// What the last pass has left.
pub struct Kept {
    pub compiled: Arc<Compiled>,
    pub last: LastPass,
    pub readers: Readers,
    /// What the writes since then have changed.
    pub written: Changes,
    /// Its memory.
    pub size: usize,
}

impl Reconcile<'_> {
    /// Gives the next writes, and when to make a full pass at the latest. `None` if one is needed now.
    pub(super) fn advance(&mut self, source: &Source, mut changes: Changes) -> Option<(Vec<Write>, Option<Timestamp>)> {
        let kept = self.loaded.kept.take().filter(|kept| Arc::ptr_eq(&kept.compiled, &source.compiled));
        let Kept { compiled, last, readers, written, size } =
            *kept.filter(|_| !self.is_status_overdue() && !self.is_outdated())?;
        changes.merge(written);
        let affected = readers.affected_by(&changes)?;
        let Self { shared, request, loaded, state, view, .. } = self;
        view.snapshot = Snapshot::new(&loaded.platform, Some(readers));
        view.unpacked.get_mut().forget_replaced();
        let (platform, params, access) = (&loaded.platform, &*source.params, &shared.access);
        let inputs = Inputs { platform, params, view, access, now: Timestamp::now() };
        let (mut memory, mut budget) = (state.memory.clone(), source.spent.continued(request.share));
        let program = compiled.program.as_ref().ok()?;
        let rules = shared.cache.kind_rules.in_effect();
        let advance = BUILT_IN.advance(program, inputs, &rules, (&mut memory, &mut budget), last, affected);
        let Advance { writes, steps, wake_at, last } = advance.filter(|_| view.has_answered_all())?;
        if writes.iter().any(|write| write.needs_inventory(platform, loaded.stored_status.as_ref())) {
            return None;
        }
        let status = loaded.platform.status.as_mut()?;
        for (place, step) in steps {
            shared.note_phase(status.steps.get(place), &step);
            *status.steps.get_mut(place)? = step;
        }
        (state.memory, self.is_partial) = (memory, true);
        loaded.kept = Some(Box::new(Kept {
            compiled,
            last,
            readers: view.snapshot.take_readers()?,
            written: Changes::default(),
            size,
        }));
        Some((writes, wake_at))
    }
}
