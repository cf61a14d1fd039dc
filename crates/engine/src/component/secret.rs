//! `secret`: random values, and texts that hold secret outputs.

use std::collections::BTreeSet;

use platform_api::{GeneratedKey, GeneratedSecret, KeyFormat, default_length};
use serde_json::{Value, json};

use crate::compile::Shape;
use crate::expr::{Data, Piece};
use crate::kube::{Path, suggest};
use crate::model::recipe::{Part, public_key};
use crate::model::{Ledger, Problem};
use crate::render::generated::Generated;
use crate::render::scope::{OWN_SECRET, data};
use crate::render::secrets::template;
use crate::render::{Context, Expansion, Holds, Type, ensure, given, secret_key};

pub const TYPE: Type = Type { name: "secret", main: "secret", outputs, expand };

const KEYS: usize = 100;

fn outputs(written: &Value) -> Shape {
    let is_written_out =
        |map: &Value| map.is_null() || map.as_object().is_some_and(|it| !it.keys().any(|key| key.contains("${")));
    if !(written.is_object() && is_written_out(&written["keys"]) && is_written_out(&written["templates"])) {
        return any_secret();
    }
    let entries = |field: &str| written[field].as_object().into_iter().flatten();
    let may_be_pair = |key: &Value| key.is_string() || !key["format"].is_null();
    let public = Vec::from_iter(entries("keys").filter(|(_, it)| may_be_pair(it)).map(|(key, _)| public_key(key)));
    let names = entries("keys").chain(entries("templates")).map(|(key, _)| key).chain(&public);
    Shape::outputs(&["secretName"], &Vec::from_iter(names.map(String::as_str)), [])
}

/// The outputs of a Secret whose keys are not known.
pub fn any_secret() -> Shape {
    let metadata = Shape::outputs(&["name", "namespace"], &[], []);
    let plain = [("secretName".into(), Shape::Plain), ("metadata".into(), metadata)];
    Shape::Fields(plain.into(), Some(Box::new(Shape::Secret)))
}

fn expand(context: &Context) -> Result<Expansion, Problem> {
    let secret = given(&context.component.secret, "secret")?;
    let (path, name) = (Path::of("secret"), context.name(253));
    let count = secret.keys.len() + secret.templates.len();
    ensure((1..=KEYS).contains(&count), || path.key("keys"), "name from 1 to 100 keys and templates")?;
    context.warn_of(&path, &[("rotate", secret.rotate.is_some() && secret.keys.is_empty())], "there are no keys");

    let (mut generated, mut keys) = (Generated::default(), BTreeSet::new());
    for (key, wanted) in &secret.keys {
        let (field, format) = (path.key("keys").key(key), wanted.format.unwrap_or_default());
        for key in [key.clone()].into_iter().chain(format.is_key_pair().then(|| public_key(key))) {
            context.note(take_key(key, &mut keys, &field));
        }
        generated.add(key, format, context.note(length(context, wanted, &field)));
        context.note(generated.rotate(key, "secret", secret.rotate.as_ref(), path.key("rotate")));
        context.note(generated.rotate(key, "key", wanted.rotate.as_ref(), field.key("rotate")));
    }
    // Values that were generated once stay in the Secret, and so keep it data, after their keys have left the spec.
    let earlier =
        (!secret.templates.is_empty()).then(|| Ledger::recall(context.inputs.platform).generated.remove(&name));
    let (earlier, random) = (earlier.flatten().unwrap_or_default().keys, keys.clone());
    for key in secret.templates.keys() {
        let field = path.key("templates").key(key);
        context.note(take_key(key.clone(), &mut keys, &field));
        let message = "this key has a generated value, which the template would overwrite; choose another key";
        context.note(ensure(!earlier.contains_key(key), || field, message));
        generated.recipe.templates.insert(key.clone(), context.note(parts(context, secret, key, &name, &random)));
    }

    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": "Opaque"});
    let holds = if random.is_empty() && earlier.is_empty() { Holds::Nothing } else { Holds::Data { entry: None } };
    let handles = keys.iter().map(|key| (key.as_str(), Data::Secret(secret_key(&name, key))));
    let outputs = handles.chain([("secretName", data(name.as_str()))]);
    Ok(Expansion::new(vec![generated.draft("secret", manifest, holds).main()], outputs))
}

fn take_key(key: String, taken: &mut BTreeSet<String>, field: &Path) -> Result<(), Problem> {
    let valid = (1..=253).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    ensure(valid, || field.clone(), "a key is letters, digits, dashes, dots and underscores")?;
    ensure(
        key != "secretName",
        || field.clone(),
        "secretName is the output that names the Secret; choose another key",
    )?;
    let message = format!("the Secret has a key {key} already; choose another");
    ensure(taken.insert(key), || field.clone(), &message)
}

fn length(context: &Context, key: &GeneratedKey, field: &Path) -> Result<u32, Problem> {
    let format = key.format.unwrap_or_default();
    let is_fixed = format.is_key_pair() || format == KeyFormat::Uuid;
    let has_length = key.length != default_length();
    ensure(!(format == KeyFormat::Rsa && has_length), || field.key("length"), "an RSA key's size is set with bits")?;
    context.warn_of(field, &[("length", is_fixed && has_length)], "this format has one length");
    context.warn_of(field, &[("bits", key.bits.is_some() && format != KeyFormat::Rsa)], "it is for RSA");
    ensure((1..=4096).contains(&key.length), || field.key("length"), "a length is from 1 to 4096")?;
    if format != KeyFormat::Rsa {
        return Ok(if is_fixed { default_length() } else { key.length });
    }
    let bits = key.bits.unwrap_or(2048);
    ensure([2048, 3072, 4096].contains(&bits), || field.key("bits"), "write 2048, 3072 or 4096").map(|()| bits)
}

/// `name` is the Secret's, and `random` are its generated keys.
fn parts(
    context: &Context,
    secret: &GeneratedSecret,
    key: &str,
    name: &str,
    random: &BTreeSet<String>,
) -> Result<Vec<Part>, Problem> {
    let (file, field) = (&secret.templates[key], Path::of("secret.templates").key(key));
    context.warn_of(&field, &[("mode", file.mode.is_some())], "it is for the files of an app or job");
    let Some((_, pieces)) = context.embedded.iter().find(|(path, _)| path.0.starts_with(&field.0)) else {
        return Ok(vec![Part::Text(file.content.clone())]);
    };
    let mut pieces = pieces.clone();
    for piece in &mut pieces {
        if let Piece::Secret(own) = piece
            && own.secret == OWN_SECRET
        {
            let hint = suggest(&own.key, random.iter().map(String::as_str));
            ensure(
                random.contains(&own.key),
                || field.clone(),
                &format!("this Secret generates no key `{}`{hint}", own.key),
            )?;
            own.secret = name.into();
        }
    }
    Ok(template(key, file, &pieces))
}
