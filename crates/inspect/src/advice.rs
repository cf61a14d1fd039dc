//! What to do about the reasons that the controller gives. A cause below an object brings its own fix.

use platform_api::StepStatus;

use crate::status::LivePlatform;
use crate::status::Suggestion::{self, Advice, Command};

/// Faults in the spec, which `validate` shows with their places.
const SPEC: &str = "InvalidSpec InvalidExpression UnknownReference SecretMisplaced DependencyCycle NameCollision TooManySteps \
    InvalidParameters InvalidPatch";

/// The controller will not make a change, because of what it would do.
const REFUSED: &str = "StorageShrink StorageNotExpandable StorageClassChange StorageTypeChange VolumeRemoval \
    MajorDowngrade BootstrapChange FewerPartitions TopicReplicasChange TopicRename ControllerChange KafkaDowngrade \
    PoolNotEmpty OldClaims AdoptionShrinks NotOurs NothingToAdopt";

/// A write or read of ours does not get through.
const BLOCKED: &str = "MissingCRD Forbidden NotAllowed ApiUnavailable WebhookUnavailable AdmissionRefused \
    InvalidObject ImmutableField FieldConflict";

/// Waits that someone has to end.
const WAITING: &str = "NotFound ObjectStoreMissing BackupMissing AwaitingValue QuotaExceeded";

fn among(reasons: &str, reason: &str) -> bool {
    reasons.split(' ').any(|known| known == reason)
}

pub fn is_refusal(reason: &str) -> bool {
    among(REFUSED, reason)
}

/// Whether the trouble lies in our own request, so that the object's state is beside the point.
pub fn is_about_our_write(reason: &str) -> bool {
    is_refusal(reason) || among(BLOCKED, reason)
}

/// Whether waiting alone is unlikely to help.
pub fn is_fault(reason: &str) -> bool {
    is_about_our_write(reason) || among(WAITING, reason)
}

/// The next things to do.
pub fn next(reason: &str, platform: &LivePlatform, step: Option<&StepStatus>) -> Vec<Suggestion> {
    let (name, namespace) = (platform.object.name(), platform.object.namespace());
    let blueprint = platform.object.text("/spec/blueprint/name");
    let object = step.and_then(|step| platform.key_of(step));
    if let Some(step) = step.filter(|step| step.approval.is_some()) {
        return vec![Command(format!("kubectl platform approve {name} {} -n {namespace}", step.unit()))];
    }
    let (sentence, command) = match reason {
        _ if among(SPEC, reason) && step.is_none() => {
            ("Mend the spec; nothing is written until then", Some(platform.command("validate")))
        }
        "BlueprintNotFound" => ("Apply the Blueprint, or correct its name", Some("kubectl get blueprints".to_owned())),
        "BlueprintInvalid" | "AwaitingBlueprint" => {
            return vec![Command(format!("kubectl platform rollout status {blueprint}"))];
        }
        "VersionNotFound" | "RevisionNotFound" | "UpgradeBlocked" => (
            "Choose a version in spec.blueprint.version",
            Some(format!("kubectl platform rollout history {blueprint}")),
        ),
        "BlueprintUnreadable" => ("Set the chart's rbac.clusterReader", None),
        "NotOurs" | "NothingToAdopt" => ("Change the component as the message says", None),
        _ if is_refusal(reason) => ("Take that change back; the rest of the new spec waits until then", None),
        "MissingCRD" => {
            ("Install it; the step goes on by itself", Some(format!("kubectl platform doctor -n {namespace}")))
        }
        "Forbidden" => match platform.object.at("/spec/serviceAccountName").as_str() {
            Some(account) => {
                let user = format!("system:serviceaccount:{namespace}:{account}");
                let command = format!("kubectl auth can-i --list --as {user} -n {namespace}");
                ("Grant that right to the Platform's ServiceAccount", Some(command))
            }
            None => (
                "Add the kind to the chart's extraKinds, or set serviceAccountName to an account that has the right",
                None,
            ),
        },
        "WebhookUnavailable" => (
            "Bring the webhook's service back; the write is retried",
            Some("kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations".to_owned()),
        ),
        "AdmissionRefused" => ("Change the component as the webhook or policy asks; overrides reach any field", None),
        "QuotaExceeded" => ("Raise the quota, or ask for less", Some(format!("kubectl describe quota -n {namespace}"))),
        "InvalidObject" | "ImmutableField" => {
            ("Mend the component, and preview the result", Some("kubectl platform plan -f FILE".to_owned()))
        }
        "ApiUnavailable" => {
            ("Check the API server; the request is retried", Some("kubectl get apiservices".to_owned()))
        }
        "NotFound" | "ObjectStoreMissing" | "BackupMissing" => {
            ("Create it, or correct its name in the component", None)
        }
        "AwaitingValue" => ("Check that the field's name is right, and that its operator ever sets it", None),
        "Suspended" => return vec![Command(platform.command("resume"))],
        "Failed" | "JobFailed" | "BackoffLimitExceeded" | "DeadlineExceeded" | "BackupFailed" => {
            return object.iter().map(Suggestion::describe).chain([Command(platform.command("retry"))]).collect();
        }
        "Progressing" | "Settling" | "Deleting" => return vec![Command(platform.command("status") + " --watch")],
        _ => return vec![object.as_ref().map_or_else(|| Command(platform.command("status")), Suggestion::describe)],
    };
    [Advice(sentence.to_owned())].into_iter().chain(command.map(Command)).collect()
}
