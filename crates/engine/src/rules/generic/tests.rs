use std::sync::Arc;

use serde_json::json;

use super::words::{self, Meaning};
use super::*;
use crate::kube::{ApiInfo, FixedView, Kind};
use crate::model::SETTLE;

fn yaml(fields: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap()
}

fn object(kind: &str, fields: &str) -> Object {
    let mut json = yaml(fields);
    (json["apiVersion"], json["kind"]) = ("example.com/v1".into(), kind.into());
    json["metadata"] = json!({"generation": 2});
    json.into()
}

fn word(Sign { verdict, .. }: Sign) -> String {
    if verdict.reason == Reason::Unverified { verdict.reason } else { format!("{:?}", verdict.state) }
}

/// `Type=Status`, with `/Reason` and `@generation` where they matter.
fn with_conditions(list: &str) -> Object {
    let condition = |text: &str| {
        let (text, generation) = text.split_once('@').map_or((text, None), |(a, b)| (a, b.parse::<i64>().ok()));
        let (text, reason) = text.split_once('/').unwrap_or((text, ""));
        let (type_, status) = text.split_once('=').unwrap();
        json!({"type": type_, "status": status, "reason": reason, "observedGeneration": generation})
    };
    let mut widget = object("Widget", "");
    widget.json["status"] = json!({"conditions": list.split(' ').map(condition).collect::<Value>()});
    widget
}

#[test]
fn conditions_go_by_many_names() {
    for (list, expected) in [
        ("Ready=True", "Ready"),
        ("ready=true", "Ready"),
        ("Available=True Degraded=False Progressing=False", "Ready"),
        ("Healthy=True", "Ready"),
        ("Reconciled=True", "Ready"),
        ("Succeeded=True", "Ready"),
        ("WidgetReady=True", "Ready"),
        ("Synced=True Ready=True", "Ready"),
        ("Available=True Progressing=True/NewReplicaSetAvailable", "Ready"),
        ("Ready=True BackupFailed=True IngressReady=False", "Ready"),
        ("Ready=True ScalingActive=True ScalingLimited=True NoErrors=True", "Ready"),
        ("Ready=True@2 Degraded=True@1", "Ready"),
        ("Ready=True@0", "Ready"),
        ("Error=True Initializing=True Error=True Ready=True", "Ready"),
        ("Ready=Unknown", "Progressing"),
        ("Ready=True@1 Synced=True@2", "Progressing"),
        ("Ready=True Synced=True@1", "Progressing"),
        ("Available=True@1 Accepted=True@2", "Progressing"),
        ("Ready=True Synced=False", "Progressing"),
        ("Ready=True Degraded=True", "Progressing"),
        ("Ready=True RollingUpdate=True", "Progressing"),
        ("Ready=True InvalidSpec=True", "Progressing"),
        ("Ready=True Paused=True", "Progressing"),
        ("Available=True Progressing=True/ReplicaSetUpdated", "Progressing"),
        ("Available=True Progressing=False/ProgressDeadlineExceeded", "Progressing"),
        ("ClusterAvailable=True AllReplicasReady=False", "Progressing"),
        ("ClusterAvailable=True ReconcileSuccess=False", "Progressing"),
        ("DatabaseReady=False", "Progressing"),
        ("Succeeded=Unknown/Running", "Progressing"),
        ("Succeeded=False/TaskRunFailed", "Failed"),
        ("Ready=True Stalled=True", "Failed"),
        ("Failed=True", "Failed"),
        ("Ready=False Error=True", "Failed"),
        ("Ready=True Ready=False Error=True", "Failed"),
        ("Synced=True", "Unverified"),
        ("DatabaseReady=True", "Unverified"),
        ("Launched=True Failed=False", "Unverified"),
    ] {
        assert_eq!(word(judge(&with_conditions(list), &FixedView::default())), expected, "{list}");
    }
}

#[test]
fn phases_flags_and_counts_are_read_too() {
    let ready = "conditions: [{type: Ready, status: 'True'}]";
    for (fields, expected) in [
        ("status: {phase: Running}", "Ready"),
        ("status: {State: HEALTHY}", "Ready"),
        ("status: {WidgetClusterStatus: Running, backupStatus: Failed}", "Ready"),
        ("status: {ready: true, phase: Listening}", "Ready"),
        ("status: {phase: Listening, READY}", "Ready"),
        ("status: {phase: Ready, lastState: Failed, errMsg: ''}", "Ready"),
        ("spec: {replicas: 2}, status: {readyReplicas: 2}", "Ready"),
        ("status: {statuses: {a: {state: Accepted}}}", "Ready"),
        ("status: {phase: Running, observedGeneration: 1}", "Progressing"),
        ("status: {phase: Running, observedGeneration: '1'}", "Progressing"),
        ("status: {phase: Running, health: red}", "Progressing"),
        ("status: {phase: Updating, READY}", "Progressing"),
        ("status: {phase: Frobnicating}", "Progressing"),
        ("status: {ready: false}", "Progressing"),
        ("status: {phase: Running, errorMessage: no quota}", "Progressing"),
        ("spec: {replicas: 3}, status: {readyReplicas: 2, READY}", "Progressing"),
        ("spec: {replicas: 2}, status: {replicas: 3, updatedReplicas: 2, readyReplicas: 3}", "Progressing"),
        ("spec: {pools: [{}]}, status: {pools: [{state: Pending}], READY}", "Progressing"),
        ("status: {ingress: [{conditions: [{type: Admitted, status: 'False'}]}]}", "Progressing"),
        ("status: {state: config_error}", "Failed"),
        ("status: {result: {failed: true}}", "Failed"),
        ("status: {phase: Blue}", "Unverified"),
        ("status: {state: 1}", "Unverified"),
        ("status: {url: x, observedGeneration: 2}", "Unverified"),
        ("spec: {replicas: 2}, status: {phase: Blue, readyReplicas: 2}", "Unverified"),
        ("spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2}", "Unverified"),
        ("spec: {paused: true}, status: {phase: Running}", "Unverified"),
        ("status: {lastBackup: {phase: Completed}}", "Unverified"),
        ("status: {cache: {phase: Ready}, server: {url: x}}", "Unverified"),
    ] {
        let widget = object("Widget", &fields.replace("READY", ready));
        assert_eq!(word(judge(&widget, &FixedView::default())), expected, "{fields}");
    }
}

#[test]
fn a_phase_means_the_same_in_any_letter_case() {
    for (kind, phases, expected) in [
        ("Widget", "Running|RUNNING|running|ClusterRunning|Cluster in healthy state|WidgetReady", Meaning::Well),
        ("Widget", "NotReady|NOT_READY|notready|Not ready|InProgress|INPROGRESS|in-progress", Meaning::NotYet),
        ("Widget", "CreateFailed|CREATE_FAILED|error|TLSError", Meaning::Failed),
        ("Widget", "TopicReady|Created|No errors|Ünbekannt|-", Meaning::Unknown),
        ("WidgetBackup", "Running|active", Meaning::NotYet),
        ("ScheduledBackup", "Running|active", Meaning::Well),
    ] {
        for phase in phases.split('|') {
            assert_eq!(words::meaning(phase, &words::split(kind)), expected, "{kind} {phase}");
        }
    }
}

#[test]
fn what_a_status_lacks_is_read_from_its_kind() {
    let counted = json!({"properties": {"status": {"properties": {"readyReplicas": {}}}}});
    for (has_status, schema, fields, expected) in [
        (true, Value::Null, "", "Progressing"),
        (true, Value::Null, "status: {phase: '', conditions: []}", "Progressing"),
        (true, Value::Null, "status: {observedGeneration: -1}", "Progressing"),
        (false, counted.clone(), "", "Progressing"),
        (false, json!({"properties": {"spec": {}}}), "", "Unverified"),
        (true, counted.clone(), "spec: {replicas: 1}, status: {replicas: 1}", "Progressing"),
        (true, counted, "spec: {replicas: 0}, status: {replicas: 0}", "Ready"),
    ] {
        let (kind, mut view) = (Kind::new("example.com/v1", "Widget"), FixedView::default());
        let api = ApiInfo { versions: Vec::new(), plural: String::new(), namespaced: true, has_status };
        view.serve(kind.clone(), Served::As(Arc::new(api)));
        view.set_schema(kind, "v1", schema);
        assert_eq!(word(judge(&object("Widget", fields), &view)), expected, "{has_status} {fields}");
    }
}

#[test]
fn a_status_that_may_be_stale_says_so_and_settles_after_an_edit() {
    for (generation, status, is_doubted, settle) in [
        (2, "phase: Running", true, Some(SETTLE)),
        (1, "phase: Running", true, None),
        (2, "phase: Running, observedGeneration: 2", false, None),
        (2, "replicas: 1, readyReplicas: 1, observedGeneration: 2", false, Some(SETTLE)),
    ] {
        let mut widget = object("Widget", &format!("status: {{{status}}}"));
        widget.json["metadata"]["generation"] = generation.into();
        let verdict = judge(&widget, &FixedView::default()).verdict;
        assert_eq!((verdict.message.contains("stale"), verdict.settle), (is_doubted, settle), "{generation} {status}");
    }
}

fn random(rng: &mut fastrand::Rng, depth: usize) -> Value {
    const KEYS: [&str; 12] = [
        "conditions",
        "type",
        "status",
        "reason",
        "phase",
        "ready",
        "replicas",
        "readyReplicas",
        "observedGeneration",
        "pools",
        "État",
        "",
    ];
    let texts = ["Ready", "True", "False", "Failed", "Running", "", "İİß\u{0}", "not", "in"];
    match rng.usize(..if depth == 0 { 4 } else { 7 }) {
        0 => rng.choice([json!(null), json!(true), json!(false), json!(1.5)]).unwrap(),
        1 => rng.choice([i64::MIN, -1, 0, 1, 2, i64::MAX]).into(),
        2 | 3 => rng.choice(texts).into(),
        4 => (0..rng.usize(..4)).map(|_| random(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..6)).map(|_| (rng.choice(KEYS).unwrap(), random(rng, depth - 1))).collect(),
    }
}

#[test]
fn whatever_else_a_status_holds_a_stale_or_unready_one_is_not_ready() {
    let rng = &mut fastrand::Rng::with_seed(14);
    for _ in 0..3000 {
        let mut widget = object("Widget", "");
        (widget.json["spec"], widget.json["status"]) = (random(rng, 2), random(rng, 4));
        judge(&widget, &FixedView::default());
        for field in ["observedGeneration: 1", "conditions: [{type: Ready, status: 'False'}]"] {
            let mut widget = widget.clone();
            crate::kube::edit::merge(&mut widget.json, &json!({"status": yaml(field)}));
            assert_ne!(judge(&widget, &FixedView::default()).verdict.state, State::Ready, "{}", widget.json);
        }
    }
}
