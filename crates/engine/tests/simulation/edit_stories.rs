//! The smallest stories of edits and mishaps that put data or a run at risk.

use platform_api::Adopt;
use platform_engine::kinds;
use platform_engine::object::{Kind, ObjectKey};

use crate::names::{NAMESPACE, WIDGET};
use crate::oracle::Violation;
use crate::outsiders::hand_made;
use crate::run::Run;
use crate::spec::{BAD, Component, Placement, Policy, Type, Wording};
use crate::stories::{settled, unstarted};

fn key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey::new(kind, NAMESPACE, name)
}

fn disposable_widget() -> Component {
    Component { policy: Some(Policy::Delete), ..Component::plain(Type::Widget) }
}

fn database() -> Component {
    Component { backups: true, ..Component::plain(Type::Postgres) }
}

impl Run {
    fn change(&mut self, id: u8, change: impl FnOnce(&mut Component)) {
        change(self.spec.components.get_mut(&id).unwrap());
        self.publish();
    }

    /// Lets everything go on for a while, with no approval and no retry.
    fn leave_alone(&mut self) -> Result<(), Violation> {
        (0..12).try_for_each(|_| self.round().map(drop))
    }
}

#[test]
fn retain_holds_in_the_edit_that_turns_a_component_off() -> Result<(), Violation> {
    let mut run = settled([disposable_widget()])?;
    run.change(0, |it| (it.policy, it.enabled) = (Some(Policy::Retain), false));
    run.settle()?;
    assert!(run.cluster.live(&key(WIDGET, "acme-c0")).is_some());
    Ok(())
}

#[test]
fn retain_holds_in_the_edit_that_removes_an_item() -> Result<(), Violation> {
    let mut run = settled([Component { items: Some(vec!['x', 'y']), ..disposable_widget() }])?;
    run.change(0, |it| (it.policy, it.items) = (Some(Policy::Retain), Some(vec!['y'])));
    run.settle()?;
    assert!(run.cluster.live(&key(WIDGET, "acme-c0-x")).is_some());
    Ok(())
}

#[test]
fn retain_holds_in_the_edit_that_moves_an_object() -> Result<(), Violation> {
    let mut run = settled([disposable_widget()])?;
    run.change(0, |it| (it.policy, it.placement) = (Some(Policy::Retain), Placement::OtherNamespace));
    run.settle()?;
    assert!(run.cluster.live(&key(WIDGET, "acme-c0")).is_some());
    Ok(())
}

#[test]
fn retain_holds_in_an_edit_with_a_typo() -> Result<(), Violation> {
    let mut run = settled([disposable_widget()])?;
    run.spec.invalid = true;
    run.change(0, |it| it.policy = Some(Policy::Retain));
    run.begin_deletion();
    run.finish_deletion()?;
    assert!(run.cluster.live(&key(WIDGET, "acme-c0")).is_some());
    Ok(())
}

#[test]
fn jobs_of_one_name_in_two_namespaces_both_run() -> Result<(), Violation> {
    let (items, placement) = (Some(vec!['x']), Placement::NamespacePerItem);
    let mut run = settled([Component { items, placement, ..Component::plain(Type::ResourceJob) }])?;
    run.change(0, |it| it.items = Some(vec!['x', 'y']));
    run.settle()?;
    assert!(run.cluster.live(&ObjectKey::new(kinds::JOB, "ns-y", "acme-c0")).is_some());
    Ok(())
}

#[test]
fn data_of_one_name_in_a_second_namespace_is_created() -> Result<(), Violation> {
    let (items, placement) = (Some(vec!['x']), Placement::NamespacePerItem);
    let mut run = settled([Component { items, placement, ..Component::plain(Type::Widget) }])?;
    run.change(0, |it| it.items = Some(vec!['x', 'y']));
    run.leave_alone()?;
    assert!(run.cluster.live(&ObjectKey::new(WIDGET, "ns-y", "acme-c0")).is_some());
    Ok(())
}

#[test]
fn a_restore_reads_the_archive_that_an_override_named() -> Result<(), Violation> {
    let mut run = settled([Component { names_archive: true, ..database() }])?;
    run.change(0, |it| it.restore = Some(1));
    run.settle()
}

#[test]
fn a_second_restore_reads_the_first_one_even_if_status_is_lost() -> Result<(), Violation> {
    let mut run = settled([database()])?;
    run.change(0, |it| it.restore = Some(1));
    run.settle()?;
    run.change(0, |it| it.restore = Some(2));
    run.restore_platform();
    run.settle()
}

#[test]
fn a_restore_passes_over_a_failed_one_whose_creation_went_unanswered() -> Result<(), Violation> {
    let mut run = settled([database()])?;
    run.change(0, |it| (it.restore, it.version) = (Some(1), BAD));
    run.odds.lost_answer = 1.0;
    run.pass()?;
    run.odds.lost_answer = 0.0;
    run.leave_alone()?;
    run.change(0, |it| (it.restore, it.version) = (Some(2), 0));
    run.settle()
}

#[test]
fn kubectl_replace_reruns_no_job() -> Result<(), Violation> {
    let mut run = settled([Component::plain(Type::JobOnce)])?;
    run.delete_by_hand(&run.cluster.live(&key(kinds::JOB, "acme-c0")).unwrap());
    run.kubectl_replace(None);
    run.settle()
}

#[test]
fn a_failed_job_that_is_cleaned_up_waits_for_a_retry() -> Result<(), Violation> {
    let mut run = unstarted([Component { version: BAD, ..Component::plain(Type::JobOnChange) }]);
    run.leave_alone()?;
    run.delete_by_hand(&run.cluster.live(&key(kinds::JOB, "acme-c0")).unwrap());
    run.leave_alone()?;
    assert!(run.cluster.live(&key(kinds::JOB, "acme-c0")).is_none());
    Ok(())
}

#[test]
fn adoption_leaves_unset_replicas_as_they_run() -> Result<(), Violation> {
    let mut run = unstarted([Component { adopt: Some(Adopt::Required), ..Component::plain(Type::App) }]);
    let app = key(kinds::DEPLOYMENT, "acme-c0");
    run.make_by_hand(&app, &hand_made(&app, 0, 5));
    run.leave_alone()?;
    assert_eq!(run.cluster.live(&app).unwrap().int("/spec/replicas"), Some(5));
    Ok(())
}

#[test]
fn an_adoption_that_decides_a_when_does_not_delay_pruning() -> Result<(), Violation> {
    let widget = Component { enabled: false, adopt: Some(Adopt::Required), ..Component::plain(Type::Widget) };
    let decided = Component { needs: [0].into(), wording: Wording::LiveStatus, ..Component::plain(Type::Config) };
    let mut run = settled([widget, decided, Component::plain(Type::Config)])?;
    let widget = key(WIDGET, "acme-c0");
    run.make_by_hand(&widget, &hand_made(&widget, 1, 1));
    run.leave_alone()?;
    run.change(0, |it| it.enabled = true);
    run.change(2, |it| it.enabled = false);
    run.settle()
}

#[test]
fn a_patch_to_existing_holds_in_an_edit_with_a_typo() -> Result<(), Violation> {
    let mut run = unstarted([disposable_widget()]);
    run.spec.blueprint = Some([(0, run.spec.component_json(0))].into());
    run.publish();
    run.settle()?;
    run.spec.invalid = true;
    run.change(0, |it| it.provided = true);
    run.begin_deletion();
    run.finish_deletion()?;
    assert!(run.cluster.live(&key(WIDGET, "acme-c0")).is_some());
    Ok(())
}

#[test]
fn a_running_job_keeps_the_database_that_it_backed_up() -> Result<(), Violation> {
    let job = Component { needs: [0].into(), backups: true, ..Component::plain(Type::JobOnChange) };
    let mut run = unstarted([Component { policy: Some(Policy::Delete), ..database() }, job]);
    while run.cluster.live(&key(kinds::JOB, "acme-c1")).is_none() {
        run.round()?;
    }
    // The operators do nothing, so the Job runs on.
    let plan = |run: &mut Run| {
        (0..5).try_for_each(|_| {
            run.cluster.catch_up();
            run.pass().map(drop)
        })
    };
    run.change(1, |it| (it.needs, it.version) = ([].into(), 1));
    plan(&mut run)?;
    run.spec.components.remove(&0);
    run.publish();
    plan(&mut run)?;
    assert!(run.cluster.live(&key(kinds::CLUSTER, "acme-c0")).is_some_and(|it| !it.is_terminating()));
    Ok(())
}
