//! Logs, as text or JSON, on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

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
    let mut filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // kube repeats errors that we report with their context, and may quote a response.
    for silenced in ["kube_client=off", "kube_runtime=off"] {
        filter = silenced.parse().into_iter().fold(filter, EnvFilter::add_directive);
    }
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match format {
        Format::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        Format::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}
