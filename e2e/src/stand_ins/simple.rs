//! The stand-ins that take one step: volumes, load balancers, cert-manager, and the operator of the `Widget` kind.

use serde_json::{Value, json};

use super::pass::{Pass, child, condition, random};
use crate::api::Answer;
use crate::value::Fields;

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

/// Binds a claim whose class exists, and lets its capacity follow its request. Only a PersistentVolume can serve a
/// class with no provisioner, or bring back a claim that is Lost.
pub(super) fn claim(pass: &mut Pass, claim: &Value) -> Answer<()> {
    if claim.terminating() || pass.held(claim) {
        return Ok(());
    }
    let store = &pass.shared.store;
    match claim.text("/status/phase") {
        "Bound" => {}
        "Lost" if store.get("", "PersistentVolume", claim.text("/spec/volumeName")).is_none() => return Ok(()),
        "Lost" => {}
        _ if !bind(pass, claim)? => return Ok(()),
        _ => {}
    }
    let (modes, capacity) = (claim.at("/spec/accessModes"), claim.at("/spec/resources/requests"));
    pass.status(claim, json!({"phase": "Bound", "accessModes": modes, "capacity": capacity})).map(drop)
}

/// Gives a pending claim a volume, and tells whether it has one.
fn bind(pass: &Pass, claim: &Value) -> Answer<bool> {
    let store = &pass.shared.store;
    let Some(name) = claim["spec"]["storageClassName"].as_str() else {
        // Kubernetes gives a default class also to the claims that were made before there was one.
        let classes = store.list("", "StorageClass");
        if let Some(class) = classes.iter().find(|it| it.annotation(IS_DEFAULT) == "true") {
            pass.patch(claim, json!({"spec": {"storageClassName": class.name()}}))?;
        }
        return Ok(false);
    };
    let Some(class) = store.get("", "StorageClass", name) else {
        pass.warn(claim, "ProvisioningFailed", &format!("storageclass.storage.k8s.io \"{name}\" not found"))?;
        return Ok(false);
    };
    let mounts = |volume: &Value| volume.text("/persistentVolumeClaim/claimName") == claim.name();
    let consumed = || pass.list("Pod").iter().any(|pod| pod.items("/spec/volumes").iter().any(mounts));
    let has_volume = || store.list("", "PersistentVolume").iter().any(|it| it["spec"]["storageClassName"] == name);
    if class["volumeBindingMode"] == "WaitForFirstConsumer" && !consumed()
        || class["provisioner"] == "kubernetes.io/no-provisioner" && !has_volume()
    {
        return Ok(false);
    }
    pass.patch(claim, json!({"spec": {"volumeName": format!("pvc-{}", claim.uid())}}))?;
    Ok(true)
}

/// Gives a LoadBalancer Service or an Ingress an address from the range kept for documentation.
pub(super) fn load_balancer(pass: &mut Pass, object: &Value) -> Answer<()> {
    if (object["kind"] == "Ingress" || object["spec"]["type"] == "LoadBalancer") && pass.noticed(object) {
        pass.status(object, json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}))?;
    }
    Ok(())
}

/// Issues a Certificate. As with cert-manager, the generation is in the condition and the Secret has no owner.
pub(super) fn certificate(pass: &mut Pass, certificate: &Value) -> Answer<()> {
    if certificate.terminating() || !pass.noticed(certificate) {
        return Ok(());
    }
    let failure = pass.failure(&certificate.id());
    let mut ready = match &failure {
        Some(message) => condition(certificate, "Ready", false, "Failed", message),
        None => {
            let data = json!({"tls.crt": random(), "tls.key": random(), "ca.crt": random()});
            let secret =
                json!({"metadata": {"ownerReferences": null}, "type": "kubernetes.io/tls", "stringData": data});
            pass.create(&child(certificate, "v1/Secret", certificate.text("/spec/secretName"), secret))?;
            condition(certificate, "Ready", true, "Ready", "Certificate is up to date and has not expired")
        }
    };
    ready["observedGeneration"] = certificate.generation().into();
    let not_after = failure.is_none().then_some("2099-01-01T00:00:00Z");
    pass.status(certificate, json!({"conditions": [ready], "notAfter": not_after})).map(drop)
}

/// A well-behaved operator of any kind. It copies `spec.report` into `status.report`, and a held Widget's finalizer
/// delays its deletion.
pub(super) fn widget(pass: &mut Pass, widget: &Value) -> Answer<()> {
    if !pass.noticed(widget) {
        return Ok(());
    }
    pass.finalizer(widget, "example.com/widget", !widget.terminating())?;
    if widget.terminating() {
        return Ok(());
    }
    let conditions = match pass.failure(&widget.id()) {
        Some(message) => {
            ["Ready", "Stalled"].map(|type_| condition(widget, type_, type_ == "Stalled", "Broken", &message)).to_vec()
        }
        None => vec![condition(widget, "Ready", true, "Working", "The widget works")],
    };
    let (generation, report) = (widget.generation(), widget.at("/spec/report"));
    pass.status(widget, json!({"observedGeneration": generation, "conditions": conditions, "report": report})).map(drop)
}
