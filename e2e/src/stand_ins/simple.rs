//! The stand-ins that take one step: volumes, load balancers, cert-manager, and the operator of the `Widget` kind.

use serde_json::{Value, json};

use super::pass::{Pass, child, condition, now, random};
use crate::api::{Answer, Refusal, Verb};
use crate::value::Fields;

/// Binds a claim whose class exists, and lets its capacity follow its request.
pub(super) fn claim(pass: &mut Pass, claim: &Value) -> Answer<()> {
    if claim.terminating() || pass.held(claim) {
        return Ok(());
    }
    if claim["status"]["phase"] != "Bound" {
        let name = claim.text("/spec/storageClassName");
        let Some(class) = pass.shared.store.get("", "StorageClass", name) else {
            return warn(
                pass,
                claim,
                "ProvisioningFailed",
                &format!("storageclass.storage.k8s.io \"{name}\" not found"),
            );
        };
        let mounts = |volume: &Value| volume.text("/persistentVolumeClaim/claimName") == claim.name();
        let consumed = || pass.list("Pod").iter().any(|pod| pod.items("/spec/volumes").iter().any(mounts));
        if class["volumeBindingMode"] == "WaitForFirstConsumer" && !consumed() {
            return Ok(());
        }
        pass.patch(claim, json!({"spec": {"volumeName": format!("pvc-{}", claim.uid())}}))?;
    }
    let (modes, capacity) = (claim.at("/spec/accessModes"), claim.at("/spec/resources/requests"));
    pass.status(claim, json!({"phase": "Bound", "accessModes": modes, "capacity": capacity})).map(drop)
}

/// Records a warning about an object, once.
fn warn(pass: &Pass, object: &Value, reason: &str, message: &str) -> Answer<()> {
    let event = json!({
        "metadata": {"name": object.uid()},
        "involvedObject": {"apiVersion": "v1", "kind": object["kind"], "namespace": pass.namespace, "name": object.name(), "uid": object.uid()},
        "type": "Warning", "reason": reason, "message": message, "count": 1, "lastTimestamp": now(),
    });
    match pass.shared.api.send(Verb::Create, &format!("/api/v1/namespaces/{}/events", pass.namespace), &event) {
        Ok(_) | Err(Refusal { code: 409, .. }) => Ok(()),
        Err(refusal) => Err(refusal),
    }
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
