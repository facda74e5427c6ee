//! Which of a relay's consumers set the pace of its upstream.
//!
//! The faster half of them do. So a flood waits at its publisher when the paths are the limit, and
//! one slow path holds nobody else back. A subscription that reads slowly sets the pace only where
//! nothing else wants the flow. Whoever falls behind asks for replays, and slows the publisher only
//! through the floor.

use serde::{Deserialize, Serialize};

use crate::Seq;

/// What sets the pace of a consumer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PacedBy {
    #[default]
    Path,
    /// A subscription that reads slowly.
    Reader,
    /// It passes the flow to nobody. The publisher's own subscriptions do not count.
    Nothing,
}

/// How far a consumer has been given the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pace {
    pub next: Seq,
    pub by: PacedBy,
}

impl Pace {
    /// The pace of some consumers together, of a flow that has come as far as `head`.
    pub fn of(consumers: impl Iterator<Item = Self> + Clone, head: Seq) -> Self {
        let paced_by = |by| consumers.clone().filter(move |it| it.by == by).map(|it| it.next);
        let on_paths = paced_by(PacedBy::Path);
        let count = on_paths.clone().count();
        if count == 0 {
            return match paced_by(PacedBy::Reader).max() {
                Some(next) => Self { next: next.min(head), by: PacedBy::Reader },
                None => Self { next: head, by: PacedBy::Nothing },
            };
        }
        let next = match on_paths.clone().filter(|next| *next >= head).count() * 2 >= count {
            true => head,
            false => *Vec::from_iter(on_paths).select_nth_unstable(count / 2).1,
        };
        Self { next, by: PacedBy::Path }
    }
}

#[cfg(test)]
mod tests {
    use super::{PacedBy::*, *};

    fn pace(consumers: &[(u64, PacedBy)]) -> (u64, PacedBy) {
        let pace =
            Pace::of(consumers.iter().map(|&(next, by)| Pace { next: Seq(next), by }), Seq(9));
        (pace.next.0, pace.by)
    }

    #[test]
    fn the_faster_half_sets_the_pace_and_slow_readers_only_when_alone() {
        assert_eq!(pace(&[(1, Nothing)]), (9, Nothing));
        assert_eq!(pace(&[(1, Path), (7, Path)]), (7, Path));
        assert_eq!(pace(&[(1, Path), (9, Path), (4, Path)]), (4, Path));
        assert_eq!(pace(&[(1, Reader), (8, Reader), (4, Path)]), (4, Path));
        assert_eq!(pace(&[(1, Reader), (8, Reader), (9, Nothing)]), (8, Reader));
        assert_eq!(pace(&[(20, Reader)]), (9, Reader), "a child may be ahead of its new parent");
    }
}
