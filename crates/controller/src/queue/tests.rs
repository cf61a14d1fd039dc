use super::*;

fn fill(state: &mut State, prefix: &str, count: usize, priority: Priority) {
    (0..count).for_each(|n| state.add(&format!("{prefix}{n}").into(), priority));
}

/// How many reconciles come before that of a key, while every Platform that runs is queued again at once.
fn reconciles_before(state: &mut State, key: &str) -> usize {
    let passed = (0..100_000).take_while(|_| {
        let request = state.pick(Instant::now()).unwrap();
        state.add(&request.key, Priority::Dependency);
        state.done(&request.key, Requeue::default());
        &*request.key != key
    });
    passed.count()
}

#[test]
fn a_platform_runs_once_at_a_time_and_again_if_queued_meanwhile() {
    let (mut state, key, now) = (State::default(), Key::from("a"), Instant::now());
    [Priority::Background, Priority::Edit(Writer(1)), Priority::Dependency]
        .into_iter()
        .for_each(|priority| state.add(&key, priority));
    assert!(state.pick(now).is_some());
    state.add(&key, Priority::Dependency);
    assert_eq!(state.pick(now), None);
    state.done(&key, Requeue::default());
    assert!(state.pick(now).is_some());
    state.done(&key, Requeue::default());
    assert_eq!(state.pick(now), None);
    assert!(state.items.is_empty());
}

#[test]
fn an_edit_passes_a_rollout_and_flapping_children() {
    for (writer, buried_under) in [(2, 1000), (1, 0)] {
        let mut state = State::default();
        fill(&mut state, "flapping", 50, Priority::Dependency);
        fill(&mut state, "rollout", 1000, Priority::Edit(Writer(1)));
        state.add(&"urgent".into(), Priority::Edit(Writer(writer)));
        fill(&mut state, "later", buried_under, Priority::Edit(Writer(1)));
        assert!(reconciles_before(&mut state, "urgent") < 24);
    }
}

#[test]
fn an_edit_passes_a_slow_namespace_of_the_same_writer() {
    let mut state = State { in_flight: InFlight::up_to(16), ..State::default() };
    state.admission.workers = Some(16);
    let (edit, now) = (Priority::Edit(Writer(1)), Instant::now());
    fill(&mut state, "slow/", 48, edit);
    assert_eq!(std::iter::from_fn(|| state.pick(now)).count(), 16);
    state.add(&"quiet/a".into(), edit);
    fill(&mut state, "slow/later", 48, edit);
    assert_eq!(state.pick(now), None);
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| Some(state.pick(now + SLOW)?.key))), ["quiet/a".into()]);
}

#[test]
fn no_priority_starves() {
    for (key, priority) in [("oldest0", Priority::Edit(Writer(1))), ("oldest0", Priority::Background)] {
        let mut state = State::default();
        fill(&mut state, "oldest", 1, priority);
        fill(&mut state, "flapping", 50, Priority::Dependency);
        fill(&mut state, "rollout", 1000, Priority::Edit(Writer(1)));
        assert!(reconciles_before(&mut state, key) < 24, "{priority:?}");
    }
}

#[test]
fn a_bulk_of_edits_waits_for_a_free_slot_and_a_lone_one_does_not() {
    let mut state = State { in_flight: InFlight::up_to(3), ..State::default() };
    let (now, later) = (Instant::now(), Instant::now() + Duration::from_secs(3600));
    fill(&mut state, "bulk", 100, Priority::Edit(Writer(1)));
    let started: Vec<_> = std::iter::from_fn(|| state.pick(now)).collect();
    assert_eq!(started.len(), 3);
    state.add(&"lone".into(), Priority::Edit(Writer(2)));
    assert_eq!(state.pick(now).map(|request| request.key), Some("lone".into()));
    state.done(&"lone".into(), Requeue::default());

    // One is settled, one waits for a slow operator, and one for a slow request.
    state.done(&started[0].key, Requeue::default());
    let waits = Requeue { at: Some(later), ..Requeue::default() };
    state.done(&started[1].key, waits);
    let done_at = Instant::now();
    let mut starts_at = |at: Instant| {
        let keys = Vec::from_iter(std::iter::from_fn(|| Some(state.pick(at)?.key)));
        keys.iter().for_each(|key| state.done(key, waits));
        keys.len()
    };
    assert_eq!([starts_at(now), starts_at(now), starts_at(now + SLOW)], [1, 0, 1]);
    assert!(starts_at(done_at + in_flight::MIN_IDLE) >= 1);
}

#[test]
fn dependency_changes_are_batched_only_behind_a_bulk_of_edits() {
    for (waiting_edits, wait) in [(FEW_EDITS + 2, BATCH_DELAY), (1, Duration::ZERO)] {
        let (mut state, now) = (State { in_flight: InFlight::up_to(1), ..State::default() }, Instant::now());
        fill(&mut state, "bulk", waiting_edits, Priority::Edit(Writer(1)));
        assert!(state.pick(now).is_some());
        fill(&mut state, "moving", 3, Priority::Dependency);
        state.add(&"lone".into(), Priority::Edit(Writer(2)));
        let mut started = |at| std::iter::from_fn(|| state.pick(at)).count();
        assert_eq!([started(now), started(now + wait)], if wait.is_zero() { [4, 0] } else { [1, 3] });
    }
}

#[test]
fn status_writes_are_rate_limited_but_none_waits_for_ever() {
    let (mut state, now) = (State::default(), Instant::now());
    (0..100).for_each(|n| state.done(&n.to_string().into(), Requeue { status_at: Some(now), ..Requeue::default() }));
    let mut writes = |at| std::iter::from_fn(|| state.pick(at)).filter(|request| request.status_due).count();
    assert_eq!([now, now + StatusLimit::INTERVAL * 4, now + MAX_STATUS_DELAY].map(&mut writes), [31, 4, 65]);
}
