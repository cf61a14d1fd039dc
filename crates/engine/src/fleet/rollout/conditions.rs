//! A Blueprint's conditions. A fault in the Blueprint itself outranks the state of its rollout.

use kube::ResourceExt;
use platform_api::ConditionStatus::{False, True};
use platform_api::{BlueprintStatus, names};

use super::context::{Inputs, Served};
use crate::fleet::blueprint::own_kind::qualified;
use crate::fleet::kstatus::State::{Ready, Reconciling, Stalled};
use crate::fleet::kstatus::Summary;
use crate::plan::condition;
use crate::problem::Problem;

pub fn platforms(count: usize) -> String {
    if count == 1 { "1 Platform".into() } else { format!("{count} Platforms") }
}

/// The part of status that a Blueprint has even with no revision.
pub fn status(inputs: Inputs, previous: &BlueprintStatus, rollout: Summary) -> BlueprintStatus {
    let generation = inputs.blueprint.metadata.generation.unwrap_or(0);
    let make = |type_: &str, status, reason: &str, message: &str| {
        condition(previous.condition(type_), (type_, status), (reason, message), generation, inputs.now)
    };
    let valid = match inputs.revision.map_err(invalid) {
        Ok(_) => make("Valid", True, "Valid", ""),
        Err(why) => make("Valid", False, &why.reason, &why.message),
    };
    let served = inputs.served.map(|served| match served {
        Served::Yes(api) => make("Served", True, "Served", &format!("as {}", qualified(api))),
        Served::Soon(_) => make("Served", False, "Progressing", "the API server is taking up the CRD"),
        Served::No(reason, message) => make("Served", False, reason, message),
    });
    let kstatus = summary(inputs, rollout).conditions(&previous.conditions, generation, inputs.now);
    BlueprintStatus {
        observed_generation: generation,
        conditions: kstatus.into_iter().chain([valid]).chain(served).collect(),
        last_handled_retry: inputs.blueprint.annotations().get(names::RETRY).cloned(),
        api: inputs.served.and_then(|served| match served {
            Served::Yes(api) | Served::Soon(api) => Some(api.clone()),
            Served::No(..) => previous.api.clone(),
        }),
        ..BlueprintStatus::default()
    }
}

fn summary(inputs: Inputs, rollout: Summary) -> Summary {
    if inputs.blueprint.metadata.deletion_timestamp.is_some() {
        let example = inputs.members.iter().map(|it| &it.id).min().map(|id| format!(", such as {id}"));
        let users = platforms(inputs.members.len()) + &example.unwrap_or_default();
        return Stalled.because("InUse", format!("it is deleted once nothing uses it; in use by {users}"));
    }
    let rollout = inputs.revision.err().map_or(rollout, invalid);
    match inputs.served.filter(|_| rollout.state == Ready) {
        Some(Served::Soon(api)) => {
            Reconciling.because("Progressing", format!("waiting for {} to be served", qualified(api)))
        }
        Some(Served::No(_, why)) => Summary { message: format!("{}; {why}", rollout.message), ..rollout },
        _ => rollout,
    }
}

pub fn invalid(problems: &[Problem]) -> Summary {
    let mut shown: Vec<String> = problems.iter().take(3).map(Problem::to_string).collect();
    shown.extend((problems.len() > 3).then(|| format!("and {} more", problems.len() - 3)));
    Stalled.because(problems.first().map_or("InvalidSpec", |problem| problem.reason), shown.join(" | "))
}
