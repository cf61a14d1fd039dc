//! Logs, as text or JSON, on standard error.

use std::fmt;
use std::io::IsTerminal;

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer};

/// How log lines are written.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    /// For people.
    #[default]
    Text,
    /// One object a line.
    Json,
}

/// Starts logging at the level of `RUST_LOG`, or else `info`.
pub fn start(format: Format) {
    let level = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // kube's logs may quote a response that holds a Secret. This is a filter because RUST_LOG can override a directive.
    let not_kube = filter_fn(|metadata| !metadata.target().starts_with("kube"));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        Format::Text => lines.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.fmt_fields(JsonFields::new()).event_format(FlatJson).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(level).with(not_kube).init();
}

/// Puts the fields of the enclosing spans, such as `platform`, beside the event's own. tracing's format nests them.
struct FlatJson;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(&self, cx: &FmtContext<'_, S, JsonFields>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Map::new();
        let mut add = |json: &str| fields.extend(serde_json::from_str::<Map<_, _>>(json).unwrap_or_default());
        for span in cx.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            span.extensions().get::<FormattedFields<JsonFields>>().inspect(|json| add(json));
        }
        let mut own = String::new();
        cx.format_fields(Writer::new(&mut own), event)?;
        add(&own);
        fields.insert("timestamp".into(), format!("{:.6}", Timestamp::now()).into());
        fields.insert("level".into(), event.metadata().level().as_str().into());
        writeln!(line, "{}", Value::Object(fields))
    }
}
