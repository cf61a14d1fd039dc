//! Reusing expansions saves time and changes nothing.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use platform_api::Platform;
use platform_engine::access::Access;
use platform_engine::compile::{Source, compile};
use platform_engine::edit;
use platform_engine::fixed_view::FixedView;
use platform_engine::plan::{Memory, plan, plan_reusing};
use platform_engine::render::{Inputs, Reuse, Step, render};
use platform_engine::view::{ApiInfo, Served};
use serde_json::json;

/// Each component type, while its objects, the served kinds, the time, the status and the labels change at random.
#[test]
fn a_plan_is_the_same_with_and_without() {
    let mut platform: Platform = serde_json::from_value(super::every_type()).unwrap();
    let labels = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": "${platform.labels}"});
    platform.spec.components.push(json!({"name": "labels", "resource": labels}));
    let (program, params) = (compile(&Source::of(&platform.spec)).unwrap(), json!(platform.spec.parameters));
    let (mut view, access, mut reuse) = (FixedView::default(), Access::default(), Reuse::default());
    let (mut random, mut now) = (fastrand::Rng::with_seed(1), Timestamp::UNIX_EPOCH);
    let mut objects = Vec::new();
    for round in 0..200 {
        let inputs = Inputs { platform: &platform, params: &params, view: &view, access: &access, now };
        let afresh = plan(Ok(&program), inputs, &mut Memory::default());
        let reusing = plan_reusing(Ok(&program), inputs, &mut Memory::default(), &mut reuse);
        assert_eq!(format!("{reusing:?}"), format!("{afresh:?}"), "in round {round}");

        if let Ok(rendering) = render(&program, inputs) {
            let desired = rendering.steps.iter().filter_map(Step::desired);
            objects = desired.map(|it| (it.target.key.clone(), it.manifest.clone())).collect();
        }
        let (key, mut object) = random.choice(&objects).unwrap().clone();
        let other = ApiInfo { versions: vec!["v1beta2".into()], plural: "".into(), namespaced: true, has_status: true };
        match random.u8(..12) {
            0 => drop(view.remove(&key)),
            1 => {
                view.serve(key.kind, [Served::Unknown, Served::Missing, Served::As(Arc::new(other))][round % 3].clone())
            }
            2 => view = FixedView::default(),
            3 => platform.metadata.labels = Some([("round".into(), round.to_string())].into()),
            4 => platform.status = None,
            5 => platform.status = Some(afresh.status),
            _ => {
                // What is pinned at creation, and what expressions read.
                edit::set(&mut object, &["spec", "imageName"], format!("postgres:17.{round}"));
                edit::set(&mut object, &["spec", "kafka", "version"], format!("4.{round}.0"));
                edit::set(&mut object, &["spec", "replicas"], round);
                view.insert(object);
            }
        }
        now += SignedDuration::from_secs(1);
    }
}
