//! Where Strimzi's kinds keep their pod settings.

use serde_json::{Value, json};

use crate::kube::schema::allows;
use crate::kube::{at, items};
use crate::model::{POD_FIELDS, PodEditor, fill};

pub fn kafka(editor: &mut PodEditor) {
    operand(editor, "/spec/kafka", &["kafkaContainer", "initContainer"]);
    // Adding a section would make Strimzi deploy that part, so only sections that exist get the settings.
    for operator in ["topicOperator", "userOperator"] {
        let part = format!("/spec/entityOperator/{operator}");
        if at(editor.manifest, &part).is_object() {
            template(editor, "/spec/entityOperator/template", &[&format!("{operator}Container")]);
            editor.operand_image(&format!("{part}/image"));
        }
    }
    for (part, container) in [("/spec/cruiseControl", "cruiseControlContainer"), ("/spec/kafkaExporter", "container")] {
        if at(editor.manifest, part).is_object() {
            operand(editor, part, &[container]);
        }
    }
}

/// A pool without a template inherits the Kafka's. One with a template ignores the Kafka's, so needs the settings.
pub fn pool(editor: &mut PodEditor) {
    if at(editor.manifest, "/spec/template").is_object() {
        template(editor, "/spec/template", &["kafkaContainer", "initContainer"]);
    }
}

/// A part of a Strimzi resource that has an image and a template.
pub fn operand(editor: &mut PodEditor, part: &str, containers: &[&str]) {
    template(editor, &format!("{part}/template"), containers);
    editor.operand_image(&format!("{part}/image"));
}

fn template(editor: &mut PodEditor, at: &str, containers: &[&str]) {
    for field in POD_FIELDS {
        editor.put(field, &format!("{at}/pod/{field}"));
    }
    for container in containers {
        editor.put("containerSecurityContext", &format!("{at}/{container}/securityContext"));
    }
    // Strimzi has no node selector. The equivalent is a requirement in every term of the node affinity.
    let Some(labels) = editor.settings["nodeSelector"].as_object() else { return };
    let required = labels.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let required = Value::from_iter(required);
    let affinity = format!("{at}/pod/affinity");
    if !allows(&editor.schema, &affinity) {
        return editor.leave_out("nodeSelector", "the served schema has no affinity");
    }
    let terms = format!("{affinity}/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms");
    fill(editor.manifest, &terms, &json!([{}]));
    for index in 0..items(editor.manifest, &terms).len() {
        fill(editor.manifest, &format!("{terms}/{index}/matchExpressions"), &required);
    }
}
