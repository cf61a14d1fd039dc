//! `helm`: a chart, installed by Flux from a HelmRepository.
//!
//! An OCI registry gets a HelmRepository too, not an OCIRepository. That kind holds the chart's version, so an upgrade
//! would not change the HelmRelease's generation, and its `Ready` for the old version would pass for the new one.

use platform_api::{DeletionPolicy, Helm};
use serde_json::{Value, json};

use super::{HELM_RELEASE, HELM_REPOSITORY, ineffective, request, secret_values};
use crate::compile::Shape;
use crate::kube::{Object, Path, Seen, at, edit, naming, or, text};
use crate::model::{Problem, Reason, Wait};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Pinned, Type, ensure, given, manifest};

pub const TYPE: Type =
    Type { name: "helm", main: "release", outputs: |_| Shape::outputs(&["releaseName"], &[], []), expand };

/// Helm's limit for a release's name.
const NAME_LIMIT: usize = 53;

const SOURCE_REF: &[&str] = &["spec", "chart", "spec", "sourceRef"];

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let helm = given(&context.component.helm, "helm")?;
    if context.inputs.platform.spec.service_account_name.is_none() {
        let message = "Flux would install the chart as a cluster admin; set spec.serviceAccountName for it to act as";
        return Err(Problem::new(Reason::ServiceAccountRequired, Path::of("helm"), message));
    }
    let known = ["https://", "http://", "oci://"].iter().any(|scheme| helm.repository.starts_with(scheme));
    ensure(known, || Path::of("helm.repository"), "write a URL that starts with https://, http:// or oci://")?;
    for (field, value) in [("helm.chart", &helm.chart), ("helm.version", &helm.version.0)] {
        ensure(!value.trim().is_empty(), || Path::of(field), "this must not be empty")?;
    }
    let name = context.name(NAME_LIMIT);
    ensure(name.len() <= NAME_LIMIT, || Path::of("objectName"), "a Helm release's name has at most 53 characters")?;
    ineffective::check(context, helm, &name);

    // Pass on the component's timeout: by default Flux gives up on a release after five minutes.
    let timeout = context.component.timeout.as_ref().and_then(|it| it.parse()).map(|it| format!("{}s", it.as_secs()));
    let chart =
        json!({"chart": helm.chart, "version": helm.version, "sourceRef": {"kind": "HelmRepository", "name": name}});
    let release = json!({
        "interval": "10m", "timeout": timeout, "releaseName": name, "chart": {"spec": chart}, "values": helm.values,
    });
    let mut release = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", &name, release);
    let pinned = context.pinned(HELM_RELEASE, &name);
    let adopted = pinned.live.as_deref().filter(|_| pinned.is_adopted());
    let mut drafts = Vec::new();
    match adopted {
        Some(live) if keeps_its_source(context, helm, live) => {
            edit::set(&mut release, SOURCE_REF, edit::get(&live.json, SOURCE_REF).clone());
        }
        // The namespace of its old source would stay beside the name of ours.
        Some(live) if !edit::get(&live.json, SOURCE_REF)["namespace"].is_null() => {
            release["spec"]["chart"]["spec"]["sourceRef"]["namespace"] = context.namespace().into();
            drafts.push(source(helm, &name));
        }
        _ => drafts.push(source(helm, &name)),
    }

    drafts.extend(secret_values::move_out(context, &mut release, &pinned));

    let outcome = outcome(context, &release, &pinned);
    let live = pinned.live.as_deref();
    let may_uninstall = context.component.deletion_policy == Some(DeletionPolicy::Delete) && adopted.is_none();
    let release = Draft::write("release", release, Holds::Data { entry: None })
        .default_at("/spec/interval")
        .default_at("/spec/releaseName")
        .refused(Reason::AdoptionUnclear, adopted.and_then(|live| other_form(context, live)))
        .refused(Reason::VolumeRemoval, live.filter(|_| !may_uninstall).and_then(|live| reinstall(&outcome, live)));
    drafts.push(release.main().after(0..drafts.len(), Wait::Ready));
    Ok(Expansion::new(drafts, [("releaseName", data(release_name(&outcome)))]))
}

fn source(helm: &Helm, name: &str) -> Draft {
    let type_ = helm.repository.starts_with("oci://").then_some("oci");
    let spec = json!({"url": helm.repository, "interval": "1h", "type": type_});
    let source = manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", name, spec);
    Draft::write("source", source, Holds::Companion).default_at("/spec/interval")
}

/// Whether an adopted release already takes its chart from `helm.repository`, through a HelmRepository of another name.
/// That one has the credentials, and may serve other releases, so it is neither replaced nor adopted.
fn keeps_its_source(context: &Context, helm: &Helm, release: &Object) -> bool {
    let key = request::source_of(release).filter(|key| {
        let is_ours = key.namespace == release.namespace() && key.name == release.name();
        !is_ours && naming::is_label(&key.namespace) && naming::is_object_name(&key.name)
    });
    let Some(key) = key.filter(|_| context.override_of("source").is_null()) else { return false };
    match context.inputs.view.get(&key) {
        Seen::Present(it) => it.text("/spec/url").trim_end_matches('/') == helm.repository.trim_end_matches('/'),
        Seen::Absent => false,
        Seen::Unknown => {
            if context.inputs.view.trouble(&key.kind).is_none_or(|it| !it.forbidden) {
                context.unreadable.set(Some(HELM_REPOSITORY));
            }
            false
        }
    }
}

/// The HelmRelease as it will be: with the override, and with what an adopted one keeps.
fn outcome(context: &Context, release: &Value, pinned: &Pinned) -> Value {
    let mut release = release.clone();
    release["metadata"]["namespace"] = context.namespace().into();
    if pinned.is_adopted() {
        release["spec"]["releaseName"] = json!(pinned.at("/spec/releaseName"));
    }
    for field in ["targetNamespace", "storageNamespace", "upgrade"] {
        // A field that we applied goes when it leaves the override. Anyone else's stays.
        let theirs = pinned.live.as_ref().filter(|_| pinned.applied["spec"][field].is_null());
        release["spec"][field] = json!(theirs.map(|live| &live.json["spec"][field]));
    }
    context.overridden("release", release)
}

/// The name that Flux gives Helm.
fn release_name(release: &Value) -> String {
    let name = text(release, "/metadata/name");
    match (text(release, "/spec/releaseName"), text(release, "/spec/targetNamespace")) {
        ("", "") => name.into(),
        ("", namespace) => format!("{namespace}-{name}"),
        (release_name, _) => release_name.into(),
    }
}

/// A HelmRelease has either `chartRef` or `chart`.
fn other_form(context: &Context, live: &Object) -> Option<String> {
    let is_kept =
        !live.at("/spec/chartRef").is_null() && context.override_of("release")["spec"].get("chartRef").is_none();
    is_kept.then(|| {
        let fix = "adopt it as a resource, or add the override release: {spec: {chartRef: {$patch: delete}}}";
        format!("{} takes its chart from spec.chartRef, which a helm component does not write; {fix}", live.key())
    })
}

/// Flux meets a new name, namespace or chart by uninstalling the release, which deletes the chart's claims.
fn reinstall(desired: &Value, live: &Object) -> Option<String> {
    let installed = live.items("/status/history").first().filter(|it| it["status"] != "uninstalled")?;
    let namespace = |release: &Value, field| or(text(release, field), live.namespace()).to_owned();
    let chart = |release: &Value| text(release, "/spec/chart/spec/chart").rsplit('/').next().map(str::to_owned);
    let in_place = at(desired, "/spec/upgrade/chartNameChangeStrategy") == "InPlaceUpdate";
    let charts = chart(desired).zip(chart(&live.json)).filter(|(_, old)| !in_place && !old.is_empty());
    let fields = ["/spec/targetNamespace", "/spec/storageNamespace"];
    let [target, storage] = fields.map(|field| (namespace(desired, field), namespace(&live.json, field)));
    let changes = [
        ("name", (release_name(desired), release_name(&live.json))),
        ("targetNamespace", target),
        ("storageNamespace", storage),
        // After a misspelt chart, going back to the installed one uninstalls nothing.
        ("chart", charts.filter(|(new, _)| installed["chartName"] != **new).unwrap_or_default()),
    ];
    let (what, (new, old)) = changes.into_iter().find(|(_, (new, old))| new != old)?;
    let fix = format!("keep {old}, or install {new} as another component");
    Some(format!(
        "the release's {what} changes from {old} to {new}, so Flux would uninstall it with its volumes; {fix}"
    ))
}
