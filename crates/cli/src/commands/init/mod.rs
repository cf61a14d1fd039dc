//! `init`: a first manifest to edit.

mod from_schema;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use platform_engine::kube::naming;
use serde_json::Value;

use crate::connection::Connection;
use crate::input::Files;
use crate::term;

const HEADER: &str =
    "# Check it with `kubectl platform validate -f`; `kubectl explain platform.spec` describes each field.\n";

#[derive(clap::Args)]
pub struct Args {
    /// The Platform's name
    #[arg(default_value = "example")]
    name: String,
    /// The app's image
    #[arg(long, default_value = "nginx:1.27")]
    image: String,
    /// The port that the app listens on
    #[arg(long, default_value_t = 80, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// What the app needs, separated by commas
    #[arg(long, value_delimiter = ',', value_name = "COMPONENTS")]
    with: Vec<Need>,
    /// Start from a ComponentType, of the files or else of the cluster
    #[arg(long = "type", value_name = "TYPE[@VERSION]", conflicts_with_all = ["image", "port", "with", "blueprint"])]
    type_: Option<String>,
    /// Start from a Blueprint, of the files or else of the cluster
    #[arg(long, value_name = "NAME", conflicts_with_all = ["image", "port", "with"])]
    blueprint: Option<String>,
    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Need {
    Postgres,
    Kafka,
    /// A migration that runs before the app; brings postgres
    Migration,
}

pub fn run(Args { name, image, port, with, type_, blueprint, files }: &Args, connection: &Connection) -> Result<()> {
    let namespace = connection.namespace.as_deref();
    let start = match (type_, blueprint) {
        (Some(wanted), _) => Some(from_schema::of_type(wanted, files, connection)?),
        (_, Some(wanted)) => Some(from_schema::of_blueprint(wanted, files, connection)?),
        _ => None,
    };
    ensure!(
        start.is_some() || files.paths.is_empty(),
        "-f is where --type or --blueprint is looked for; add one of them"
    );
    let is_label =
        name.len() <= naming::LABEL && naming::is_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase());
    ensure!(is_label, "\"{name}\" cannot name a Platform: use up to 63 of a-z, 0-9 and -, starting with a letter");
    ensure!(!image.is_empty() && image.chars().all(|c| c.is_ascii_graphic()), "\"{image}\" is not an image reference");
    // The serializer knows which strings need quotes, such as a Platform named `no`.
    let scalar = |text: &str| term::Format::Yaml.text(&Value::from(text)).map(|yaml| yaml.trim_end().to_owned());
    // It would fold a long string over several lines, which cannot be pasted into the text below.
    let image = if image.len() < 60 { scalar(image)? } else { Value::from(image.as_str()).to_string() };
    let (kafka, migration) = (with.contains(&Need::Kafka), with.contains(&Need::Migration));
    let postgres = migration || with.contains(&Need::Postgres);

    let mut text = HEADER.to_owned();
    let mut add =
        |wanted: bool, lines: &[&str]| text.extend(lines.iter().filter(|_| wanted).flat_map(|line| [line, "\n"]));
    add(true, &[&format!("apiVersion: {}", platform_api::names::API_VERSION), "kind: Platform"]);
    add(true, &["metadata:", &format!("  name: {}", scalar(name)?)]);
    add(namespace.is_some(), &[&format!("  namespace: {}", scalar(namespace.unwrap_or_default())?)]);
    add(true, &["spec:", "  unverified: Wait # A step waits if no rule can tell that its object is Ready."]);
    if let Some(lines) = start {
        add(true, &Vec::from_iter(lines.iter().map(String::as_str)));
        return term::write(&text);
    }
    add(true, &["  components:"]);
    add(postgres, &["    - name: db", "      postgres:", "        instances: 2", "        storage: 10Gi"]);
    add(kafka, &["    - name: events", "      kafka:", "        brokers: 3", "        storage: 10Gi"]);
    add(kafka, &["        topics:", "          - {name: orders, partitions: 3}"]);
    add(kafka, &["        users:", "          - {name: web, produce: [orders], consume: [orders]}"]);
    add(migration, &["    - name: migrate", "      job:", &format!("        image: {image}")]);
    add(migration, &["        command: [echo, put your migration command here]"]);
    add(migration, &["        env:", "          DATABASE_URL: ${db.uri}"]);
    add(true, &["    - name: web"]);
    add(migration, &["      dependsOn: [migrate]"]);
    add(true, &["      app:", &format!("        image: {image}"), &format!("        port: {port}")]);
    add(postgres || kafka, &["        env: # A reference is also a dependency: the app starts once these are Ready."]);
    add(postgres, &["          DATABASE_URL: ${db.uri}"]);
    add(kafka, &["          KAFKA_BROKERS: ${events.bootstrapServers}"]);
    add(kafka, &["          KAFKA_USER: ${events.users.web.username}"]);
    add(kafka, &["          KAFKA_PASSWORD: ${events.users.web.password}"]);
    add(kafka, &["        files:", "          /etc/kafka/ca.crt: ${events.caCert}"]);
    add(true, &["  outputs:", "    url: ${web.url}"]);
    term::write(&text)
}
