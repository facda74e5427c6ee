//! A parsed constraint. Chains are flat, so the tree is only as deep as the text is nested.

use super::glob::Glob;
use crate::{datum::Datum, field::FieldPath, number::Operator};

#[derive(Debug)]
pub(crate) enum Expression {
    Literal(Datum<'static>),
    Field(FieldPath),
    /// From left to right.
    Arithmetic(Box<Expression>, Box<[(Operator, Expression)]>),
    Compare(Comparison, Box<[Expression; 2]>),
    /// An item and a list.
    In(Box<[Expression; 2]>),
    Like(Box<Expression>, Glob),
    Exists(FieldPath),
    Not(Box<Expression>),
    And(Box<[Expression]>),
    Or(Box<[Expression]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Expression {
    /// False if no message could make it true or false.
    pub(super) fn may_be_condition(&self) -> bool {
        match self {
            Self::Literal(literal) => matches!(literal, Datum::Bool(_)),
            Self::Field(field) => !field.root.is_text(),
            Self::Arithmetic(..) => false,
            _ => true,
        }
    }
}
