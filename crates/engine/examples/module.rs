//! Measures a call of the blue-green example's module. Run it as `./dev bench-module`.

use std::error::Error;
use std::time::{Duration, Instant};

use platform_engine::wasm::Module;
use serde_json::{Value, json};

const CALLS: usize = 51;

fn main() -> Result<(), Box<dyn Error>> {
    let bytes = std::fs::read(std::env::args().nth(1).ok_or("give the module's file")?)?;
    let start = Instant::now();
    let module = Module::compile(&bytes)?;
    println!("compiling {} KiB: {:.1?}", bytes.len() / 1024, start.elapsed());

    let service = json!({"metadata": {"annotations": {"example.com/colour": "blue"}}});
    let changing =
        json!({"service.object": service, "blue.deployment": deployment(), "green.deployment": deployment()});
    for (name, observed) in [("nothing observed", json!({})), ("a Service and two Deployments", changing)] {
        let input = |call: usize| {
            let params = json!({"image": format!("shop:{call}"), "port": 80, "replicas": 2, "env": {}});
            json!({"params": params, "observed": observed}).to_string().into_bytes()
        };
        let median = || {
            let mut times = Vec::from_iter((0..CALLS).map(input).map(|input| timed(|| drop(module.call(input)))));
            times.sort();
            times[CALLS / 2]
        };
        let (new, kept, answer) = (median(), median(), module.call(input(0)));
        answer.output.as_ref().map_err(|why| format!("the module {why}"))?;
        println!("{name}: {} bytes, {} fuel, {new:.1?} a call, {kept:.1?} if unchanged", input(0).len(), answer.fuel);
    }
    Ok(())
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn deployment() -> Value {
    let env = Value::from_iter((0..40).map(|it| json!({"name": format!("SETTING_{it}"), "value": "x".repeat(30)})));
    json!({
        "metadata": {"generation": 1, "annotations": {"example.com/image": "shop:old"}},
        "spec": {"replicas": 2, "template": {"spec": {"containers": [{"name": "main", "env": env}]}}},
        "status": {"observedGeneration": 1, "updatedReplicas": 2, "availableReplicas": 2},
    })
}
