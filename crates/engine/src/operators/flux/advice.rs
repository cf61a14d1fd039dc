//! The stalls that are Flux's own, and not those of a release's pods.

use super::request::Request;
use super::{HELM_RELEASE, inventory, is_suspended, status};
use crate::kube::{Object, View, text};
use crate::model::{Cause, Reason, record};

pub(super) fn cause(object: &Object, view: &dyn View) -> Option<Cause> {
    if is_suspended(object) {
        return Some(suspended(object));
    }
    Some(object).filter(|it| it.kind() == HELM_RELEASE).and_then(|it| no_chart(it).or_else(|| not_restored(it, view)))
}

/// `kubectl platform resume` would not help: it is about the Platform's own `spec.suspend`.
fn suspended(object: &Object) -> Cause {
    let fix = if record::last_applied(object).is_some_and(|ours| ours["spec"]["suspend"] == true) {
        "Remove spec.suspend from the component".to_owned()
    } else {
        let (kind, name, namespace) = (object.kind().to_string().to_lowercase(), object.name(), object.namespace());
        format!(r#"kubectl patch {kind} {name} -n {namespace} --type=merge -p '{{"spec":{{"suspend":false}}}}'"#)
    };
    let message = format!("Flux does not act on {} while its spec.suspend is set", object.key());
    Cause::new(Reason::Paused, object, message, fix)
}

fn no_chart(release: &Object) -> Option<Cause> {
    let ready = status::current(release, "Ready").filter(|it| it["reason"] == "SourceNotReady")?;
    let (_, why) = text(ready, "/message").split_once("invalid chart reference: ")?;
    let fix = "Correct the chart's name or version. If it has been published since, run kubectl platform retry";
    Some(Cause::new(Reason::NotFound, release, "the repository lacks the chart", fix).quoting(why))
}

/// An object is missing although Flux has been asked to put it back, and has answered.
fn not_restored(release: &Object, view: &dyn View) -> Option<Cause> {
    let request = Request::of(release);
    if !status::is_released(release) || request.is_awaited(release) || release.at("/spec/driftDetection").is_null() {
        return None;
    }
    let missing = inventory::Contents::of(release, view)?.missing.into_iter().next()?;
    let fix = match release.text("/spec/driftDetection/mode") {
        "enabled" => "Mend what the HelmRelease's Events name, then run kubectl platform retry",
        _ => "Remove spec.driftDetection from the HelmRelease, or set its mode to enabled",
    };
    Some(Cause::new(Reason::NotFound, release, format!("{missing} of the release is gone, and is not put back"), fix))
}
