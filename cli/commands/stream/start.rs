//! Parses `--from`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rootcast_formats::parse_wait;
use rootcast_stream::Start;

pub fn parse_start(text: &str) -> Result<Start, &'static str> {
    let ago = |time| SystemTime::now().checked_sub(time).unwrap_or(UNIX_EPOCH);
    let start = match text {
        "start" => Some(Start::First),
        "end" => Some(Start::End),
        _ if text.bytes().all(|it| it.is_ascii_digit()) => text.parse().ok().map(Start::Sequence),
        _ => parse_time(text).or_else(|| parse_wait(text).ok().map(ago)).map(Start::Time),
    };
    start.ok_or(
        "it must be start, end, a sequence number, a time such as 2026-01-31T09:00:00Z, or a time \
         ago such as 10m",
    )
}

/// RFC 3339. `humantime` reads it only in UTC, so the offset is applied here.
fn parse_time(text: &str) -> Option<SystemTime> {
    let text = text.to_ascii_uppercase().replacen(' ', "T", 1);
    let utc = |text: &str| humantime::parse_rfc3339(&format!("{text}Z")).ok();
    if let Some(time) = text.strip_suffix('Z') {
        return utc(time);
    }
    let (local, offset) = text.split_at(text.rfind(['+', '-'])?);
    let size = utc(&format!("1970-01-01T{}:00", &offset[1..]))?;
    let size: Duration = size.duration_since(UNIX_EPOCH).ok()?;
    if offset.starts_with('+') {
        utc(local)?.checked_sub(size)
    } else {
        utc(local)?.checked_add(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_same_in_any_zone() {
        let expected = Ok(Start::Time(UNIX_EPOCH + Duration::from_millis(86_400_500)));
        for text in [
            "1970-01-02T00:00:00.5Z",
            "1970-01-02t00:00:00.500z",
            "1970-01-02T05:30:00.5+05:30",
            "1970-01-01 16:00:00.5-08:00",
        ] {
            assert_eq!(parse_start(text), expected, "{text}");
        }
    }

    #[test]
    fn digits_alone_are_a_sequence_number_and_with_a_unit_a_time_ago() {
        assert_eq!(parse_start("10"), Ok(Start::Sequence(10)));
        let Ok(Start::Time(time)) = parse_start("10m") else { panic!("it is a time") };
        assert_eq!(time.elapsed().unwrap().as_secs() / 60, 10);
    }

    #[test]
    fn anything_else_is_refused() {
        let too_large = "18446744073709551616";
        for text in ["", "-1", "+", "é-", "1970-01-02", "1970-01-02T00:00:00", "last", too_large] {
            assert!(parse_start(text).is_err(), "{text}");
        }
    }
}
