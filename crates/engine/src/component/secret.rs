//! `secret`: random values. The engine only says which keys there are; the controller makes the values.

use serde_json::{Value, json};

use crate::compile::Shape;
use crate::expr::Data;
use crate::kube::Path;
use crate::model::{Problem, Role};
use crate::render::scope::data;
use crate::render::{Context, Draft, Expansion, Holds, Type, ensure, given, secret_key};

pub const TYPE: Type = Type { name: "secret", main: "secret", outputs, expand };

fn outputs(written: &Value) -> Shape {
    match written["keys"].as_object().filter(|keys| !keys.keys().any(|key| key.contains("${"))) {
        Some(keys) => Shape::outputs(&["secretName"], &keys.keys().map(String::as_str).collect::<Vec<_>>(), []),
        None => any_secret(),
    }
}

/// The outputs of a Secret whose keys are not known.
pub fn any_secret() -> Shape {
    let metadata = Shape::outputs(&["name", "namespace"], &[], []);
    let plain = [("secretName".into(), Shape::Plain), ("metadata".into(), metadata)];
    Shape::Fields(plain.into(), Some(Box::new(Shape::Secret)))
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let secret = given(&context.component.secret, "secret")?;
    let path = Path::of("secret.keys");
    ensure((1..=100).contains(&secret.keys.len()), || path.clone(), "name from 1 to 100 keys")?;
    for (key, generated) in &secret.keys {
        let valid =
            (1..=253).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        ensure(valid, || path.key(key), "a key is letters, digits, dashes, dots and underscores")?;
        let message = "secretName is the output that names the Secret; choose another key";
        ensure(key != "secretName", || path.key(key), message)?;
        ensure((1..=4096).contains(&generated.length), || path.key(key).key("length"), "a length is from 1 to 4096")?;
    }
    let name = context.name(253);
    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "Opaque"});
    let lengths = secret.keys.iter().map(|(key, generated)| (key.clone(), generated.length)).collect();
    let draft = Draft::write("secret", manifest, Holds::Data { entry: None }).main().role(Role::Generated(lengths));
    let handles = secret.keys.keys().map(|key| (key.as_str(), Data::Secret(secret_key(&name, key))));
    Ok(Expansion::new(vec![draft], handles.chain([("secretName", data(name.as_str()))])))
}
