//! A tuple, which is kept as its fields' bytes and read in place, and the id that a host gives it.

use std::{fmt, str::FromStr, time::Duration};

use bytes::Bytes;

use crate::{
    Error, Field,
    error::invalid,
    limits::{MAX_BYTES, MAX_FIELDS, MAX_TTL, limit_exceeded},
};

/// Makes a [`Tuple`] of values that convert to [`Field`]s.
///
/// ```
/// use rootcast_space::{Field, Type, tuple};
///
/// let letter = tuple!["letter", Type::String, Field::Json(r#"{"urgent": true}"#)];
/// assert_eq!(letter.get(0), Some(Field::String("letter")));
/// ```
#[macro_export]
macro_rules! tuple {
    ($($field:expr),* $(,)?) => {
        $crate::Tuple::new([$($crate::Field::from($field)),*])
    };
}

/// 1 to 256 fields, of 1 MiB in all. Clones are cheap.
///
/// It is displayed and parsed as a JSON array. Two are equal if their fields are, whatever their
/// times to live.
#[derive(Clone)]
pub struct Tuple {
    pub(crate) bytes: Bytes,
    pub(crate) ttl: Option<Duration>,
}

impl Tuple {
    /// Nothing is [checked](Self::check) until it is written.
    pub fn new<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> Self {
        let bytes = fields.into_iter().fold(Vec::new(), |bytes, field| field.append_to(bytes));
        Self { bytes: bytes.into(), ttl: None }
    }

    /// Has it deleted this long after it is written, by the host's clock.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Its time to live. For a tuple that was read, what was left of it then.
    pub fn ttl(&self) -> Option<Duration> {
        self.ttl
    }

    /// Its fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        fields(&self.bytes)
    }

    /// How many fields it has.
    pub fn len(&self) -> usize {
        self.fields().count()
    }

    /// Whether it has no field, and so cannot be written.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The field at `index`, from 0.
    pub fn get(&self, index: usize) -> Option<Field<'_>> {
        self.fields().nth(index)
    }

    /// Checks it as a write would.
    pub fn check(&self) -> Result<(), Error> {
        if self.bytes.len() > MAX_BYTES {
            return Err(limit_exceeded("the tuple is", "1 MiB"));
        } else if self.ttl > Some(MAX_TTL) {
            return Err(limit_exceeded("the time to live is", "100 years"));
        }
        let mut rest = &self.bytes[..];
        for number in 1..=MAX_FIELDS {
            let field =
                Field::take_from(&mut rest).ok_or_else(|| invalid("a tuple needs a field"))?;
            field.check().map_err(|why| invalid(format_args!("field {number}: {why}")))?;
            if rest.is_empty() {
                return Ok(());
            }
        }
        Err(limit_exceeded("the tuple's fields are", MAX_FIELDS))
    }
}

/// Names a tuple at its host. A later write has a higher one, whenever its transaction commits.
/// An update keeps it, and so does the tuple's copy in a new version.
///
/// It is displayed and parsed as a number, and converts to and from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TupleId(pub(crate) i64);

impl From<i64> for TupleId {
    fn from(number: i64) -> Self {
        Self(number)
    }
}

impl From<TupleId> for i64 {
    fn from(id: TupleId) -> Self {
        id.0
    }
}

impl fmt::Display for TupleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TupleId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse().map(Self).map_err(|_| invalid("a tuple's id is a whole number"))
    }
}

pub(crate) fn fields(mut bytes: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || Field::take_from(&mut bytes))
}

impl PartialEq for Tuple {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self.fields().zip(other.fields()).all(|(own, other)| own.equals(other))
    }
}

impl fmt::Debug for Tuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.fields()).finish()
    }
}
