//! Cron schedules, in the dialect of Go's robfig/cron, which Kubernetes and many operators use.

use std::ops::RangeInclusive;

use jiff::SignedDuration;

const SHORTHANDS: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

struct Field {
    name: &'static str,
    range: RangeInclusive<usize>,
    /// Names for its values, from the first on.
    words: &'static str,
}

const FIELDS: [Field; 6] = [
    Field { name: "second", range: 0..=59, words: "" },
    Field { name: "minute", range: 0..=59, words: "" },
    Field { name: "hour", range: 0..=23, words: "" },
    Field { name: "day of the month", range: 1..=31, words: "" },
    Field { name: "month", range: 1..=12, words: "jan feb mar apr may jun jul aug sep oct nov dec" },
    Field { name: "day of the week", range: 0..=6, words: "sun mon tue wed thu fri sat" },
];

impl Field {
    fn value(&self, text: &str) -> Option<usize> {
        let named = self.words.split_whitespace().position(|word| word.eq_ignore_ascii_case(text));
        named.map(|index| index + self.range.start()).or(text.parse().ok()).filter(|it| self.range.contains(it))
    }

    fn accepts(&self, item: &str) -> bool {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let is_range = self.value(first).zip(self.value(last)).is_some_and(|(first, last)| first <= last);
        (is_range || matches!(range, "*" | "?")) && step.parse::<u32>().is_ok_and(|step| step > 0)
    }
}

const FIX: &str = "write a cron schedule such as \"0 2 * * *\"";

/// Checks a schedule of five fields, as in a CronJob.
pub fn check(schedule: &str) -> Result<(), String> {
    check_fields(schedule, &FIELDS[1..])
}

/// Checks a schedule of six fields, the first of which is seconds.
pub fn check_with_seconds(schedule: &str) -> Result<(), String> {
    check_fields(schedule, &FIELDS)
}

fn check_fields(schedule: &str, fields: &[Field]) -> Result<(), String> {
    if schedule.starts_with('@') {
        let period = schedule.strip_prefix("@every ").and_then(|it| it.parse::<SignedDuration>().ok());
        let is_valid = SHORTHANDS.contains(&schedule) || period.is_some_and(|it| it.is_positive());
        let unknown = || format!("`{schedule}` is not one of {} and @every 6h; {FIX}", SHORTHANDS.join(", "));
        return is_valid.then_some(()).ok_or_else(unknown);
    }
    if schedule.split_whitespace().count() != fields.len() {
        return Err(FIX.into());
    }
    for (text, field) in schedule.split_whitespace().zip(fields) {
        if !text.split(',').all(|item| field.accepts(item)) {
            let (first, last) = (field.range.start(), field.range.end());
            return Err(format!("`{text}` is not a valid {}, which is from {first} to {last}; {FIX}", field.name));
        }
    }
    Ok(())
}
