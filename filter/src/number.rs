//! Numbers in constraints. Integers of any length and floats compare exactly, with neither rounded.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number<'a> {
    /// An `i64` or a `u64`, since ids in JSON bodies are often the latter.
    Int(i128),
    /// Any other integer that is within the range of a float, as its digits with no leading zeros.
    Long(&'a str),
    Float(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Whether a number is written with neither a fraction nor an exponent.
pub(crate) fn is_integer(number: &str) -> bool {
    let digits = number.strip_prefix('-').unwrap_or(number);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of a float that is an integer past 64 bits. They are exact, since a precision is given.
pub(crate) fn long_digits(float: f64) -> Option<String> {
    let is_short = (i64::MIN as f64..u64::MAX as f64).contains(&float);
    (float.is_finite() && !is_short).then(|| format!("{float:.0}"))
}

impl Number<'_> {
    fn rounded(self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(int as f64),
            Self::Long(digits) => digits.parse().ok(),
            Self::Float(float) => Some(float),
        }
    }

    /// `None` for a float, and for an integer that is past 128 bits.
    fn integer(self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(int),
            Self::Long(digits) => digits.parse().ok(),
            Self::Float(_) => None,
        }
    }

    /// `None` for a NaN.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            // The cast saturates far beyond 64 bits.
            (Self::Int(a), Self::Float(b)) => {
                Some(a.cmp(&(b as i128)).then(b.trunc().partial_cmp(&b)?))
            }
            (Self::Long(a), Self::Long(b)) => Some(compare_digits(a, b)),
            (Self::Long(a), Self::Int(_)) => Some(compare_digits(a, "0")),
            (Self::Long(a), Self::Float(b)) => match self.rounded()?.partial_cmp(&b)? {
                // Rounding keeps the order, so only a tie needs the digits.
                Ordering::Equal => Some(compare_digits(a, &format!("{b:.0}"))),
                order => Some(order),
            },
            (Self::Float(_) | Self::Int(_), _) => other.compare(self).map(Ordering::reverse),
        }
    }

    /// `None` on overflow and on division by zero.
    pub(crate) fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        if !matches!((self, other), (Self::Float(_), _) | (_, Self::Float(_))) {
            let (a, b) = (self.integer()?, other.integer()?);
            if operator != Operator::Divide || a.checked_rem(b)? == 0 {
                let exact = match operator {
                    Operator::Add => a.checked_add(b),
                    Operator::Subtract => a.checked_sub(b),
                    Operator::Multiply => a.checked_mul(b),
                    Operator::Divide => a.checked_div(b),
                };
                return exact.filter(|it| i64::try_from(*it).is_ok()).map(Self::Int);
            }
        }
        let (a, b) = (self.rounded()?, other.rounded()?);
        let float = match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
        };
        float.is_finite().then_some(Self::Float(float))
    }
}

fn compare_digits(a: &str, b: &str) -> Ordering {
    match (a.starts_with('-'), b.starts_with('-')) {
        (false, false) => (a.len(), a).cmp(&(b.len(), b)),
        (true, true) => (b.len(), b).cmp(&(a.len(), a)),
        (true, false) => Ordering::Less,
        (false, true) => Ordering::Greater,
    }
}
