//! The equalities in a constraint by which it can be looked up.

use std::borrow::Cow;

use serde::Serialize;

use crate::{
    Constraint, Facts,
    constraint::{Comparison, Expression},
    datum::Datum,
    field::Field,
    number::{Number, long_digits},
    view::View,
};

/// A scalar, in a form that is equal just when `==` is true.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key<'a> {
    Null,
    Bool(bool),
    Whole(i128),
    /// The digits of a whole number that is past 64 bits.
    Long(Cow<'a, str>),
    /// The bits of any other float.
    Float(u64),
    Text(Cow<'a, str>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Type {
    Null,
    Bool,
    Number,
    Text,
}

/// Sorted equalities of a field with a literal. While all are false, so is their constraint.
pub(super) struct Guard {
    pub(super) equalities: Vec<(Field, Key<'static>)>,
    /// The constraint is just their `or`.
    pub(super) is_whole: bool,
}

/// The fields and types of a guard, which alone decide whether all of it is evaluable.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Signature(Box<[(Field, Type)]>);

/// How many constraints are already found by an equality.
type Crowd<'a> = &'a dyn Fn(&Field, &Key<'static>) -> usize;

impl<'a> Key<'a> {
    pub(super) fn of(view: View<'a>) -> Option<Self> {
        Some(match view {
            View::Null => Self::Null,
            View::Bool(it) => Self::Bool(it),
            View::Number(Number::Int(it)) => Self::Whole(it),
            View::Number(Number::Long(it)) => Self::Long(it.into()),
            View::Number(Number::Float(it)) if it.is_nan() => return None,
            View::Number(Number::Float(it)) => match long_digits(it) {
                Some(digits) => Self::Long(digits.into()),
                None if it.fract() == 0.0 => Self::Whole(it as i128),
                None => Self::Float(it.to_bits()),
            },
            View::Text(it) => Self::Text(it.into()),
            View::Bytes(_) | View::List(_) | View::Map(_) => return None,
        })
    }

    fn into_owned(self) -> Key<'static> {
        match self {
            Self::Null => Key::Null,
            Self::Bool(it) => Key::Bool(it),
            Self::Whole(it) => Key::Whole(it),
            Self::Long(it) => Key::Long(it.into_owned().into()),
            Self::Float(it) => Key::Float(it),
            Self::Text(it) => Key::Text(it.into_owned().into()),
        }
    }

    fn kind(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Whole(_) | Self::Long(_) | Self::Float(_) => Type::Number,
            Self::Text(_) => Type::Text,
        }
    }
}

impl Guard {
    /// Of the terms of an `and` it takes the least crowded, so that many constraints such as
    /// `headers.kind == "move" and subject == "…"` do not all end up under their common term.
    pub(super) fn of(constraint: &Constraint, crowd: Crowd<'_>) -> Option<Self> {
        let mut guard = Self::within(constraint.expression(), crowd)?;
        guard.equalities.sort();
        guard.equalities.dedup();
        guard.equalities.shrink_to_fit();
        Some(guard)
    }

    fn within(expression: &Expression, crowd: Crowd<'_>) -> Option<Self> {
        use Expression::{Field, Literal};
        match expression {
            Expression::Compare(Comparison::Equal, sides) => match &**sides {
                [Field(field), Literal(it)] | [Literal(it), Field(field)] => {
                    Self::among(field, std::slice::from_ref(it))
                }
                _ => None,
            },
            Expression::In(sides) => match &**sides {
                [Field(field), Literal(list)] => Self::among(field, list.items()?),
                _ => None,
            },
            Expression::Or(terms) => {
                let mut all = Self { equalities: Vec::new(), is_whole: true };
                for term in terms {
                    let guard = Self::within(term, crowd)?;
                    all.equalities.extend(guard.equalities);
                    all.is_whole &= guard.is_whole;
                }
                Some(all)
            }
            Expression::And(terms) => {
                let guards = terms.iter().filter_map(|term| Self::within(term, crowd));
                let best = guards.min_by_key(|guard| {
                    guard.equalities.iter().map(|(field, key)| crowd(field, key)).max()
                })?;
                Some(Self { is_whole: false, ..best })
            }
            _ => None,
        }
    }

    fn among(field: &Field, literals: &[Datum<'_>]) -> Option<Self> {
        let equalities =
            literals.iter().map(|it| Some((field.clone(), Key::of(View::of(it))?.into_owned())));
        let equalities: Vec<_> = equalities.collect::<Option<_>>()?;
        (!equalities.is_empty()).then_some(Self { equalities, is_whole: true })
    }

    pub(super) fn signature(&self) -> Signature {
        let pairs = self.equalities.iter().map(|(field, key)| (field.clone(), key.kind()));
        let mut pairs = Vec::from_iter(pairs);
        pairs.dedup();
        Signature(pairs.into())
    }
}

impl Signature {
    /// Whether each equality of a guard with this signature is true or false.
    pub(super) fn is_evaluable(&self, facts: &Facts<'_>) -> bool {
        self.0.iter().all(|(field, wanted)| {
            facts.get(field).is_ok_and(|view| {
                let found = Key::of(view).map(|key| key.kind());
                *wanted == Type::Null || found == Some(Type::Null) || found == Some(*wanted)
            })
        })
    }
}
