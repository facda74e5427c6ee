//! Parses durations such as `1.5s`.

use std::time::Duration;

/// Reads a time such as `1.5s`, which must be longer than zero.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match parse_wait(text)? {
        Duration::ZERO => Err("it must be longer than zero".into()),
        time => Ok(time),
    }
}

/// Reads a time that may be zero, because a script that counts its timeout down can reach zero.
pub fn parse_wait(text: &str) -> Result<Duration, String> {
    // humantime's errors quote an unknown unit whole.
    if text.len() > 100 {
        return Err("it is too long".into());
    }
    // humantime panics on a sum at the very top of its range, which takes more digits.
    if text.matches(|c: char| c.is_ascii_digit()).count() >= 12 {
        return Err("it has too many digits".into());
    }
    humantime::parse_duration(text).map_err(|error| error.to_string())
}
