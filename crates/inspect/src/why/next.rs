//! Fills in the engine's advice about a reason with the names of one Platform.

use platform_api::StepStatus;
use platform_engine::model::{Command, Reason};

use crate::status::{LivePlatform, Suggestion};

/// What to do about the reason of a step, or of the whole Platform.
pub fn suggestions(reason: &str, platform: &LivePlatform, step: Option<&StepStatus>) -> Vec<Suggestion> {
    let (name, namespace) = (platform.object.name(), platform.object.namespace());
    if let Some(step) = step.filter(|step| step.approval.is_some()) {
        return vec![Suggestion::Command(format!("kubectl platform approve {name} {} -n {namespace}", step.unit()))];
    }
    let describe = step.and_then(|step| platform.key_of(step)).map(|key| Suggestion::describe(&key));
    // `validate` shows the errors that hold back a whole spec. It would not show one that only a step has met.
    let info = Reason::parse(reason).map(Reason::info).filter(|it| it.command != Command::Validate || step.is_none());
    let mut next = Vec::from_iter(info.and_then(|it| it.sentence()).map(|it| Suggestion::Advice(it.into())));
    let blueprint = platform.object.text("/spec/blueprint/name");
    let command = match info.map_or(Command::Describe, |it| it.command) {
        Command::NoCommand => return next,
        Command::Describe => return vec![describe.unwrap_or(Suggestion::Command(platform.command("status")))],
        Command::DescribeAndRetry => {
            next.extend(describe);
            platform.command("retry")
        }
        Command::CanI => match platform.object.text("/spec/serviceAccountName") {
            "" => return vec![Suggestion::Advice(NO_ACCOUNT.into())],
            account => {
                format!("kubectl auth can-i --list --as system:serviceaccount:{namespace}:{account} -n {namespace}")
            }
        },
        Command::ApiServices => "kubectl get apiservices".into(),
        Command::Blueprints => "kubectl get blueprints".into(),
        Command::Doctor => format!("kubectl platform doctor -n {namespace}"),
        Command::KindRules => "kubectl get kindrules".into(),
        Command::RuleShow => {
            let kind = step.and_then(|step| platform.key_of(step)).map(|key| key.kind.to_string());
            format!("kubectl platform rule show {} -n {namespace}", kind.as_deref().unwrap_or("KIND"))
        }
        Command::Plan => "kubectl platform plan -f FILE".into(),
        Command::Quota => format!("kubectl describe quota -n {namespace}"),
        Command::Resume => platform.command("resume"),
        Command::RolloutHistory => format!("kubectl platform rollout history {blueprint}"),
        Command::RolloutStatus => format!("kubectl platform rollout status {blueprint}"),
        Command::Validate => platform.command("validate"),
        Command::Watch => platform.command("status") + " --watch",
        Command::Webhooks => "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations".into(),
    };
    next.push(Suggestion::Command(command));
    next
}

const NO_ACCOUNT: &str =
    "Add the kind to the chart's extraKinds, or set serviceAccountName to an account that has the right";
