//! What a call asks of a tuple.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Field, TupleId, Type, bounded,
    error::invalid,
    limits::{MAX_BYTES, MAX_FIELDS, OVERHEAD, limit_exceeded},
};

/// Makes a [`Template`] of values, [`Type`]s and [`Match`]es.
///
/// ```
/// use rootcast_space::{Match, Type, template, tuple};
///
/// let wanted = template![Type::String, Match::wildcard(), Match::between(5, 10)];
/// assert!(wanted.matches(&tuple!["a", 7]) && wanted.matches(&tuple!["a", true, 10]));
/// assert!(template![].matches(&tuple![1.5]));
/// ```
#[macro_export]
macro_rules! template {
    ($($field:expr),* $(,)?) => {
        $crate::Template::new([$($crate::Match::from($field)),*])
    };
}

/// What a tuple's fields must be, one by one. The empty template matches every tuple.
///
/// It has the limits of a tuple, and is parsed from a JSON array.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub(crate) WireTemplate);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WireTemplate {
    #[serde(deserialize_with = "bounded::fields")]
    pub terms: Vec<Term>,
    pub id: Option<i64>,
    pub wants_oldest: bool,
}

/// What one field must be. A value converts to one that matches just that, and a [`Type`] to one
/// that matches any value of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Match(pub(crate) Term);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Term {
    Value(Operand),
    Type(Type),
    Range(Option<Operand>, Option<Operand>),
    Glob(String),
    Not(Operand),
    Wildcard,
}

/// One field's bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Operand(Bytes);

impl Operand {
    pub fn new<'a>(field: impl Into<Field<'a>>) -> Self {
        Self(field.into().append_to(Vec::new()).into())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Malformed bytes from the network decode as a blank, which validation then refuses.
    pub fn field(&self) -> Field<'_> {
        Field::take_from(&mut &self.0[..]).unwrap_or(Field::Blank(Type::Bool))
    }
}

impl<'a, T: Into<Field<'a>>> From<T> for Match {
    fn from(value: T) -> Self {
        match value.into() {
            Field::Blank(kind) => Self(Term::Type(kind)),
            value => Self(Term::Value(Operand::new(value))),
        }
    }
}

impl Match {
    /// A value from `min` to `max`, both included. They are of one type, and not JSON or XML.
    pub fn between<'a>(min: impl Into<Field<'a>>, max: impl Into<Field<'a>>) -> Self {
        Self(Term::Range(Some(Operand::new(min)), Some(Operand::new(max))))
    }

    /// A value of the same type that is not less.
    pub fn at_least<'a>(min: impl Into<Field<'a>>) -> Self {
        Self(Term::Range(Some(Operand::new(min)), None))
    }

    /// A value of the same type that is not greater.
    pub fn at_most<'a>(max: impl Into<Field<'a>>) -> Self {
        Self(Term::Range(None, Some(Operand::new(max))))
    }

    /// A string, where each `*` stands for any text. No other character is special.
    pub fn glob(glob: impl Into<String>) -> Self {
        Self(Term::Glob(glob.into()))
    }

    /// Any one field, of any type, but this value.
    pub fn not<'a>(value: impl Into<Field<'a>>) -> Self {
        Self(Term::Not(Operand::new(value)))
    }

    /// Any number of fields of any types, or none. It is not "any one field": for that, give the
    /// field's [`Type`]. The string `"*"` is no wildcard either, and matches only itself.
    pub fn wildcard() -> Self {
        Self(Term::Wildcard)
    }
}

impl Template {
    /// Nothing is [checked](Self::check) until it is used.
    pub fn new(fields: impl IntoIterator<Item = Match>) -> Self {
        Self(WireTemplate {
            terms: fields.into_iter().map(|it| it.0).collect(),
            ..WireTemplate::default()
        })
    }

    /// Matches the one tuple with this id.
    pub fn by_id(id: TupleId) -> Self {
        Self(WireTemplate::by_id(id.0))
    }

    /// Where one match is wanted, gives the one that was written first and not one at random.
    #[must_use]
    pub fn first(self) -> Self {
        Self(WireTemplate { wants_oldest: true, ..self.0 })
    }

    /// Whether a tuple's fields match. A tuple alone has no id, so that is not looked at.
    pub fn matches(&self, tuple: &crate::Tuple) -> bool {
        self.0.matches_fields(&tuple.bytes)
    }

    /// Checks it as a call would.
    pub fn check(&self) -> Result<(), Error> {
        self.0.check()
    }
}

impl WireTemplate {
    pub fn by_id(id: i64) -> Self {
        Self { id: Some(id), ..Self::default() }
    }

    pub fn check(&self) -> Result<(), Error> {
        if self.terms.len() > MAX_FIELDS {
            return Err(limit_exceeded("the template's fields are", MAX_FIELDS));
        } else if self.terms.iter().map(Term::size).sum::<usize>() > MAX_BYTES {
            return Err(limit_exceeded("the template is", "1 MiB"));
        }
        self.terms.iter().zip(1..).try_for_each(|(term, number)| {
            term.check().map_err(|why| invalid(format_args!("field {number}: {why}")))
        })
    }

    /// The memory that it counts for while a host keeps it.
    pub fn size(&self) -> usize {
        self.terms.iter().map(|term| term.size() + 2 * OVERHEAD).sum()
    }
}

impl Term {
    fn operands(&self) -> impl Iterator<Item = &Operand> {
        let operands = match self {
            Self::Value(value) | Self::Not(value) => [Some(value), None],
            Self::Range(min, max) => [min.as_ref(), max.as_ref()],
            Self::Type(_) | Self::Glob(_) | Self::Wildcard => [None, None],
        };
        operands.into_iter().flatten()
    }

    pub fn size(&self) -> usize {
        let glob = if let Self::Glob(glob) = self { glob.len() } else { 0 };
        glob + self.operands().map(Operand::size).sum::<usize>()
    }

    /// The type of all that it matches, if there is just one.
    pub fn kind(&self) -> Option<Type> {
        match self {
            Self::Type(kind) => Some(*kind),
            Self::Glob(_) => Some(Type::String),
            Self::Value(_) | Self::Range(..) => Some(self.operands().next()?.field().kind()),
            Self::Not(_) | Self::Wildcard => None,
        }
    }

    fn check(&self) -> Result<(), String> {
        let values = Vec::from_iter(self.operands().map(Operand::field));
        if values.iter().any(|value| matches!(value, Field::Blank(_))) {
            return Err("a value is needed here, not a type".into());
        }
        values.iter().try_for_each(|value| value.check())?;
        let order = values.first().zip(values.last()).and_then(|(min, max)| min.order(*max));
        match (self, order) {
            (Self::Range(..), None) => Err("bounds are of one type, and not JSON or XML".into()),
            _ => Ok(()),
        }
    }
}
