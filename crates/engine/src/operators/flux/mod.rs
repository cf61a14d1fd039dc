//! Flux: the `helm` component.

mod advice;
mod component;
mod ineffective;
mod inventory;
mod readiness;
mod request;
mod rights;
mod secret_values;
mod status;
mod values;

use jiff::Timestamp;
use platform_api::Platform;
use serde_json::Value;

use super::kubernetes;
use super::operator::{Descendants, Edit, Need, Operator, PickedImage, Profile};
use crate::kube::{Kind, Object, View, edit};
use crate::model::{Allows, ApiGroup, Cause, Hibernation, KindHandler, PodEditor, Proof, Pruner, Traits, Verdict};

pub(super) struct Flux;

const HELM: &str = "helm.toolkit.fluxcd.io";
const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io";
const SOURCE: &str = "source.toolkit.fluxcd.io";
const HELM_RELEASE: Kind = Kind::known(HELM, "HelmRelease");
const HELM_REPOSITORY: Kind = Kind::known(SOURCE, "HelmRepository");
const RELEASES: &[Kind] = &[HELM_RELEASE];

static PROFILE: Profile = Profile {
    components: &[component::TYPE],
    pruners: &[Pruner {
        marks: &["kustomize.toolkit.fluxcd.io/name"],
        annotation: "kustomize.toolkit.fluxcd.io/prune",
        options: &["disabled"],
        caveat: |_| None,
    }],
    disruptions: &[Edit::Touches(&["spec.chart.spec.version", "spec.values"])
        .on(RELEASES, "Helm upgrades the release, and its pods may restart")],
    retried: &[HELM_RELEASE, HELM_REPOSITORY, Kind::known(KUSTOMIZE, "Kustomization")],
    ..Profile::EMPTY
};

/// Whether Flux reconciles objects of this kind at an interval and on request.
fn is_reconciled(object: &Object) -> bool {
    matches!(&*object.kind().group, HELM | KUSTOMIZE | SOURCE)
}

fn is_suspended(object: &Object) -> bool {
    object.at("/spec/suspend") == true
}

fn is_registry(object: &Object) -> bool {
    object.kind() == HELM_REPOSITORY && object.text("/spec/type") == "oci"
}

impl KindHandler for Flux {
    fn groups(&self) -> &'static [ApiGroup] {
        const { &[ApiGroup::new(".toolkit.fluxcd.io", "Flux", Allows::Nothing)] }
    }

    fn verdict(&self, object: &Object, view: &dyn View) -> Proof<Verdict> {
        if is_reconciled(object) { readiness::verdict(object, view) } else { kubernetes::by_conventions(object, view) }
    }

    fn traits(&self, kind: &Kind) -> Traits {
        let has_pods = matches!(&*kind.group, HELM | KUSTOMIZE);
        let hibernation = if has_pods { Hibernation::KeepsRunning } else { Hibernation::Unaffected };
        Traits { hibernation, ..Traits::default() }
    }

    fn prompt(&self, live: &Object, retry: Option<&str>, view: &dyn View, now: Timestamp) -> Option<Value> {
        is_reconciled(live).then(|| request::patch(live, retry, view, now))?
    }

    fn ignored_settings(&self, manifest: &Value) -> Vec<String> {
        if Kind::of(manifest) == HELM_REPOSITORY { ineffective::of_repository(manifest) } else { Vec::new() }
    }

    fn configure_pods(&self, kind: &Kind, editor: &mut PodEditor) -> Option<()> {
        if *kind == HELM_RELEASE {
            editor.leave_out_rest(&[], "use the chart's values");
        }
        Some(())
    }

    /// Without an account, Flux would apply the release with its own rights, which are a cluster admin's.
    fn enforce(&self, manifest: &mut Value, platform: &Platform) -> Result<(), String> {
        if matches!(&*Kind::of(manifest).group, HELM | KUSTOMIZE) {
            edit::set(manifest, &["spec", "serviceAccountName"], platform.spec.service_account_name.clone());
        }
        Ok(())
    }
}

impl Operator for Flux {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn descendants(&self, object: &Object, view: &dyn View, now: Timestamp) -> Option<Descendants> {
        if object.kind() == HELM_RELEASE {
            inventory::descendants(object, view, now)
        } else {
            Some(Descendants::default())
        }
    }

    fn why_halted(&self, object: &Object, view: &dyn View) -> Option<Cause> {
        advice::cause(object, view)
    }

    fn needs(&self, manifest: &Value) -> Vec<Need> {
        if Kind::of(manifest) == HELM_RELEASE { rights::of_release(manifest) } else { Vec::new() }
    }

    fn picked_images(&self, manifest: &Value, _: &dyn Fn(&str) -> Option<String>) -> Vec<PickedImage> {
        Vec::from_iter(
            (Kind::of(manifest) == HELM_RELEASE)
                .then(|| PickedImage::new("its chart", None, "`helm template` shows them")),
        )
    }
}
