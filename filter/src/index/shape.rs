//! One name for the constraints that are not evaluable together.

use serde::{Deserialize, Serialize};

use super::equality::{EqualityGuard, GuardSignature};
use crate::{Constraint, Pattern};

/// Identifies constraints that are always not evaluable together, so that one report covers them all.
///
/// It is a hash, the same on every node, of the pattern and the constraint. For a plain equality,
/// an `in` with a literal list and an `or` of such, the fields and the literals' types stand in for
/// the constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConstraintShape(pub u64);

#[derive(Serialize)]
enum ShapeInput<'a> {
    Text(&'a str),
    Signature(GuardSignature),
}

impl ConstraintShape {
    /// The shape under which the index reports this constraint on this pattern.
    pub fn of(pattern: &Pattern, constraint: &Constraint) -> Self {
        Self::given(pattern, constraint, EqualityGuard::of(constraint, &|_, _| 0).as_ref())
    }

    pub(super) fn given(
        pattern: &Pattern,
        constraint: &Constraint,
        guard: Option<&EqualityGuard>,
    ) -> Self {
        let input = match guard {
            Some(guard) if guard.is_whole => ShapeInput::Signature(guard.signature()),
            _ => ShapeInput::Text(constraint.as_str()),
        };
        let bytes = postcard::to_allocvec(&(pattern.as_str(), input))
            .expect("strings and slices know their lengths");
        let hash = blake3::hash(&bytes);
        Self(u64::from_le_bytes(std::array::from_fn(|position| hash.as_bytes()[position])))
    }
}
