//! The tables of cases, by topic. Each is one test.

mod blueprint;
mod cluster;
mod data;
mod kafka;
mod pod;
mod postgres;
mod request;
mod rollout;
mod rule;
mod spec;
mod step;

use crate::table::Table;

/// Makes a test of each table, and lists them for the check of coverage, so that no table counts without running.
macro_rules! tables {
    ($($module:ident::$table:ident),+ $(,)?) => {
        pub fn all() -> Vec<Table> {
            vec![$($module::$table()),+]
        }

        $(#[test]
        fn $table() {
            $module::$table().run(stringify!($table));
        })+
    };
}

tables![
    blueprint::blueprints,
    blueprint::own_kinds,
    blueprint::own_kind_group,
    blueprint::unreadable,
    cluster::cluster,
    data::data,
    kafka::kafka,
    pod::pods,
    pod::volumes,
    pod::pod_security,
    pod::quota,
    postgres::postgres,
    request::requests,
    request::extra_kind,
    request::account_required,
    rollout::rollouts,
    rollout::shards,
    rule::rules,
    spec::specs,
    step::steps,
    step::jobs,
];

/// The fields of a component that is a ConfigMap.
const MAP: &str = "resource: {apiVersion: v1, kind: ConfigMap}";
/// The fields of a component that is a Widget.
const WIDGET: &str = "resource: {apiVersion: example.com/v1, kind: Widget}";

/// An app `web` with an image and more fields.
fn app(image: &str, fields: &str) -> String {
    format!("{{name: web, app: {{image: '{image}', {fields}}}}}")
}

/// An app `web` whose pod has these fields.
fn app_with_pod(fields: &str) -> String {
    format!("{{name: web, app: {{image: web}}, overrides: {{deployment: {{spec: {{template: {{spec: {fields}}}}}}}}}}}")
}
