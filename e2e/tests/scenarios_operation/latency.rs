//! An API server that is far away.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use platform_e2e::*;

use crate::replica::Replica;

#[test]
fn a_child_whose_status_changes_faster_than_a_request_gets_its_spec_and_its_deletion() {
    let s = Scenario::with().stopped().start();
    let replica = Replica::spawn(&s, "far", "");
    let p = s.platform(
        "p",
        "components: [{name: it, deletionPolicy: Delete, resource: {apiVersion: example.com/v1, kind: Widget}}]",
    );
    p.ready();
    replica.network.delay(Duration::from_millis(300));
    let (api, done) = (&s.plane.api, &AtomicBool::new(false));
    let status = api.path(&s.namespace, "Widget/p-it/status").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let beats = (0..).take_while(|_| !done.load(Ordering::Relaxed));
            beats
                .map(|beat| api.send(Verb::Merge, &status, &json!({"status": {"beat": beat}})))
                .take(100_000)
                .any(|it| it.is_err())
        });
        let _stop = Stop(done);
        s.wait("Widget/p-it", &|widget| widget.int("/status/beat") > 3);
        p.change("it: {resource: {spec: {size: 2}}}");
        s.wait("Widget/p-it", &|widget| widget["spec"]["size"] == 2);
        p.wait("a status for the edit", &|_| true);
        p.delete();
        p.gone();
    });
    assert_eq!(s.find("Widget/p-it"), None);
}

/// Ends the changes even if the test fails, or its scope would wait for them.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
