//! Replays recordings of the real operators through readiness, guards and diagnosis. See `traces/README.md`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use platform_engine::fixed_view::FixedView;
use platform_engine::guard::{self, Objection};
use platform_engine::object::{Object, ObjectKey, text};
use platform_engine::readiness::{Remedy, State, Verdict, judge};
use platform_engine::view::View;
use platform_engine::{diagnose, kinds};
use ruzstd::decoding::StreamingDecoder;
use serde_json::{Value, json};

/// PostgreSQL ignores a parameter that it rejects, and no object shows it.
const UNPROVABLE: &str = "cnpg/parameter-invalid";

/// The world after one event.
struct Moment {
    t: f64,
    event: Value,
    view: FixedView,
}

struct Recording {
    name: String,
    subject: String,
    ends: String,
    before: FixedView,
    moments: Vec<Moment>,
    unfinished: Option<f64>,
}

static RECORDINGS: LazyLock<Vec<Recording>> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces");
    let files = |operator| fs::read_dir(root.join(operator)).unwrap().map(|entry| entry.unwrap().path());
    let paths: BTreeSet<PathBuf> =
        ["cert-manager", "cnpg", "prometheus", "strimzi"].into_iter().flat_map(files).collect();
    paths.iter().map(|path| Recording::load(path.strip_prefix(&root).unwrap(), path)).collect()
});

fn recording(name: &str) -> &'static Recording {
    RECORDINGS.iter().find(|it| it.name == name).unwrap()
}

impl Recording {
    fn load(name: &Path, path: &Path) -> Self {
        let lines = read_to_string(StreamingDecoder::new(File::open(path).unwrap()).unwrap()).unwrap();
        let mut lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let header = lines.next().unwrap();
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}});
        let mut view = FixedView::from_iter([class]);
        let (mut before, mut moments, mut unfinished) = (view.clone(), Vec::new(), None);
        for event in lines {
            let t = event["t"].as_f64().unwrap();
            match text(&event, "/event") {
                "" => unfinished = Some(t),
                "EXISTING" => [&mut view, &mut before].into_iter().for_each(|it| it.insert(event["object"].clone())),
                kind => {
                    view.insert(event["object"].clone());
                    if kind == "DELETED" {
                        view.remove(&ObjectKey::of(&event["object"]));
                    }
                    moments.push(Moment { t, event, view: view.clone() });
                }
            }
        }
        let name = name.to_str().unwrap().trim_end_matches(".jsonl.zst").to_owned();
        let (subject, ends) = (text(&header, "/subject").replace('/', " "), text(&header, "/ends").to_owned());
        Self { name, subject, ends, before, moments, unfinished }
    }

    fn subject<'a>(&self, view: &'a FixedView) -> Option<&'a Arc<Object>> {
        view.objects().find(|object| object.key().to_string() == self.subject)
    }

    fn verdict(&self, view: &FixedView) -> Option<Verdict> {
        self.subject(view).map(|subject| judge(subject, view))
    }

    fn end(&self) -> &FixedView {
        &self.moments.last().unwrap().view
    }

    /// The times at which a rule's Ready begins to count, and whether it counts at the end.
    fn passes(&self, rule: impl Fn(&Object, &FixedView) -> Verdict) -> (Vec<f64>, bool) {
        let (mut passes, mut since, mut counts) = (Vec::new(), None, false);
        for (index, moment) in self.moments.iter().enumerate() {
            let verdict = self.subject(&moment.view).map(|subject| rule(subject, &moment.view));
            let Some(verdict) = verdict.filter(|verdict| verdict.state == State::Ready) else {
                (since, counts) = (None, false);
                continue;
            };
            let from = *since.get_or_insert(moment.t) + verdict.settle.unwrap_or_default().as_secs_f64();
            if !counts && self.moments.get(index + 1).is_none_or(|next| next.t >= from) {
                counts = true;
                passes.push(from);
            }
        }
        (passes, counts)
    }

    fn is_judged_right_by(&self, rule: impl Fn(&Object, &FixedView) -> Verdict) -> bool {
        let (passes, ready) = self.passes(rule);
        match &*self.ends {
            "ready" if self.name.ends_with("-lost") => ready && passes.last() > Some(&self.moments[0].t),
            "ready" => ready && passes.iter().all(|t| Some(*t) >= self.unfinished),
            "not ready" | "hibernated" => passes.is_empty(),
            _ => !ready,
        }
    }

    /// The time on the cluster's clock at which the recording began, to within a second or so.
    fn start(&self) -> Option<Timestamp> {
        let added = self.moments.iter().find(|moment| moment.event["event"] == "ADDED")?;
        let created: Timestamp = text(&added.event, "/object/metadata/creationTimestamp").parse().unwrap();
        Some(created - SignedDuration::from_secs_f64(added.t))
    }
}

fn misjudged(rule: impl Fn(&Object, &FixedView) -> Verdict + Copy) -> Vec<&'static str> {
    RECORDINGS.iter().filter(|it| !it.is_judged_right_by(rule)).map(|it| &*it.name).collect()
}

#[test]
fn every_recording_is_judged_right_but_the_unprovable_one() {
    assert_eq!(RECORDINGS.len(), 53);
    assert_eq!(misjudged(|object, view| judge(object, view)), [UNPROVABLE]);
}

#[test]
fn the_replay_catches_weaker_rules() {
    let unsettled = misjudged(|object, view| Verdict { settle: None, ..judge(object, view) });
    assert_eq!(unsettled, ["cnpg/parameter-invalid-with-env", UNPROVABLE, "prometheus/bad-flag", "prometheus/update"]);

    let trusting = misjudged(|object, view| {
        if ![kinds::CLUSTER, kinds::KAFKA].contains(&object.kind()) || object.is_terminating() {
            return judge(object, view);
        }
        let current = object.int("/status/observedGeneration").is_none_or(|it| it == object.generation());
        if current && object.is("Ready") { Verdict::ready("") } else { Verdict::progressing("", "") }
    });
    assert_eq!(trusting.len(), 21, "{trusting:?}");
}

#[test]
fn a_change_that_ends_well_is_never_failed_or_diagnosed() {
    // These start from a fault.
    let mended = ["cnpg/image-rollback-freed", "cnpg/parameter-mended", "prometheus/flag-mended"];
    for recording in RECORDINGS.iter().filter(|it| it.ends == "ready" && !mended.contains(&&*it.name)) {
        for Moment { t, view, .. } in &recording.moments {
            let Some(subject) = recording.subject(view) else { continue };
            let verdict = judge(subject, view);
            assert_ne!(verdict.state, State::Failed, "{} at {t}: {verdict:?}", recording.name);
            if let Some(start) = recording.start().filter(|_| verdict.state != State::Ready) {
                let cause = diagnose::cause(subject, view, start + SignedDuration::from_secs_f64(*t));
                assert_eq!(cause, None, "{} at {t}", recording.name);
            }
        }
    }
}

#[test]
fn a_change_that_ends_badly_says_why() {
    use State::{Failed, Progressing};
    let long_after: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
    for (name, state, reason, words, cause) in [
        ("cert-manager/issuer-fails", Failed, "FailedWhen", "PrivateKey doesn't match", None),
        ("cnpg/backup-fails", Failed, "BackupFailed", "no backup section", None),
        ("cnpg/database-fails", Failed, "NotApplied", "\"nobody\" does not exist", None),
        ("cnpg/hibernate", Progressing, "Hibernated", "volumes are kept", None),
        ("cnpg/image-missing", Progressing, "Progressing", "(1/2 instances)", Some("ImagePullFailed")),
        ("cnpg/image-rollback-wedged", Progressing, "ReplicaWedged", "postgresql:15.9", Some("ImagePullFailed")),
        ("cnpg/no-storage-class", Progressing, "Progressing", "Setting up primary", Some("StorageClassMissing")),
        ("cnpg/parameter-invalid-with-env", Progressing, "Progressing", "(1/2 instances)", Some("CrashLoop")),
        ("cnpg/pooler-crashing", Progressing, "Progressing", "0/1 replicas ready", Some("CrashLoop")),
        ("cnpg/storage-refused", Progressing, "Resizing", "Growing claim db-1", None),
        ("prometheus/bad-flag", Progressing, "SomePodsNotReady", "Available is Degraded", Some("CrashLoop")),
        ("strimzi/delete-kafka-first", Progressing, "Terminating", "Being deleted", Some("FinalizerPending")),
        ("strimzi/pools-alone", Progressing, "NoKafka", "Kafka events", None),
        ("strimzi/recreate-over-claims", Progressing, "Progressing", "brokers (0/1 nodes)", Some("CrashLoop")),
        ("strimzi/scale-down-refused", Failed, "ScaleDownPreventionCheck", "stays at 2 nodes", None),
        ("strimzi/storage-shrink", Failed, "KafkaStorage", "not allowed", None),
        ("strimzi/topic-shrink", Failed, "NotSupported", "Decreasing partitions", None),
        ("strimzi/topic-too-many-replicas", Failed, "KafkaError", "replication factor of 3", None),
        ("strimzi/version-unsupported", Failed, "UnsupportedKafkaVersionException", "Supported versions", None),
    ] {
        let recording = recording(name);
        let verdict = recording.verdict(recording.end()).unwrap();
        assert_eq!((verdict.state, &*verdict.reason), (state, reason), "{name}: {verdict:?}");
        assert!(verdict.message.contains(words), "{name}: {verdict:?}");
        let found = diagnose::cause(recording.subject(recording.end()).unwrap(), recording.end(), long_after);
        assert_eq!(found.as_ref().map(|it| it.reason), cause, "{name}: {found:?}");
    }
}

#[test]
fn hibernation_is_reported_only_once_the_pods_are_gone() {
    let recording = recording("cnpg/hibernate");
    for Moment { t, view, .. } in recording.moments.iter().filter(|it| Some(it.t) <= recording.unfinished) {
        assert_eq!(recording.verdict(view).unwrap().reason, "Hibernating", "at {t}");
    }
}

#[test]
fn a_pod_is_deleted_only_where_the_rollback_wedged() {
    let mut deletions = BTreeSet::new();
    for recording in RECORDINGS.iter() {
        for view in recording.moments.iter().map(|it| &it.view).chain([&recording.before]) {
            if let Some(Remedy::DeletePod { name, .. }) = recording.verdict(view).and_then(|it| it.remedy) {
                deletions.insert(format!("{} {name}", recording.name));
            }
        }
    }
    // In the second, that is the very pod whose deletion freed the Cluster.
    assert_eq!(Vec::from_iter(deletions), ["cnpg/image-rollback-freed db-2", "cnpg/image-rollback-wedged db-1"]);
}

#[test]
fn a_nudge_is_offered_once_the_pods_are_done_and_not_before() {
    for name in ["strimzi/scale-up", "strimzi/scale-up-nudged", "strimzi/resources"] {
        let recording = recording(name);
        let token = |moment: &Moment| match recording.verdict(&moment.view)?.remedy? {
            Remedy::Nudge { token } => Some(token),
            other => panic!("{other:?}"),
        };
        let (early, late): (Vec<_>, Vec<_>) =
            recording.moments.iter().partition(|it| Some(it.t) < recording.unfinished);
        let useful = late.iter().find_map(|moment| token(moment)).expect(name);
        assert!(early.iter().all(|moment| token(moment).as_ref() != Some(&useful)), "{name}");
        assert_eq!(recording.verdict(recording.end()).unwrap().remedy, None, "{name}");
    }
    assert!(
        recording("strimzi/create")
            .moments
            .iter()
            .all(|it| { recording("strimzi/create").verdict(&it.view).is_none_or(|verdict| verdict.remedy.is_none()) })
    );
}

/// What the guards say to each spec that a recording writes.
fn refusals(recording: &Recording) -> impl Iterator<Item = &'static str> {
    let views = [&recording.before].into_iter().chain(recording.moments.iter().map(|it| &it.view));
    views.zip(&recording.moments).filter_map(|(view, moment)| {
        let desired = &moment.event["object"];
        let live = view.get(&ObjectKey::of(desired));
        match guard::check(desired, live.object().map(|it| &**it), view) {
            Ok(()) => None,
            Err(Objection::Refused { reason, .. }) => Some(reason),
            Err(Objection::Unknown) => panic!("a fixed view knows everything"),
        }
    })
}

#[test]
fn the_guards_refuse_the_harmful_writes_and_no_others() {
    let refused: BTreeSet<_> =
        RECORDINGS.iter().flat_map(|it| refusals(it).map(|reason| (&*it.name, reason))).collect();
    let expected = [
        ("cnpg/storage-refused", "StorageNotExpandable"),
        ("strimzi/recreate-over-claims", "OldClaims"),
        ("strimzi/storage-shrink", "StorageShrink"),
        ("strimzi/topic-shrink", "FewerPartitions"),
        ("strimzi/version-unsupported", "KafkaDowngrade"),
    ];
    assert_eq!(Vec::from_iter(refused), expected);
}

#[test]
fn going_back_from_a_spec_that_never_took_effect_is_allowed() {
    for name in ["cnpg/image-missing", "strimzi/storage-shrink", "strimzi/topic-shrink", "strimzi/version-unsupported"]
    {
        let recording = recording(name);
        for earlier in recording.before.objects() {
            let live = recording.end().get(&earlier.key());
            assert_eq!(guard::check(&earlier.json, live.object().map(|it| &**it), recording.end()), Ok(()), "{name}");
        }
    }
}
