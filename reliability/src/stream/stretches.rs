//! The positions of a stream for which a node has counted itself. Its subscriptions read at their own
//! paces, and each message counts once, whichever of them gets it first.

use std::{collections::BTreeMap, ops::Range};

use crate::Seq;

#[derive(Debug, Default)]
pub(super) struct Stretches {
    /// Nothing before this is to be counted any more.
    closed: Seq,
    /// The start and the end of each stretch after that. None touches the next.
    ahead: BTreeMap<Seq, Seq>,
    end: Seq,
}

impl Stretches {
    pub fn up_to(end: Seq) -> Self {
        Self { closed: end, ahead: BTreeMap::new(), end }
    }

    /// The end of the last stretch.
    pub fn end(&self) -> Seq {
        self.end
    }

    /// Adds the range of a batch, and returns whether it is new.
    pub fn insert(&mut self, range: Range<Seq>) -> bool {
        let before = self.ahead.range(..=range.start).next_back().map(|(start, end)| *start..*end);
        if range.end <= self.closed || before.as_ref().is_some_and(|it| range.end <= it.end) {
            return false;
        }
        self.end = self.end.max(range.end);
        let end = self.ahead.remove(&range.end).unwrap_or(range.end);
        if range.start <= self.closed {
            self.closed = end;
        } else {
            let start =
                before.filter(|it| it.end == range.start).map_or(range.start, |it| it.start);
            self.ahead.insert(start, end);
        }
        true
    }

    /// No subscription will read before `position` any more.
    pub fn close_before(&mut self, position: Seq) {
        self.closed = self.closed.max(position);
        while let Some(first) = self.ahead.first_entry().filter(|it| *it.key() <= self.closed) {
            self.closed = self.closed.max(first.remove());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_range_is_new_once_in_any_order_and_neighbours_merge() {
        let mut stretches = Stretches::default();
        let range = |start: u64| Seq(start)..Seq(start + 2);
        for start in [4, 10, 6, 0, 8, 2] {
            assert!(stretches.insert(range(start)) && !stretches.insert(range(start)), "{start}");
        }
        assert_eq!((stretches.closed, stretches.ahead.len()), (Seq(12), 0));

        assert!(stretches.insert(range(20)));
        stretches.close_before(Seq(20));
        assert!(!stretches.insert(range(14)) && stretches.ahead.is_empty());
        assert_eq!(stretches.end(), Seq(22));
    }
}
