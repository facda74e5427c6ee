//! A hold for a child that is unreachable or moving, as one flow sees it.

use crate::Seq;

/// What is known of the needs of children that have gone, and may be back.
#[derive(Clone, Copy, Debug)]
pub struct HeldFloor {
    /// They have what is before this.
    pub floor: Seq,
    /// Whether they went before they had said so, and may need more.
    pub is_tentative: bool,
}

impl HeldFloor {
    /// The needs of both.
    pub fn and(self, other: Self) -> Self {
        let is_tentative = self.is_tentative || other.is_tentative;
        Self { floor: self.floor.min(other.floor), is_tentative }
    }
}
