//! One name for the constraints that are not evaluable together.

use serde::{Deserialize, Serialize};

use super::equality::{Guard, Signature};
use crate::{Constraint, Pattern};

/// Names the entries that are not evaluable together, so that those are reported once and not each.
///
/// It is a hash, the same on every node, of the pattern and the constraint. For a plain equality,
/// an `in` with a literal list and an `or` of such, the fields and the literals' types stand in for
/// the constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shape(pub u64);

#[derive(Serialize)]
enum Basis<'a> {
    Text(&'a str),
    Signature(Signature),
}

impl Shape {
    /// The shape under which the index reports this constraint on this pattern.
    pub fn of(pattern: &Pattern, constraint: &Constraint) -> Self {
        Self::given(pattern, constraint, Guard::of(constraint, &|_, _| 0).as_ref())
    }

    pub(super) fn given(pattern: &Pattern, constraint: &Constraint, guard: Option<&Guard>) -> Self {
        let basis = match guard {
            Some(guard) if guard.is_whole => Basis::Signature(guard.signature()),
            _ => Basis::Text(constraint.as_str()),
        };
        let bytes = postcard::to_allocvec(&(pattern.as_str(), basis))
            .expect("strings and slices know their lengths");
        let hash = blake3::hash(&bytes);
        Self(u64::from_le_bytes(std::array::from_fn(|place| hash.as_bytes()[place])))
    }
}
