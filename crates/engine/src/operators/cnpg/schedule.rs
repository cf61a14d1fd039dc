//! A ScheduledBackup's `schedule`, in CloudNativePG's own dialect of cron.

use crate::kube::cron;

/// A schedule as CloudNativePG needs it, or what is wrong with it. Its first field is seconds, so it would read the
/// usual five as a schedule that runs every hour.
pub(super) fn with_seconds(schedule: &str) -> Result<String, String> {
    let lacks_seconds = !schedule.starts_with('@') && schedule.split_whitespace().count() == 5;
    let schedule = if lacks_seconds { format!("0 {schedule}") } else { schedule.into() };
    cron::check_with_seconds(&schedule).map(|()| schedule)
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
