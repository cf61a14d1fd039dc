//! Terminal output. All text becomes a [`Line`] first, which is where control characters are taken out, so
//! nothing from a log, a message or a file can move the cursor or recolour the screen.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Whether a terminal would obey a character rather than show it. That includes the marks that reorder text.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text on one line, without escape sequences or control characters.
pub fn clean(text: &str) -> String {
    let text = text.replace(['\n', '\r', '\t'], " ");
    anstream::adapter::strip_str(&text).flat_map(str::chars).filter(|c| !is_unsafe(*c)).collect()
}

/// One line of styled, clean text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().add(style, text)
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(PLAIN, text)
    }

    pub fn add(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.0.push((style, clean(text.as_ref())));
        self
    }

    pub fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Cuts the line to a width, marking the cut.
    pub fn fit(mut self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 1;
        for (_, text) in &mut self.0 {
            text.retain(|c| {
                // A variation selector has no width of its own, but makes the symbol before it wide.
                used += if c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
                used <= width
            });
        }
        self.add(DIM, "…")
    }

    /// `text` after this line, wrapped to a width with a hanging indent.
    pub fn wrap(self, style: Style, text: &str, width: usize) -> Vec<Self> {
        let indent = self.width();
        let mut rows: Vec<String> = Vec::new();
        for word in clean(text).split_whitespace() {
            match rows.last_mut() {
                Some(row) if indent + row.width() + 1 + word.width() <= width => row.extend([" ", word]),
                _ => rows.push(word.to_owned()),
            }
        }
        let mut rows = rows.into_iter();
        let first = self.add(style, rows.next().unwrap_or_default());
        [first].into_iter().chain(rows.map(|row| Self::plain(" ".repeat(indent)).add(style, row))).collect()
    }
}

/// With styles; the alternate form (`{:#}`) leaves them out.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = self.0.iter().rposition(|(_, text)| !text.trim().is_empty()).map_or(0, |last| last + 1);
        self.0[..end].iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(style, text)| {
            if f.alternate() { f.write_str(text) } else { write!(f, "{style}{text}{style:#}") }
        })
    }
}

/// Aligns cells in columns.
pub fn table(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns).map(width).collect();
    let align = |row: Vec<Line>| {
        let last = row.len().saturating_sub(1);
        row.into_iter().zip(&widths).enumerate().fold(Line::default(), |line, (column, (cell, width))| {
            let gap = if column == last { 0 } else { width - cell.width() + 2 };
            line.join(cell).add(PLAIN, " ".repeat(gap))
        })
    };
    rows.into_iter().map(align).collect()
}

#[derive(Clone, Copy)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// A width, with no limit to the height.
    pub fn tall(columns: usize) -> Self {
        Self { columns, rows: usize::MAX }
    }

    pub fn is_tall(self) -> bool {
        self.rows == usize::MAX
    }

    /// What is left under some lines.
    pub fn below(self, lines: usize) -> Self {
        if self.is_tall() { self } else { Self { rows: self.rows.saturating_sub(lines), ..self } }
    }
}

/// The terminal's size; `None` when output goes elsewhere, or to a terminal that cannot move its cursor.
pub fn size() -> Option<Size> {
    if !io::stdout().is_terminal() || std::env::var("TERM").is_ok_and(|term| term == "dumb") {
        return None;
    }
    let size = terminal_size::terminal_size_of(io::stdout());
    let (columns, rows) = size.map_or((80, 24), |(width, height)| (width.0, height.0));
    Some(Size { columns: columns.into(), rows: rows.into() })
}

/// The width to wrap at: the terminal's, or no limit.
pub fn width() -> usize {
    size().map_or(usize::MAX, |size| size.columns)
}

/// Writes text that is already safe. Styles are dropped unless a terminal wants them.
pub fn write(text: &str) -> Result<()> {
    let mut out = anstream::stdout();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

pub fn print(lines: impl IntoIterator<Item = Line>) -> Result<()> {
    write(&lines.into_iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// Prints lines cut to the terminal's width; whole when piped.
pub fn print_fitted(lines: Vec<Line>) -> Result<()> {
    let width = width();
    print(lines.into_iter().map(|line| line.fit(width)))
}

/// Writes a line to standard error, where a failure has nowhere to be reported.
pub fn note(line: Line) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub fn warn(text: impl AsRef<str>) {
    let width = if io::stderr().is_terminal() { width() } else { usize::MAX };
    Line::new(YELLOW.bold(), "warning: ").wrap(PLAIN, text.as_ref(), width).into_iter().for_each(note);
}

/// A block of lines that is redrawn in place.
#[derive(Default)]
pub struct Screen {
    shown: Vec<Line>,
}

impl Screen {
    pub fn draw(&mut self, lines: Vec<Line>, size: Size) -> Result<()> {
        let lines: Vec<_> = lines.into_iter().map(|line| line.fit(size.columns.saturating_sub(1))).collect();
        if lines == self.shown {
            return Ok(());
        }
        // Cursor movement must survive NO_COLOR, so this writes past anstream.
        let colour = anstream::stdout().current_choice() != anstream::ColorChoice::Never;
        let mut frame = if self.shown.is_empty() { String::new() } else { format!("\r\x1b[{}A", self.shown.len()) };
        for line in &lines {
            if colour { writeln!(frame, "{line}\x1b[K") } else { writeln!(frame, "{line:#}\x1b[K") }?;
        }
        self.shown = lines;
        let mut out = io::stdout().lock();
        write!(out, "{frame}\x1b[J")?;
        Ok(out.flush()?)
    }
}

/// A format for programs to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn text(self, value: &Value) -> Result<String> {
        let json = || serde_json::to_string_pretty(value).map(|json| json + "\n");
        let must_escape = |c: char| c != '\n' && is_unsafe(c);
        if self == Self::Yaml {
            let yaml = serde_saphyr::to_string(value)?;
            // JSON is YAML too, and there every string is quoted, so any character can be escaped.
            if !yaml.contains(|c| c != '\t' && must_escape(c)) {
                return Ok(yaml);
            }
        }
        let escape = |c| if must_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
        Ok(json()?.chars().map(escape).collect())
    }

    pub fn print(self, value: &Value) -> Result<()> {
        write(&self.text(value)?)
    }
}

/// The time between two moments in two units at most, as kubectl shows ages.
pub fn elapsed(from: Timestamp, to: Timestamp) -> String {
    match to.as_second().saturating_sub(from.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The time since a moment that an API object gives.
pub fn age(since: Option<&str>, now: Timestamp) -> String {
    since.and_then(|time| time.parse().ok()).map(|since| elapsed(since, now)).unwrap_or_default()
}

/// A bar for progress such as `5/8`, after a gap; nothing if there is none to make.
pub fn progress(fraction: &str, style: Style, what: &str) -> Line {
    const BAR: usize = 20;
    let parsed = fraction.split_once('/').map(|(done, all)| (done.parse::<usize>(), all.parse::<usize>()));
    let Some((Ok(done), Ok(all @ 1..))) = parsed else { return Line::default() };
    let filled = done.min(all).saturating_mul(BAR) / all;
    let bar = Line::new(style, format!("  {}", "█".repeat(filled))).add(DIM, "░".repeat(BAR - filled));
    bar.add(PLAIN, format!("  {fraction} {what}"))
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[String]) -> String {
    const MOST: usize = 4;
    match names.split_at_checked(MOST) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A count and its noun, which takes an `s` in the plural.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_removed() {
        for (text, expected) in [
            ("\x1b[31mred\x1b[0m", "red"),
            ("\x1b]0;title\x07a\x1b[2J", "a"),
            ("a\r\nb\x08\x00\x7f", "a  b"),
            ("\u{9b}é\u{202e}日本", "é日本"),
        ] {
            assert_eq!(format!("{:#}", Line::plain(text)), expected);
        }
    }

    #[test]
    fn lines_fit_and_wrap_by_display_width() {
        assert_eq!(format!("{:#}", Line::plain("ab").add(RED, "日本語").fit(6)), "ab日…");
        assert_eq!(format!("{:#}", Line::plain("ab").add(RED, "日本").fit(6)), "ab日本");
        let lines = Line::plain("Next  ").wrap(PLAIN, "one two three", 13);
        assert_eq!(lines.iter().map(|line| format!("{line:#}")).collect::<Vec<_>>(), ["Next  one two", "      three"]);
    }

    #[test]
    fn data_is_escaped_and_reads_back_the_same() {
        let long = "word ".repeat(40);
        for text in
            ["\x1b[2J", "\u{9b}\x7f", "a\n\u{202e}b\n", "a\r\n\tb", "yes", "0644", "1e3", "1_0", " a\n b", &long]
        {
            let value = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {text: text}});
            for format in [Format::Json, Format::Yaml] {
                let written = format.text(&value).unwrap();
                assert!(!written.contains(|c| is_unsafe(c) && !"\n\t".contains(c)), "{written:?}");
                assert_eq!(crate::input::parse("-", written.as_bytes()).unwrap()[0].value, value);
            }
        }
    }
}
