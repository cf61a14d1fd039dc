//! A ScheduledBackup's `schedule`, in CloudNativePG's own dialect of cron.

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

/// A schedule as CloudNativePG needs it, or what is wrong with it. Its first field is seconds, so it would read the
/// usual five as a schedule that runs every hour.
pub(super) fn with_seconds(schedule: &str) -> Result<String, String> {
    const FIX: &str = "write a cron schedule such as \"0 2 * * *\"";
    if schedule.starts_with('@') {
        let period = schedule.strip_prefix("@every ").and_then(|it| it.parse::<SignedDuration>().ok());
        let is_valid = SHORTHANDS.contains(&schedule) || period.is_some_and(|it| it.is_positive());
        let unknown = || format!("`{schedule}` is not one of {} and @every 6h; {FIX}", SHORTHANDS.join(", "));
        return is_valid.then(|| schedule.into()).ok_or_else(unknown);
    }
    let schedule = match schedule.split_whitespace().count() {
        5 => format!("0 {schedule}"),
        6 => schedule.into(),
        _ => return Err(FIX.into()),
    };
    for (text, field) in schedule.split_whitespace().zip(&FIELDS) {
        if !text.split(',').all(|item| field.accepts(item)) {
            let (first, last) = (field.range.start(), field.range.end());
            return Err(format!("`{text}` is not a valid {}, which is from {first} to {last}; {FIX}", field.name));
        }
    }
    Ok(schedule)
}

/// What is wrong with the schedule in a finished manifest, which may come from an override or a `resource`.
pub(super) fn fault(schedule: &str) -> Option<String> {
    Some(match with_seconds(schedule) {
        Ok(mended) if mended == schedule => return None,
        Ok(mended) => {
            format!("spec.schedule has five fields, and CloudNativePG takes the first for seconds; write \"{mended}\"")
        }
        Err(why) => format!("spec.schedule cannot work: {}", why.replace("\"0 2 ", "\"0 0 2 ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_parsed() {
        for (written, expected) in [
            ("0 2 * * *", "0 0 2 * * *"),
            ("30 0 2 ? JAN-jun mon,fri", "30 0 2 ? JAN-jun mon,fri"),
            ("*/15 1-5/2 * * *", "0 */15 1-5/2 * * *"),
            ("@daily", "@daily"),
            ("@every 1h30m", "@every 1h30m"),
        ] {
            assert_eq!(with_seconds(written).as_deref(), Ok(expected));
        }
        for (written, words) in [
            ("0 25 * * *", "`25` is not a valid hour"),
            ("0 2 * * 7", "day of the week, which is from 0 to 6"),
            ("0 2 0 * *", "day of the month"),
            ("*/0 2 * * *", "minute"),
            ("0 5-1 * * *", "hour"),
            ("0 2 L * *", "`L`"),
            ("every day at two am", "`every`"),
            ("@nightly", "`@nightly` is not one of"),
            ("@every day", "is not one of"),
            ("", "write a cron schedule"),
        ] {
            assert!(with_seconds(written).is_err_and(|why| why.contains(words)), "{written}");
        }
        assert!(fault("0 2 * * *").is_some_and(|it| it.ends_with("write \"0 0 2 * * *\"")));
        assert_eq!(fault("0 0 2 * * *"), None);
    }
}
