//! Kubernetes quantities, compared exactly.
//!
//! The API server rewrites `0.5` as `500m` and `1024Mi` as `1Gi`, so their text cannot be compared, and a float
//! cannot tell two large volumes apart. A quantity is held as a whole number of billionths, the finest step that
//! Kubernetes keeps.

use std::fmt;

use serde_json::Value;

const BILLION: i128 = 1_000_000_000;

/// An amount, such as `500m` or `10Gi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantity {
    nanos: i128,
}

impl Quantity {
    /// No amount at all.
    pub const ZERO: Self = Self { nanos: 0 };

    /// `None` if it has a fraction or does not fit.
    pub(crate) fn integer(self) -> Option<i64> {
        i64::try_from(self.nanos / BILLION).ok().filter(|_| self.nanos % BILLION == 0)
    }

    pub(crate) fn approximate(self) -> f64 {
        self.nanos as f64 / BILLION as f64
    }

    pub(crate) fn checked_add(self, other: Self) -> Option<Self> {
        self.nanos.checked_add(other.nanos).map(|nanos| Self { nanos })
    }

    pub(crate) fn checked_sub(self, other: Self) -> Option<Self> {
        self.nanos.checked_sub(other.nanos).map(|nanos| Self { nanos })
    }

    /// Drops what is finer than a billionth.
    pub(crate) fn checked_mul(self, factor: Self) -> Option<Self> {
        Some(Self { nanos: self.nanos.checked_mul(factor.nanos)? / BILLION })
    }

    /// Drops what is finer than a billionth.
    pub(crate) fn checked_div(self, divisor: Self) -> Option<Self> {
        self.nanos.checked_mul(BILLION)?.checked_div(divisor.nanos).map(|nanos| Self { nanos })
    }
}

/// A whole number with the largest unit that keeps it exact.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LARGEST_FIRST: [&str; 15] =
            ["Ei", "E", "Pi", "P", "Ti", "T", "Gi", "G", "Mi", "M", "Ki", "k", "", "m", "u"];
        let exact = LARGEST_FIRST.into_iter().find_map(|suffix| {
            let unit = parse(&format!("1{suffix}"))?.nanos;
            (self.nanos % unit == 0).then_some((self.nanos / unit, suffix))
        });
        match exact.unwrap_or((self.nanos, "n")) {
            (0, _) => f.write_str("0"),
            (count, suffix) => write!(f, "{count}{suffix}"),
        }
    }
}

/// Reads a quantity. Like Kubernetes, it rounds anything finer than a billionth away from zero.
///
/// `None` if the text is not a quantity, or is too large to hold (past 10²⁹).
pub fn parse(text: &str) -> Option<Quantity> {
    let negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let digits = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))?;

    let (twos, tens) = scale(suffix)?;
    let digits = digits.checked_mul(1 << twos)?;
    let tens = i64::from(tens) + 9 - i64::try_from(fraction.len()).ok()?;
    let power = u32::try_from(tens.unsigned_abs()).ok().and_then(|tens| 10u128.checked_pow(tens));
    let nanos = match power {
        _ if digits == 0 => 0,
        _ if tens >= 0 => digits.checked_mul(power?)?,
        Some(power) => digits.div_ceil(power),
        None => 1,
    };
    let nanos = i128::try_from(nanos).ok()?;
    Some(Quantity { nanos: if negative { -nanos } else { nanos } })
}

/// Reads a quantity from a manifest, where it may be a string or a number.
pub fn of(value: &Value) -> Option<Quantity> {
    match value {
        Value::String(text) => parse(text),
        Value::Number(number) => parse(&number.to_string()),
        _ => None,
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    Some(match suffix {
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "" => (0, 0),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal_and_amounts_are_ordered() {
        let ascending: &[&[&str]] = &[
            &["-1Ki", "-1024"],
            &["0", "-0", "0Gi", "0e999999", ".0"],
            &["1n", "0.1n", "1e-9", "1e-2000000000"],
            &["500m", "0.5", ".5", "+5e-1", "500000u"],
            &["1", "1.", "1000m", "001.000"],
            &["1G", "1e9", "1E9", "1000M"],
            &["1Gi", "1024Mi", "1073741824"],
            &["1.5Gi", "1536Mi"],
            &["9007199254740992", "8Pi"],
            &["9007199254740993"],
            &["1E", "1e18"],
            &["1Ei"],
        ];
        let mut previous = None;
        for spellings in ascending {
            let amount = parse(spellings[0]);
            assert!(amount > previous, "{spellings:?}");
            for spelling in *spellings {
                assert_eq!(parse(spelling), amount, "{spelling}");
            }
            assert_eq!(parse(&amount.unwrap().to_string()), amount, "{spellings:?}");
            previous = amount;
        }
        assert_eq!(of(&json!(0.5)), parse("500m"));
        assert_eq!(of(&json!(2)), parse("2"));
    }

    #[test]
    fn anything_else_is_refused() {
        let too_long = "9".repeat(50);
        for text in
            ["", ".", "-", "Gi", "1GB", "1gi", "1K", "1 Gi", " 1", "1.2.3", "1e", "--1", "1e99", "１", &too_long]
        {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
