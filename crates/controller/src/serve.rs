//! `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::time::Instant;

use crate::queue::Queue;
use crate::{Context, Error, metrics};

/// Every request has a deadline, so a turn that lasts this long is stuck.
const STUCK: Duration = Duration::from_mins(10);
/// A failing watch is retried more often than this.
const RECENT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub enum Pages {
    Health,
    Metrics,
}

pub async fn start(cx: Arc<Context>, address: SocketAddr, pages: Pages) -> Result<(), Error> {
    let failed = |source| Error::Listen { address, source };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let serves = format!("{pages:?}").to_lowercase();
    tracing::info!(address = %listener.local_addr().map_err(failed)?, serves, "listening");
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let cx = cx.clone();
            let service = hyper::service::service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(page(&cx, pages, &request)))
            });
            tokio::spawn(
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

fn page<B>(cx: &Context, pages: Pages, request: &Request<B>) -> Response<String> {
    let probe = |result: Result<(), String>| match result {
        Ok(()) => (StatusCode::OK, "text/plain", "ok\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, "text/plain", why + "\n"),
    };
    let (status, content_type, body) = match (pages, request.uri().path()) {
        (Pages::Health, "/healthz") => probe(alive(cx.fleet.queues().into_iter().chain([&*cx.queue]), Instant::now())),
        (Pages::Health, "/readyz") => probe(ready(cx)),
        (Pages::Metrics, "/metrics") => {
            (StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", metrics::render(cx))
        }
        _ => (StatusCode::NOT_FOUND, "text/plain", "not found\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static(content_type));
    response
}

/// Fails only where a restart would help.
fn alive<'a>(queues: impl IntoIterator<Item = &'a Queue>, now: Instant) -> Result<(), String> {
    let longest = now - queues.into_iter().filter_map(Queue::oldest_turn).min().unwrap_or(now);
    if longest > STUCK { Err(format!("a turn has been running for {} s", longest.as_secs())) } else { Ok(()) }
}

/// The leader is ready while it sees the Platforms, and a standby while it could take over.
fn ready(cx: &Context) -> Result<(), String> {
    match cx.platforms.failure().filter(|(at, _)| at.elapsed() < RECENT) {
        Some((_, error)) => Err(format!("cannot watch Platforms: {error}")),
        None if cx.ready.load(Ordering::Relaxed) => Ok(()),
        None => Err("cannot read the lease, or has not listed the Platforms yet".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::{Lane, Timers};

    #[tokio::test]
    async fn only_a_turn_that_never_ends_calls_for_a_restart() {
        let queues = [Queue::default(), Queue::default()];
        let after = |time| alive(&queues, Instant::now() + time).map_err(|why| why.contains("has been running"));
        queues[1].wake(&"stuck".into(), Lane::Step);
        assert_eq!(after(STUCK * 2), Ok(()), "a long queue is no fault");
        let turn = queues[1].next().await;
        assert_eq!([after(Duration::ZERO), after(STUCK * 2)], [Ok(()), Err(true)]);
        queues[1].done(&turn.key, Timers::default());
        assert_eq!(after(STUCK * 2), Ok(()));
    }
}
