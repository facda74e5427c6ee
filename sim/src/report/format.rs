//! Formats numbers, times and sizes for the report.

use std::time::Duration;

/// A whole number with thousands separators.
pub fn count(number: u64) -> String {
    let mut digits = number.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// A count and its noun, whose plural takes an s.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A number that is not negative, to three significant digits or all of its whole ones.
pub fn number(value: f64) -> String {
    if !value.is_normal() || value >= 100.0 {
        return count(value.round() as u64);
    }
    trimmed(value, (2.0 - value.log10().floor()) as usize)
}

/// A number rounded to `decimals` places, without trailing zeros.
pub fn trimmed(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// A share of a whole that is not zero. It is rounded down, so that 100% means all.
pub fn percent(part: u64, whole: u64) -> String {
    let hundredths = u128::from(part) * 10_000 / u128::from(whole);
    format!("{}%", trimmed(hundredths as f64 / 100.0, 2))
}

/// A time in milliseconds, or in seconds if it is one or longer.
pub fn millis(millis: f64) -> String {
    if millis > 0.0 && millis < 1000.0 {
        format!("{}\u{a0}ms", number(millis))
    } else {
        format!("{}\u{a0}s", number(millis / 1000.0))
    }
}

/// The same for a duration.
pub fn time(duration: Duration) -> String {
    millis(duration.as_secs_f64() * 1000.0)
}

/// An amount of data, in decimal units.
pub fn bytes(bytes: f64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1.0, "B"));
    format!("{}\u{a0}{unit}", number(bytes / size))
}
