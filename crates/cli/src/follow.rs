//! `--watch` and `--wait`: an object's state, redrawn in place on a terminal and as one line per change elsewhere.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use platform_engine::object::Object;

use crate::cluster::{self, Change, Cluster};
use crate::term::{self, Format, Line, Screen, Size};

const STALLED: u8 = 1;
const TIMED_OUT: u8 = 3;
const DELETED: u8 = 4;

#[derive(clap::Args)]
pub struct Options {
    /// Keep showing changes
    #[arg(short, long)]
    watch: bool,
    /// Show changes until it is Ready (exit 0), is Stalled (1), times out (3) or is deleted (4)
    #[arg(long)]
    wait: bool,
    /// How long to wait; 0 means for ever
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = cluster::duration, requires = "wait")]
    timeout: Duration,
    /// Print the status as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// How an object's current spec has fared.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Ready,
    Stalled,
    Open,
}

/// An object with a status to show.
pub trait Subject: Sized {
    fn read(object: Arc<Object>) -> Result<Self>;

    fn fate(&self) -> Fate;

    /// The whole picture, within a size.
    fn picture(&self, now: Timestamp, room: Size) -> Vec<Line>;

    /// Its parts, each with its state in words.
    fn parts(&self) -> Vec<(String, String)>;

    /// Its state in a sentence that changes only when that matters.
    fn summary(&self) -> String;

    /// The command that tells more when waiting has not helped.
    fn next_command(&self) -> String;
}

pub fn show<S: Subject>(options: &Options, cluster: &Cluster, object: Object) -> Result<ExitCode> {
    let mut object = Arc::new(object);
    let mut subject = S::read(object.clone())?;
    if !options.watch && !options.wait {
        match options.output {
            Some(format) => format.print(object.at("/status"))?,
            None => term::print_fitted(subject.picture(Timestamp::now(), Size::tall(term::width())))?,
        }
        return Ok(ExitCode::SUCCESS);
    }

    let started = Instant::now();
    let mut watch = cluster.watch(&object);
    let (mut screen, mut journal, mut interruption) = (Screen::default(), Journal::default(), None);
    let mut changed = true;
    loop {
        let ending = match subject.fate() {
            _ if !options.wait => None,
            Fate::Ready => Some((0, "")),
            Fate::Stalled => Some((STALLED, "is stalled")),
            Fate::Open => (started.elapsed() >= options.timeout).then_some((TIMED_OUT, "is not ready in time")),
        };
        match (options.output, term::size()) {
            (Some(format), _) if ending.is_some() || changed && !options.wait => {
                term::write(if format == Format::Yaml && !options.wait { "---\n" } else { "" })?;
                format.print(object.at("/status"))?;
            }
            (Some(_), _) => {}
            (None, Some(size)) => {
                // The last frame is never redrawn, so it may be taller than the screen.
                let rows = if ending.is_some() { usize::MAX } else { size.rows.saturating_sub(2) };
                let mut lines =
                    subject.picture(Timestamp::now(), Size { columns: size.columns.saturating_sub(1), rows });
                lines.truncate(rows);
                lines
                    .extend(interruption.iter().map(|cause| Line::new(term::YELLOW, format!("Reconnecting: {cause}"))));
                screen.draw(lines, size)?;
            }
            (None, None) => term::print(journal.news(&subject, started.elapsed()))?,
        }
        if let Some((code, what)) = ending {
            if code != 0 {
                term::note(Line::plain(format!("{} {what}; run: {}", object.name(), subject.next_command())));
            }
            return Ok(code.into());
        }

        changed = false;
        match watch.next(Duration::from_millis(250))? {
            Change::None => {}
            Change::Became(new) if new.uid() == object.uid() => {
                changed = new.at("/status") != object.at("/status");
                (subject, object, interruption) = (S::read(new.clone())?, new, None);
            }
            Change::Interrupted(cause) => {
                if interruption.is_none() && term::size().is_none() {
                    term::warn(format!("reconnecting: {cause}"));
                }
                interruption = Some(cause);
            }
            Change::Became(_) | Change::Gone => {
                term::note(Line::plain(format!("{} was deleted", object.name())));
                return Ok(if options.wait { DELETED.into() } else { ExitCode::SUCCESS });
            }
        }
    }
}

/// What has been printed so far, so that only changes are.
#[derive(Default)]
struct Journal {
    parts: BTreeMap<String, String>,
    summary: String,
}

impl Journal {
    fn news(&mut self, subject: &impl Subject, elapsed: Duration) -> Vec<Line> {
        let (parts, summary) = (subject.parts(), subject.summary());
        let width = parts.iter().map(|(name, _)| name.len()).max().unwrap_or(0).min(40);
        let mut before = std::mem::replace(&mut self.parts, parts.iter().cloned().collect());
        let changed = parts.iter().filter(|(name, state)| before.remove(name).as_ref() != Some(state));
        let mut news: Vec<_> = changed.map(|(name, state)| format!("{name:width$}  {state}")).collect();
        news.extend(before.keys().map(|name| format!("{name:width$}  Gone")));
        if summary != self.summary {
            news.push(summary.clone());
            self.summary = summary;
        }
        news.iter().map(|text| Line::plain(format!("{:>4}s  {}", elapsed.as_secs(), text.trim_end()))).collect()
    }
}
