//! Results, as a Markdown table and as a plot.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

pub const HEADER: &str = "\
| Subject | Platforms | Phase | Time | Requests each | By verb | CPU | Servers' CPU | Memory (peak) | Reaction | Out of order |
|---|--:|---|--:|--:|---|--:|--:|--:|--:|--:|";

/// One phase of one subject.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub subject: String,
    pub phase: String,
    pub count: usize,
    pub seconds: f64,
    pub requests: BTreeMap<String, u64>,
    /// The floor is no process of its own, and has neither this nor `memory`.
    pub cpu: Option<f64>,
    /// Of the API server and etcd.
    pub server_cpu: f64,
    /// Resident MiB at the end, and at the peak.
    pub memory: Option<[f64; 2]>,
    /// The median.
    pub reaction_ms: Option<f64>,
    pub out_of_order: Option<usize>,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, phase, count, seconds, server_cpu, .. } = self;
        let each = self.requests.values().sum::<u64>() as f64 / *count as f64;
        let verbs = self.requests.iter().map(|(verb, count)| format!("{count} {verb}")).collect::<Vec<_>>().join(", ");
        let [cpu, memory, reaction, disorder] = [
            self.cpu.map(|cpu| format!("{cpu:.1} s")),
            self.memory.map(|[now, peak]| format!("{now:.1} ({peak:.1}) MiB")),
            self.reaction_ms.map(|ms| format!("{ms:.1} ms")),
            self.out_of_order.map(|count| count.to_string()),
        ]
        .map(Option::unwrap_or_default);
        write!(
            f,
            "| {subject} | {count} | {phase} | {seconds:.2} s | {each:.1} | {verbs} | {cpu} | {server_cpu:.1} s "
        )?;
        write!(f, "| {memory} | {reaction} | {disorder} |")
    }
}

/// A table of each phase's median over its runs, with the time as a multiple of each floor's.
pub fn medians(rows: &[Row]) -> Result<String, fmt::Error> {
    let median = |subject: &str, like: &Row, reading: fn(&Row) -> Option<f64>| {
        let runs = rows.iter().filter(|it| (&*it.subject, &it.phase, it.count) == (subject, &like.phase, like.count));
        let mut values: Vec<f64> = runs.filter_map(reading).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied()
    };
    let mut table = String::from(
        "| Median of | Platforms | Phase | Time | To the floor | To the sized floor | Requests each | CPU |\n",
    );
    table += "|---|--:|---|--:|--:|--:|--:|--:|\n";
    let mut shown = BTreeSet::new();
    for row @ Row { subject, count, phase, .. } in
        rows.iter().filter(|it| shown.insert((&it.subject, &it.phase, it.count)))
    {
        let time = |subject: &str| median(subject, row, |it| Some(it.seconds));
        let ratio = |floor: &str| time(subject).zip(time(floor)).map(|(own, floor)| own / floor);
        let each = median(subject, row, |it| Some(it.requests.values().sum::<u64>() as f64 / it.count as f64));
        let cells = [time(subject), ratio("floor"), ratio("sizedfloor"), each, median(subject, row, |it| it.cpu)];
        let cells = cells.map(|value| value.map(|it| format!("{it:.2}")).unwrap_or_default());
        writeln!(table, "| {subject} | {count} | {phase} | {} |", cells.join(" | "))?;
    }
    Ok(table)
}

/// The time to create a fleet, and the memory that holds it, against its size. An SVG of two panels.
pub fn plot(rows: &[Row]) -> Result<String, fmt::Error> {
    const COLOURS: [(&str, &str); 4] =
        [("floor", "#777"), ("platform", "#0072b2"), ("blueprint", "#009e73"), ("kro", "#d55e00")];
    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 840 320' font-family='sans-serif' font-size='12'>\n\
         <rect width='840' height='320' fill='#fff'/>\n",
    );
    type Reading = fn(&Row) -> Option<f64>;
    let panels: [(&str, Reading); 2] =
        [("Seconds to create all", |row| Some(row.seconds)), ("Peak resident MiB", |row| Some(row.memory?[1]))];
    for (index, (title, reading)) in panels.into_iter().enumerate() {
        let points = |subject: &str| -> BTreeMap<usize, f64> {
            let created = rows.iter().filter(|row| row.phase == "create" && row.subject == subject);
            created.filter_map(|row| Some((row.count, reading(row)?))).collect()
        };
        let all = || COLOURS.iter().flat_map(|(subject, _)| points(subject));
        let [width, height] =
            [all().map(|(x, _)| x as f64).fold(1.0, f64::max), all().map(|(_, y)| y).fold(1.0, f64::max)].map(axis_end);
        let (x, y) =
            (|it: f64| 50.0 + 420.0 * index as f64 + 310.0 * it / width, |it: f64| 275.0 - 235.0 * it / height);
        writeln!(svg, "<text x='{}' y='22' font-weight='bold'>{title}</text>", x(0.0))?;
        writeln!(svg, "<text x='{}' y='312' text-anchor='middle'>Platforms of 8 steps</text>", x(width / 2.0))?;
        for [across, up] in (0..=5).map(|tick| [width, height].map(|end| end * f64::from(tick) / 5.0)) {
            writeln!(svg, "<path d='M{} {:.0}h310' stroke='#ddd'/>", x(0.0), y(up))?;
            writeln!(svg, "<text x='{}' y='{:.0}' text-anchor='end'>{up}</text>", x(0.0) - 6.0, y(up) + 4.0)?;
            writeln!(svg, "<text x='{:.0}' y='293' text-anchor='middle'>{across}</text>", x(across))?;
        }
        for (subject, colour) in COLOURS {
            let line: Vec<_> = points(subject).into_iter().map(|(count, value)| (x(count as f64), y(value))).collect();
            let Some((last_x, last_y)) = line.last() else { continue };
            let path: Vec<_> = line.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
            writeln!(svg, "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>", path.join(" "))?;
            line.iter()
                .try_for_each(|(x, y)| writeln!(svg, "<circle cx='{x:.1}' cy='{y:.1}' r='3' fill='{colour}'/>"))?;
            writeln!(svg, "<text x='{:.0}' y='{:.0}' fill='{colour}'>{subject}</text>", last_x + 7.0, last_y + 4.0)?;
        }
    }
    Ok(svg + "</svg>\n")
}

/// A round number that is no less than the largest value, and divides by five.
fn axis_end(largest: f64) -> f64 {
    let unit = 10_f64.powf((largest / 5.0).log10().floor()).max(1.0);
    (largest / 5.0 / unit).ceil() * unit * 5.0
}
