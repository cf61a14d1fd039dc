//! Watches and pools of requests, on plain threads. They end when their control plane does.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use platform_e2e::{Answer, Api, Fields, Value, Verb};

/// How many requests the user, the stand-in and the floor each have under way.
const WORKERS: usize = 16;

/// Calls `each` with every change to a collection from now on, and whether it is a deletion.
pub fn watch(api: &Api, collection: &str, mut each: impl FnMut(Value, bool) + Send + 'static) -> Result<()> {
    let list = api.send(Verb::Get, &format!("{collection}?limit=1"), &Value::Null)?;
    let (api, collection) = (api.clone(), collection.to_owned());
    let mut version = list.text("/metadata/resourceVersion").to_owned();
    thread::spawn(move || {
        let mut expired = false;
        while !expired && api.send(Verb::Get, "/version", &Value::Null).is_ok() {
            let path = format!("{collection}?watch=true&allowWatchBookmarks=true&resourceVersion={version}");
            // The server ends a watch that falls behind, and it is then resumed.
            let _ = api.watch(&path, &mut |mut event| {
                expired = event["type"] == "ERROR";
                if !expired {
                    event.text("/object/metadata/resourceVersion").clone_into(&mut version);
                }
                if !expired && event["type"] != "BOOKMARK" {
                    each(event["object"].take(), event["type"] == "DELETED");
                }
                !expired
            });
        }
        assert!(!expired, "the watch of {collection} fell too far behind");
    });
    Ok(())
}

/// Runs `work` on whatever is sent, in order of arrival.
pub fn pool<T: Send + 'static>(work: impl Fn(T) + Send + Sync + 'static) -> mpsc::Sender<T> {
    let (sender, receiver) = mpsc::channel();
    let shared = Arc::new((Mutex::new(receiver), work));
    for _ in 0..WORKERS {
        let shared = shared.clone();
        thread::spawn(move || std::iter::from_fn(|| shared.0.lock().recv().ok()).for_each(&shared.1));
    }
    sender
}

/// Makes a request for each number below `count`.
pub fn for_each(count: usize, request: &(dyn Fn(usize) -> Answer + Sync)) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|n| *n < count);
        numbers.try_for_each(|n| insist(|| request(n)).map(drop))
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| Ok(worker.join().expect("a worker panicked")?))
    })
}

/// Repeats a request while the server is too busy for it.
pub fn insist(request: impl Fn() -> Answer) -> Answer {
    for _ in 0..10 {
        match request() {
            Err(refusal) if matches!(refusal.code, 429 | 500..) => thread::sleep(Duration::from_secs(1)),
            answer => return answer,
        }
    }
    request()
}
