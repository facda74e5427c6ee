//! Readers of single values: counts, shares, times, sizes and speeds, each within its range.
//!
//! A reader's error is what the value should have been, and follows the words "must be".

use std::{fmt, ops::RangeInclusive, time::Duration};

use bytesize::ByteSize;
use rootcast_engine::{SettingRange, SettingValue, excerpt, parse_time};
use serde::{Deserialize, Serialize};
use toml::de::DeValue;

use super::limits;

/// A single value.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "must be a single value")]
pub enum Scalar {
    /// `true` or `false`.
    Bool(bool),
    /// A number with no point or exponent.
    Integer(i64),
    /// Any other number.
    Float(f64),
    /// Anything else.
    Text(String),
}

impl Scalar {
    /// Whether `value` is a date or an overlong number, which is then read as text.
    pub(super) fn cannot_hold(value: &DeValue) -> bool {
        match value {
            DeValue::Integer(it) => i64::from_str_radix(it.as_str(), it.radix()).is_err(),
            DeValue::Float(it) => it.as_str().parse().is_ok_and(f64::is_infinite),
            _ => value.is_datetime(),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) => write!(f, "\"{}\"", excerpt(text)),
        }
    }
}

pub(super) type ReadResult<T> = Result<T, String>;

pub(super) fn flag(value: &Scalar) -> ReadResult<bool> {
    match value {
        Scalar::Bool(flag) => Ok(*flag),
        _ => Err("true or false".into()),
    }
}

fn text(value: &Scalar) -> ReadResult<String> {
    match value {
        Scalar::Text(text) if !text.is_empty() => Ok(text.clone()),
        _ => Err("a name in quotes".into()),
    }
}

pub(super) fn path(value: &Scalar) -> ReadResult<String> {
    match text(value)? {
        path if path.len() <= limits::PATH_BYTES => Ok(path),
        _ => Err(format!("a name of at most {} bytes", limits::PATH_BYTES)),
    }
}

/// One of `options`, by its name in any letter case, with `_` or `-` between words.
pub(super) fn choice<T: Clone>(options: &[(&str, T)]) -> impl Fn(&Scalar) -> ReadResult<T> {
    move |value| {
        let wanted = text(value).unwrap_or_default().trim().replace('_', "-");
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(&wanted));
        found.map(|(_, option)| option.clone()).ok_or_else(|| {
            let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
            format!("one of {}", names.join(", "))
        })
    }
}

fn number(value: &Scalar) -> Option<f64> {
    match *value {
        Scalar::Integer(number) => Some(number as f64),
        // Adding zero turns a negative zero into the ordinary one.
        Scalar::Float(number) => Some(number + 0.0),
        _ => None,
    }
}

/// Every limit is far below the point at which a float loses whole numbers.
fn whole(value: &Scalar) -> Option<u64> {
    number(value).filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64)
}

fn within(range: &RangeInclusive<usize>, number: Option<u64>) -> Option<usize> {
    usize::try_from(number?).ok().filter(|number| range.contains(number))
}

pub(super) fn count(range: RangeInclusive<usize>) -> impl Fn(&Scalar) -> ReadResult<usize> {
    move |value| {
        within(&range, whole(value))
            .ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
    }
}

/// A number from 0 to 1 or a percentage, which passes `test`. `bounds` describes the test.
pub(super) fn share(test: fn(f64) -> bool, bounds: &str) -> impl Fn(&Scalar) -> ReadResult<f64> {
    move |value| {
        let percent = || text(value).ok()?.strip_suffix('%')?.trim().parse::<f64>().ok();
        let share = number(value).or_else(|| Some(percent()? / 100.0));
        share
            .filter(|share| (0.0..=1.0).contains(share) && test(*share))
            .ok_or_else(|| format!("a share {bounds}, such as 0.05 or \"5%\""))
    }
}

pub(super) fn rate(value: &Scalar) -> ReadResult<f64> {
    let (least, most) = limits::RATE.into_inner();
    number(value)
        .filter(|rate| *rate == 0.0 || limits::RATE.contains(rate))
        .ok_or_else(|| format!("a number of messages a second: 0, or from {least} to {most}"))
}

pub(super) fn time(range: RangeInclusive<Duration>) -> impl Fn(&Scalar) -> ReadResult<Duration> {
    move |value| {
        let time = match value {
            Scalar::Text(text) => parse_time(text),
            _ => (number(value) == Some(0.0)).then_some(Duration::ZERO),
        };
        let time = time.ok_or("a time with its unit, such as \"20ms\", \"30s\" or \"2m\"")?;
        if range.contains(&time) {
            return Ok(time);
        }
        Err(format!(
            "from {} to {}",
            SettingValue::Time(*range.start()),
            SettingValue::Time(*range.end())
        ))
    }
}

/// The value of a node's setting.
pub(super) fn in_range(range: &SettingRange) -> impl Fn(&Scalar) -> ReadResult<SettingValue> {
    move |value| match range.clone() {
        SettingRange::Time(range) => time(range)(value).map(SettingValue::Time),
        SettingRange::Bytes(range) => bytes(range)(value).map(SettingValue::Bytes),
        SettingRange::Count(range) => count(range)(value).map(SettingValue::Count),
    }
}

pub(super) fn bytes(range: RangeInclusive<usize>) -> impl Fn(&Scalar) -> ReadResult<usize> {
    move |value| {
        let size = whole(value).or_else(|| size_in(&text(value).ok()?));
        within(&range, size).ok_or_else(|| {
            let (least, most) = (range.start(), range.end());
            format!("from {least} to {most} bytes, as a number or as text such as \"4KiB\"")
        })
    }
}

fn size_in(text: &str) -> Option<u64> {
    text.trim().parse().ok().map(|ByteSize(size)| size)
}

/// In bytes a second.
pub(super) fn bandwidth(value: &Scalar) -> ReadResult<u64> {
    let speed = whole(value).or_else(|| speed_in(&text(value).ok()?)).ok_or(
        "a speed that tells bits from bytes, such as \"10Mbit/s\", \"100Mbps\" or \"1MB/s\", or a \
         number of bytes a second",
    )?;
    if limits::BANDWIDTH.contains(&speed) {
        return Ok(speed);
    }
    let (least, most) = limits::BANDWIDTH.into_inner();
    Err(format!("from {least} to {most} bytes a second"))
}

fn speed_in(text: &str) -> Option<u64> {
    let text = text.trim();
    let per_second = text.strip_suffix("/s").or_else(|| text.strip_suffix("ps"));
    let spelled = per_second.unwrap_or(text).to_ascii_lowercase();
    let spelled = spelled.strip_suffix('s').unwrap_or(&spelled);
    let (amount, bits) = if let Some(amount) = spelled.strip_suffix("bit") {
        (amount, 1)
    } else if let Some(amount) = spelled.strip_suffix("byte") {
        (amount, 8)
    } else {
        // A lower-case prefix, as in "mb/s", shows that letter case is not meant. The "b" is then
        // ambiguous between bits and bytes, so it is refused.
        let short = per_second.filter(|short| !short.contains(['m', 'g', 't']))?;
        let in_bits = short.strip_suffix('b').map(|amount| (amount, 1));
        in_bits.or(short.strip_suffix('B').map(|amount| (amount, 8)))?
    };
    Some(size_in(&format!("{amount}B"))?.saturating_mul(bits) / 8)
}
