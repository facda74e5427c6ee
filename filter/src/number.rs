//! Numbers in constraints. An integer and a float compare exactly, with neither rounded.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    /// An `i64` or a `u64`, since ids in JSON bodies are often the latter.
    Int(i128),
    Float(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Number {
    /// Reads a literal as a body's number is read: an integer that is too long becomes a float.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let int = text.parse::<i64>().map(i128::from).or(text.parse::<u64>().map(i128::from));
        int.map(Self::Int).ok().or_else(|| Self::finite(text.parse().ok()?))
    }

    fn finite(float: f64) -> Option<Self> {
        float.is_finite().then_some(Self::Float(float))
    }

    fn rounded(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// `None` for a NaN.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            // The cast saturates far beyond any of our integers.
            (Self::Int(a), Self::Float(b)) => {
                Some(a.cmp(&(b as i128)).then(b.trunc().partial_cmp(&b)?))
            }
            (Self::Float(_), Self::Int(_)) => other.compare(self).map(Ordering::reverse),
        }
    }

    /// `None` on overflow and on division by zero.
    pub(crate) fn apply(self, operator: Operator, other: Self) -> Option<Self> {
        if let (Self::Int(a), Self::Int(b)) = (self, other)
            && (operator != Operator::Divide || a.checked_rem(b)? == 0)
        {
            let exact = match operator {
                Operator::Add => a.checked_add(b),
                Operator::Subtract => a.checked_sub(b),
                Operator::Multiply => a.checked_mul(b),
                Operator::Divide => a.checked_div(b),
            };
            return exact.filter(|it| i64::try_from(*it).is_ok()).map(Self::Int);
        }
        let (a, b) = (self.rounded(), other.rounded());
        Self::finite(match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
        })
    }
}
