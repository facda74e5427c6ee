//! The plain evaluator. `None` is "not evaluable" throughout.
//!
//! Work that grows with the message is paid for from a budget, and a term that cannot pay is not
//! evaluable. A comparison with a literal costs no more than the literal is long, and is free: the
//! index relies on its result not depending on the other terms.

use super::{Comparison, Expression};
use crate::{MessageFields, message_fields::NoValue, view::ValueView};

const FIXED_STEPS: usize = 1 << 20;
const STEPS_PER_BYTE: usize = 8;

pub(super) fn evaluate(expression: &Expression, fields: &MessageFields<'_>) -> Option<bool> {
    let steps = fields.size().saturating_mul(STEPS_PER_BYTE).saturating_add(FIXED_STEPS);
    Evaluation { fields, budget: Budget(steps) }.truth(expression)
}

struct Evaluation<'e, 'a> {
    fields: &'e MessageFields<'a>,
    budget: Budget,
}

impl<'e> Evaluation<'e, '_> {
    fn truth(&mut self, expression: &'e Expression) -> Option<bool> {
        let is_literal = |side: &Expression| matches!(side, Expression::Literal(_));
        let mut free = Budget(usize::MAX);
        match expression {
            Expression::Or(terms) => any(terms.iter().map(|term| self.truth(term))),
            Expression::And(terms) => {
                any(terms.iter().map(|term| self.truth(term).map(|it| !it))).map(|it| !it)
            }
            Expression::Not(inner) => self.truth(inner).map(|it| !it),
            Expression::Exists(field) => match self.fields.get(field) {
                Ok(_) => Some(true),
                Err(NoValue::Missing) => Some(false),
                Err(NoValue::Unreadable) => None,
            },
            Expression::Compare(comparison, sides) => {
                let (left, right) = (self.value(&sides[0])?, self.value(&sides[1])?);
                let budget =
                    if sides.iter().any(is_literal) { &mut free } else { &mut self.budget };
                budget.compare(*comparison, left, right)
            }
            Expression::In(sides) => {
                let (wanted, list) = (self.value(&sides[0])?, self.value(&sides[1])?);
                let budget = if is_literal(&sides[1]) { &mut free } else { &mut self.budget };
                let ValueView::List(items) = list else { return None };
                // The whole list is charged first, because `any` would keep walking it after the
                // budget has run out.
                budget.spend(items.len())?;
                any(items.iter().map(|item| budget.equal(wanted, item)))
            }
            Expression::Like(text, glob) => {
                let ValueView::Text(text) = self.value(text)? else { return None };
                self.budget.spend(if glob.searches() { text.len() } else { 0 })?;
                Some(glob.matches(text))
            }
            Expression::Literal(_) | Expression::Field(_) | Expression::Arithmetic(..) => {
                if let ValueView::Bool(it) = self.value(expression)? {
                    Some(it)
                } else {
                    None
                }
            }
        }
    }

    fn value(&mut self, expression: &'e Expression) -> Option<ValueView<'e>> {
        Some(match expression {
            Expression::Literal(literal) => ValueView::of(literal),
            Expression::Field(field) => self.fields.get(field).ok()?,
            Expression::Arithmetic(first, rest) => {
                let mut number = |operand| match self.value(operand)? {
                    ValueView::Number(number) => Some(number),
                    _ => None,
                };
                let mut result = number(first)?;
                for (operator, operand) in rest {
                    result = result.apply(*operator, number(operand)?)?;
                }
                ValueView::Number(result)
            }
            _ => ValueView::Bool(self.truth(expression)?),
        })
    }
}

/// SQL's `or`.
fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut result = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => result = None,
        }
    }
    result
}

/// The steps that are left. One is a byte or an item looked at.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.checked_sub(steps)?;
        Some(())
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        a: ValueView<'_>,
        b: ValueView<'_>,
    ) -> Option<bool> {
        let mut order = || match (a, b) {
            (ValueView::Number(a), ValueView::Number(b)) => a.compare(b),
            (ValueView::Text(a), ValueView::Text(b)) => {
                self.spend(a.len().min(b.len())).map(|()| a.cmp(b))
            }
            _ => None,
        };
        Some(match comparison {
            Comparison::Equal => self.equal(a, b)?,
            Comparison::Unequal => !self.equal(a, b)?,
            Comparison::Less => order()?.is_lt(),
            Comparison::AtMost => order()?.is_le(),
            Comparison::Greater => order()?.is_gt(),
            Comparison::AtLeast => order()?.is_ge(),
        })
    }

    /// Not evaluable for different types, except that anything can be compared with null.
    fn equal(&mut self, a: ValueView<'_>, b: ValueView<'_>) -> Option<bool> {
        match (a, b) {
            (ValueView::Number(a), ValueView::Number(b)) => Some(a.compare(b)?.is_eq()),
            (ValueView::Null, _)
            | (_, ValueView::Null)
            | (ValueView::Bool(_), ValueView::Bool(_))
            | (ValueView::Text(_), ValueView::Text(_))
            | (ValueView::Bytes(_), ValueView::Bytes(_))
            | (ValueView::List(_), ValueView::List(_))
            | (ValueView::Map(_), ValueView::Map(_)) => self.same(a, b),
            _ => None,
        }
    }

    /// Inside a list or a map, different types merely differ.
    fn same(&mut self, a: ValueView<'_>, b: ValueView<'_>) -> Option<bool> {
        Some(match (a, b) {
            (ValueView::Null, ValueView::Null) => true,
            (ValueView::Bool(a), ValueView::Bool(b)) => a == b,
            (ValueView::Number(a), ValueView::Number(b)) => {
                a.compare(b).is_some_and(|it| it.is_eq())
            }
            (ValueView::Text(a), ValueView::Text(b)) => {
                self.same_bytes(a.as_bytes(), b.as_bytes())?
            }
            (ValueView::Bytes(a), ValueView::Bytes(b)) => self.same_bytes(a, b)?,
            (ValueView::List(a), ValueView::List(b)) if a.len() == b.len() => {
                self.spend(a.len())?;
                all_until_unknown(a.iter().zip(b.iter()).map(|(a, b)| self.same(a, b)))?
            }
            (ValueView::Map(a), ValueView::Map(b)) if a.len() == b.len() => {
                self.spend(a.len())?;
                all_until_unknown(a.iter().zip(b.iter()).map(|(a, b)| {
                    Some(self.same_bytes(a.0.as_bytes(), b.0.as_bytes())? && self.same(a.1, b.1)?)
                }))?
            }
            _ => false,
        })
    }

    fn same_bytes(&mut self, a: &[u8], b: &[u8]) -> Option<bool> {
        Some(a.len() == b.len() && self.spend(a.len()).map(|()| a == b)?)
    }
}

/// The first result that is not true, or else true.
fn all_until_unknown(mut results: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    results.find(|it| *it != Some(true)).unwrap_or(Some(true))
}
