//! The equalities in a constraint by which it can be looked up.

use std::borrow::Cow;

use serde::Serialize;

use crate::{
    Constraint, MessageFields,
    constraint::{Comparison, Expression},
    datum::Datum,
    field::FieldPath,
    number::{Number, long_digits},
    view::ValueView,
};

/// A scalar, in a form that is equal just when `==` is true.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum EqualityKey<'a> {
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
enum ScalarType {
    Null,
    Bool,
    Number,
    Text,
}

/// A necessary condition of a constraint: sorted `field == literal` tests. If all of them are
/// false, so is the constraint.
pub(super) struct EqualityGuard {
    pub(super) equalities: Vec<(FieldPath, EqualityKey<'static>)>,
    /// Whether the constraint is exactly the `or` of these equalities, so that a hit needs no
    /// evaluation.
    pub(super) is_whole: bool,
}

/// The fields and types of a guard, which alone decide whether all of it is evaluable.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct GuardSignature(Box<[(FieldPath, ScalarType)]>);

/// How many constraints are already found by an equality.
type BucketSize<'a> = &'a dyn Fn(&FieldPath, &EqualityKey<'static>) -> usize;

impl<'a> EqualityKey<'a> {
    pub(super) fn of(view: ValueView<'a>) -> Option<Self> {
        Some(match view {
            ValueView::Null => Self::Null,
            ValueView::Bool(it) => Self::Bool(it),
            ValueView::Number(Number::Int(it)) => Self::Whole(it),
            ValueView::Number(Number::Long(it)) => Self::Long(it.into()),
            ValueView::Number(Number::Float(it)) if it.is_nan() => return None,
            ValueView::Number(Number::Float(it)) => match long_digits(it) {
                Some(digits) => Self::Long(digits.into()),
                None if it.fract() == 0.0 => Self::Whole(it as i128),
                None => Self::Float(it.to_bits()),
            },
            ValueView::Text(it) => Self::Text(it.into()),
            ValueView::Bytes(_) | ValueView::List(_) | ValueView::Map(_) => return None,
        })
    }

    fn into_owned(self) -> EqualityKey<'static> {
        match self {
            Self::Null => EqualityKey::Null,
            Self::Bool(it) => EqualityKey::Bool(it),
            Self::Whole(it) => EqualityKey::Whole(it),
            Self::Long(it) => EqualityKey::Long(it.into_owned().into()),
            Self::Float(it) => EqualityKey::Float(it),
            Self::Text(it) => EqualityKey::Text(it.into_owned().into()),
        }
    }

    fn kind(&self) -> ScalarType {
        match self {
            Self::Null => ScalarType::Null,
            Self::Bool(_) => ScalarType::Bool,
            Self::Whole(_) | Self::Long(_) | Self::Float(_) => ScalarType::Number,
            Self::Text(_) => ScalarType::Text,
        }
    }
}

impl EqualityGuard {
    /// Of the terms of an `and` it takes the one with the smallest bucket, so that constraints such as
    /// `headers.kind == "move" and subject == "…"` do not all end up under their common term.
    pub(super) fn of(constraint: &Constraint, bucket_size: BucketSize<'_>) -> Option<Self> {
        let mut guard = Self::within(constraint.expression(), bucket_size)?;
        guard.equalities.sort();
        guard.equalities.dedup();
        guard.equalities.shrink_to_fit();
        Some(guard)
    }

    fn within(expression: &Expression, bucket_size: BucketSize<'_>) -> Option<Self> {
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
                    let guard = Self::within(term, bucket_size)?;
                    all.equalities.extend(guard.equalities);
                    all.is_whole &= guard.is_whole;
                }
                Some(all)
            }
            Expression::And(terms) => {
                let guards = terms.iter().filter_map(|term| Self::within(term, bucket_size));
                let best = guards.min_by_key(|guard| {
                    guard.equalities.iter().map(|(field, key)| bucket_size(field, key)).max()
                })?;
                Some(Self { is_whole: false, ..best })
            }
            _ => None,
        }
    }

    fn among(field: &FieldPath, literals: &[Datum<'_>]) -> Option<Self> {
        let equalities = literals
            .iter()
            .map(|it| Some((field.clone(), EqualityKey::of(ValueView::of(it))?.into_owned())));
        let equalities: Vec<_> = equalities.collect::<Option<_>>()?;
        (!equalities.is_empty()).then_some(Self { equalities, is_whole: true })
    }

    pub(super) fn signature(&self) -> GuardSignature {
        let pairs = self.equalities.iter().map(|(field, key)| (field.clone(), key.kind()));
        let mut pairs = Vec::from_iter(pairs);
        pairs.dedup();
        GuardSignature(pairs.into())
    }
}

impl GuardSignature {
    /// Whether each equality of a guard with this signature is true or false.
    pub(super) fn is_evaluable(&self, fields: &MessageFields<'_>) -> bool {
        self.0.iter().all(|(field, wanted)| {
            fields.get(field).is_ok_and(|view| {
                let found = EqualityKey::of(view).map(|key| key.kind());
                *wanted == ScalarType::Null
                    || found == Some(ScalarType::Null)
                    || found == Some(*wanted)
            })
        })
    }
}
