//! Constraints: conditions on a message, as `docs/constraints.md` describes them.

mod evaluation;
mod expression;
mod glob;
mod parser;
mod tokens;

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

pub(crate) use expression::{Comparison, Expression};

use crate::{MessageFields, Value};

/// The name of the grammar that constraints are written in.
pub const GRAMMAR: &str = "rootcast-constraint-1";

pub(crate) const MAX_BYTES: usize = 4 << 10;
const MAX_DEPTH: usize = 32;

/// A condition on a message, such as `headers.region == "eu" and body.temp > 30.5`.
///
/// It is cheap to clone. Two constraints are equal if their texts are.
#[derive(Clone)]
pub struct Constraint(Arc<ParsedConstraint>);

struct ParsedConstraint {
    text: Box<str>,
    expression: Expression,
}

/// A constraint is malformed, too long or too deep.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at character {position}: {reason}")]
pub struct ConstraintError {
    /// Where, in characters from 1.
    pub position: usize,
    /// What is wrong there.
    pub reason: String,
}

/// What a constraint says of a message, in three-valued logic as in SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Truth {
    /// The message passes.
    True,
    /// It does not.
    False,
    /// It does not either: a field is missing or of the wrong type, or the body is no JSON.
    NotEvaluable,
}

impl ConstraintError {
    fn at(text: &str, offset: usize, reason: impl Into<String>) -> Self {
        let position = text[..text.floor_char_boundary(offset)].chars().count() + 1;
        Self { position, reason: reason.into() }
    }
}

impl Constraint {
    /// Reads a constraint of at most 4 KiB that is nested at most 32 deep.
    pub fn parse(text: &str) -> Result<Self, ConstraintError> {
        let expression = parser::constraint(text)?;
        Ok(Self(Arc::new(ParsedConstraint { text: text.into(), expression })))
    }

    /// `field == value`, with the value quoted so that nothing in it is taken for syntax.
    ///
    /// It fails if `field` is not a field, or if the value has no literal: bytes, a set, a map, or
    /// a float that is not finite.
    pub fn equals(field: &str, value: &Value) -> Result<Self, ConstraintError> {
        parser::field(field)?;
        let mut text = format!("{field} == ");
        match write_literal(&mut text, value, 0) {
            Ok(()) => Self::parse(&text),
            Err(reason) => Err(ConstraintError::at(&text, text.len(), reason)),
        }
    }

    /// As it was given.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The cost is at most linear in the constraint plus the message.
    pub fn evaluate(&self, fields: &MessageFields<'_>) -> Truth {
        match evaluation::evaluate(self.expression(), fields) {
            Some(true) => Truth::True,
            Some(false) => Truth::False,
            None => Truth::NotEvaluable,
        }
    }

    pub(crate) fn expression(&self) -> &Expression {
        &self.0.expression
    }
}

fn too_deep() -> String {
    format!("a constraint may be nested at most {MAX_DEPTH} deep")
}

fn write_literal(text: &mut String, value: &Value, depth: usize) -> Result<(), String> {
    match value {
        Value::List(_) if depth == MAX_DEPTH => return Err(too_deep()),
        Value::List(items) => {
            text.push('[');
            for (position, item) in items.iter().enumerate() {
                text.push_str(if position == 0 { "" } else { ", " });
                write_literal(text, item, depth + 1)?;
            }
            text.push(']');
        }
        Value::Bytes(_) | Value::Set(_) | Value::Map(_) => {
            return Err("bytes, sets and maps cannot be written in a constraint".into());
        }
        Value::Float(float) if !float.is_finite() => {
            return Err(format!("{float} cannot be written in a constraint"));
        }
        _ => text.push_str(&serde_json::to_string(value).map_err(|error| error.to_string())?),
    }
    Ok(())
}

impl fmt::Display for Constraint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Constraint").field(&self.as_str()).finish()
    }
}

impl PartialEq for Constraint {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Constraint {}

impl PartialOrd for Constraint {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Constraint {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl Hash for Constraint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}
