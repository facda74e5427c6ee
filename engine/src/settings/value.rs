//! A setting's value as people write it: `780ms`, `64MiB` or `8`.

use std::{fmt, time::Duration};

use bytesize::ByteSize;

use super::{KIB, MIB, SettingRange};

/// The value of one setting. It displays exactly, in a form that [`SettingRange::read`] takes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingValue {
    /// A time.
    Time(Duration),
    /// A size in bytes.
    Bytes(usize),
    /// A whole number.
    Count(usize),
}

impl fmt::Display for SettingValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // Hours are exact where months and years are not.
            Self::Time(time) if time.as_secs() >= 86_400 && time.as_nanos() % HOUR_NANOS == 0 => {
                write!(f, "{}h", time.as_nanos() / HOUR_NANOS)
            }
            Self::Time(time) => humantime::format_duration(time).fmt(f),
            Self::Bytes(size) => {
                let units = [(1024 * MIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
                let unit = units.into_iter().find(|(unit, _)| size > 0 && size % unit == 0);
                let (unit, name) = unit.unwrap_or((1, "B"));
                write!(f, "{}{name}", size / unit)
            }
            Self::Count(count) => count.fmt(f),
        }
    }
}

const HOUR_NANOS: u128 = 3600 * 1_000_000_000;

/// A time with its unit, such as `20ms` or `1m 30s`.
pub fn parse_time(text: &str) -> Option<Duration> {
    // humantime panics on a sum at the very top of its range, which takes more digits.
    let is_short = text.matches(|c: char| c.is_ascii_digit()).count() < 12;
    is_short.then(|| humantime::parse_duration(text.trim()).ok())?
}

impl SettingRange {
    /// Whether the value is of this kind, and within these bounds.
    pub fn contains(&self, value: SettingValue) -> bool {
        match (self, value) {
            (Self::Time(range), SettingValue::Time(time)) => range.contains(&time),
            (Self::Bytes(range), SettingValue::Bytes(number))
            | (Self::Count(range), SettingValue::Count(number)) => range.contains(&number),
            _ => false,
        }
    }

    /// The least value and the greatest.
    pub(super) fn ends(&self) -> [SettingValue; 2] {
        match self {
            Self::Time(range) => [*range.start(), *range.end()].map(SettingValue::Time),
            Self::Bytes(range) => [*range.start(), *range.end()].map(SettingValue::Bytes),
            Self::Count(range) => [*range.start(), *range.end()].map(SettingValue::Count),
        }
    }

    /// The value that `text` stands for, if it is in this range.
    pub fn read(&self, text: &str) -> Option<SettingValue> {
        let text = text.trim();
        let value = match self {
            Self::Time(_) => SettingValue::Time(parse_time(text)?),
            // A bare fraction is more likely a unit left out than a part of a byte.
            Self::Bytes(_) if text.ends_with(|c: char| c.is_ascii_digit()) => {
                SettingValue::Bytes(text.parse().ok()?)
            }
            Self::Bytes(_) => {
                SettingValue::Bytes(text.parse::<ByteSize>().ok()?.0.try_into().ok()?)
            }
            Self::Count(_) => SettingValue::Count(text.parse().ok()?),
        };
        self.contains(value).then_some(value)
    }
}

/// What follows the words "must be".
impl fmt::Display for SettingRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] = self.ends();
        let kind = match self {
            Self::Time(_) => "a time with its unit,",
            Self::Bytes(_) => "a size",
            Self::Count(_) => "a whole number",
        };
        write!(f, "{kind} from {least} to {most}")
    }
}
