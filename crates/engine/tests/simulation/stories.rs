//! Scripted runs, for sequences of faults that a default run meets too seldom. The same oracle judges them.

use fastrand::Rng;
use jiff::SignedDuration;
use platform_engine::kinds;
use platform_engine::object::ObjectKey;

use crate::names::{Id, NAMESPACE};
use crate::oracle::Violation;
use crate::run::{Odds, Run};
use crate::spec::{Component, Policy, Spec, Type};

/// A Platform of these components, which the controller has not seen yet. Nothing fails unless the story says so.
pub fn unstarted(components: impl IntoIterator<Item = Component>) -> Run {
    let spec = Spec { components: (0..).zip(components).collect(), has_account: true, ..Spec::default() };
    let types = spec.components.values().map(|it| it.type_).collect();
    let mut run = Run::of(spec, types, Odds::default(), Rng::with_seed(0), None);
    run.publish();
    run
}

pub fn settled(components: impl IntoIterator<Item = Component>) -> Result<Run, Violation> {
    let mut run = unstarted(components);
    run.settle().map(|()| run)
}

/// A settled Platform in which each component needs the one before it.
fn chain(types: &[Type]) -> Result<Run, Violation> {
    let component = |(id, type_): (Id, &Type)| {
        let (needs, policy) = (id.checked_sub(1).into_iter().collect(), type_.holds_data().then_some(Policy::Delete));
        Component { needs, policy, ..Component::plain(*type_) }
    };
    settled((0..).zip(types).map(component))
}

impl Run {
    /// Gives each component a version, and lets the controller make one pass.
    fn release(&mut self, versions: &[u8]) -> Result<(), Violation> {
        self.spec.components.values_mut().zip(versions).for_each(|(it, version)| it.version = *version);
        self.publish();
        self.pass().map(drop)
    }

    fn lose_the_app(&mut self) {
        self.cluster.remove(&app());
        self.cluster.catch_up();
    }
}

fn app() -> ObjectKey {
    ObjectKey::new(kinds::DEPLOYMENT, NAMESPACE, "acme-c1")
}

#[test]
fn an_unanswered_update_is_undone_before_dependents_go_on() -> Result<(), Violation> {
    let mut run = chain(&[Type::Widget, Type::App])?;
    run.odds.lost_answer = 1.0;
    run.release(&[1, 0])?;
    run.odds.lost_answer = 0.0;
    // The cache still shows the first version, and Ready.
    run.release(&[0, 1])?;
    assert_eq!(run.cluster.live(&app()).unwrap().generation(), 1);
    run.settle()
}

#[test]
fn an_object_whose_last_spec_is_unknown_is_made_again_only_behind_its_gate() -> Result<(), Violation> {
    for odds in [Odds { crash: 1.0, ..Odds::default() }, Odds { lost_answer: 1.0, ..Odds::default() }] {
        let mut run = chain(&[Type::Widget, Type::App])?;
        run.odds = odds;
        run.release(&[0, 1])?;
        run.odds = Odds::default();
        run.lose_the_app();
        run.release(&[1, 0])?;
        assert!(run.cluster.live(&app()).is_none());
        run.settle()?;
    }
    Ok(())
}

#[test]
fn an_object_that_was_at_rest_is_made_again_at_once_even_after_a_crash() -> Result<(), Violation> {
    let mut run = chain(&[Type::Widget, Type::App])?;
    run.release(&[1, 0])?;
    run.crash();
    run.lose_the_app();
    run.pass()?;
    assert!(run.cluster.live(&app()).is_some());
    run.settle()
}

#[test]
fn the_claims_of_a_broken_kafka_go_even_if_status_is_lost_with_its_pools() -> Result<(), Violation> {
    let mut run = chain(&[Type::Config, Type::Kafka])?;
    let count = |run: &Run, kind| run.cluster.actual.objects().filter(|it| it.kind() == kind).count();
    assert_eq!(count(&run, kinds::PERSISTENT_VOLUME_CLAIM), 2);
    run.spec.components.remove(&1);
    run.publish();
    // Strimzi does nothing meanwhile.
    for _ in 0..10 {
        if count(&run, kinds::KAFKA_NODE_POOL) > 0 {
            run.pass()?;
            run.cluster.wait(SignedDuration::from_secs(20));
        }
    }
    run.restore();
    run.settle()?;
    assert_eq!(count(&run, kinds::PERSISTENT_VOLUME_CLAIM), 0);
    Ok(())
}
