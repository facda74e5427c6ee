//! A publisher's copy of the filter of one subscription that has a trigger.
//!
//! It is what the subscriber last told, with this publisher's amendments that the subscriber had not
//! read by then made again on top. So an amendment is never lost and never made twice.

use std::collections::{BTreeSet, HashMap, VecDeque};

use rootcast_engine::{HookId, Incarnation, NodeId, Pattern};
use rootcast_filter::{Constraint, Truth, decode_value};

use super::{Amendment, Firing, Head, Registry, registry::AnyTrigger};
use crate::{
    Content,
    filter::{Candidate, Clause, Clauses, Frame},
    guard::guarded,
};

const MAX_UNREAD: usize = 1024;

enum Change {
    Value(Clause, bool),
    Update(Vec<u8>),
}

#[derive(Default)]
pub(super) struct Mirror {
    /// All that the subscription has at this node.
    pub(super) hooks: BTreeSet<HookId>,
    /// How many of those are heads: one for each pattern.
    pub(super) heads: usize,
    head: Option<Head>,
    trigger: Option<AnyTrigger>,
    /// `None` if it is a custom filter that this node cannot run.
    frame: Option<Frame>,
    /// The clauses that the subscriber has told of, each with the number of its hooks.
    told: HashMap<Clause, usize>,
    /// What the latest unread amendment of a clause made of it, and how many there are.
    amended: HashMap<Clause, (bool, usize)>,
    clauses: Clauses,
    /// With the numbers of their notes, the oldest first.
    unread: VecDeque<(u64, Change)>,
    /// The number of the last note that was let go unread, until the subscriber is past it.
    forgotten: Option<u64>,
}

impl Mirror {
    pub(super) fn set_head(&mut self, head: Head, me: (NodeId, Incarnation), registry: &Registry) {
        if self.head.as_ref() == Some(&head) {
            return;
        }
        if self.head.is_none() {
            self.trigger = registry.trigger(&head.trigger);
        }
        let read =
            head.applied.iter().find(|stamp| stamp.publisher == me).map(|stamp| stamp.number);
        while self.unread.front().is_some_and(|(number, _)| Some(*number) <= read) {
            self.drop_oldest();
        }
        self.forgotten.take_if(|number| Some(*number) <= read);

        let topics = head.topics.iter().filter_map(|text| Pattern::new(text).ok()).collect();
        let custom = head.custom.as_ref().map(|told| registry.told(told).ok_or(())).transpose();
        self.frame = custom.ok().map(|custom| Frame { is_open: head.is_open, topics, custom });
        self.head = Some(head);
        self.unread.iter().for_each(|(_, change)| change.make(&mut self.frame));
    }

    pub(super) fn tell_clause(&mut self, clause: &Clause, change: isize) {
        match self.told.remove(clause).unwrap_or(0).saturating_add_signed(change) {
            0 => {}
            count => drop(self.told.insert(clause.clone(), count)),
        }
        self.refresh(clause);
    }

    pub(super) fn session(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.session)
    }

    /// Whether the subscriber may want what [`matches`](Self::matches) rejects.
    pub(super) fn is_unsure(&self) -> bool {
        self.frame.is_none() || self.forgotten.is_some()
    }

    pub(super) fn matches(&self, candidate: &Candidate<'_>) -> bool {
        let truth = self.frame.as_ref().map(|frame| frame.evaluate(&self.clauses, candidate));
        truth == Some(Truth::True)
    }

    pub(super) fn has_trigger(&self) -> bool {
        self.trigger.is_some()
    }

    /// Runs the trigger. What it did is yet to be [made](Self::amend).
    pub(super) fn fire<'a>(
        &self,
        topic: &'a str,
        subscriber: NodeId,
        content: &Content,
    ) -> Option<Firing<'a>> {
        let trigger = self.trigger.as_ref()?;
        let mut firing = Firing {
            topic,
            subscriber: crate::NodeId(subscriber),
            content: content.clone(),
            is_replaced: false,
            custom: self.frame.as_ref()?.custom.clone(),
            amendments: Vec::new(),
        };
        guarded("a trigger", || trigger(&mut firing))?;
        Some(firing)
    }

    /// The message that carries these amendments has been published.
    pub(super) fn amend(&mut self, number: u64, amendments: Vec<Amendment>) {
        for change in amendments.into_iter().filter_map(Change::new) {
            if self.unread.len() == MAX_UNREAD {
                self.forgotten = self.drop_oldest();
            }
            change.make(&mut self.frame);
            if let Change::Value(clause, is_present) = &change {
                let entry = self.amended.entry(clause.clone()).or_default();
                *entry = (*is_present, entry.1 + 1);
                self.refresh(clause);
            }
            self.unread.push_back((number, change));
        }
    }

    fn drop_oldest(&mut self) -> Option<u64> {
        let (number, change) = self.unread.pop_front()?;
        if let Change::Value(clause, _) = change {
            match self.amended.get_mut(&clause) {
                Some((_, count @ 2..)) => *count -= 1,
                _ => drop(self.amended.remove(&clause)),
            }
            self.refresh(&clause);
        }
        Some(number)
    }

    fn refresh(&mut self, clause: &Clause) {
        let amended = self.amended.get(clause).map(|(is_present, _)| *is_present);
        self.clauses.set(clause, amended.unwrap_or_else(|| self.told.contains_key(clause)));
    }
}

impl Change {
    fn new(amendment: Amendment) -> Option<Self> {
        Some(match amendment {
            Amendment::Update(update) => Self::Update(update),
            Amendment::Value { field, value, is_present } => {
                let constraint = Constraint::equals(&field, &decode_value(&value)?).ok()?;
                Self::Value(Clause { constraint, is_value: true }, is_present)
            }
        })
    }

    /// Does to the frame what the subscriber's edit will.
    fn make(&self, frame: &mut Option<Frame>) {
        let Some(frame) = frame else { return };
        match (self, &mut frame.custom) {
            (Self::Update(update), Some(custom)) => {
                *custom = custom.updated(update).unwrap_or_else(|_| custom.clone());
            }
            _ => frame.is_open = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use rootcast_engine::Envelope;
    use rootcast_filter::encode_value;

    use super::*;
    use crate::custom::{Named, Stamp};

    const ME: (NodeId, Incarnation) = (NodeId::new(1), Incarnation(1));

    fn hear(mirror: &mut Mirror, read: u64) {
        let trigger = Named { name: "t".into(), parameters: Vec::new() };
        let (applied, topics) = (vec![Stamp { publisher: ME, number: read }], Vec::new());
        let head = Head { trigger, session: 0, applied, is_open: false, topics, custom: None };
        mirror.set_head(head, ME, &Registry::default());
    }

    fn set(mirror: &mut Mirror, number: u64, subject: &str, is_present: bool) {
        let (field, value) = ("subject".into(), encode_value(&subject.into()).unwrap());
        mirror.amend(number, vec![Amendment::Value { field, value, is_present }]);
    }

    fn passes(mirror: &Mirror, subject: &str) -> bool {
        let envelope = Envelope { subject: Some(subject.into()), ..Envelope::default() };
        let (content, facts) = (&Content::default(), envelope.facts("t", ME.0, &[]));
        mirror.matches(&Candidate { topic: "t", content, facts })
    }

    #[test]
    fn an_amendment_holds_until_the_subscriber_has_read_it_and_then_its_word_does() {
        let mirror = &mut Mirror::default();
        hear(mirror, 0);
        set(mirror, 1, "a", true);
        set(mirror, 2, "b", true);
        set(mirror, 3, "a", false);

        let constraint = Constraint::equals("subject", &"a".into()).unwrap();
        mirror.tell_clause(&Clause { constraint, is_value: true }, 1);
        hear(mirror, 1);
        assert_eq!([passes(mirror, "a"), passes(mirror, "b")], [false, true]);

        hear(mirror, 3);
        assert_eq!([passes(mirror, "a"), passes(mirror, "b")], [true, false]);
        assert!(mirror.amended.is_empty());
    }

    #[test]
    fn a_mirror_far_ahead_of_its_subscriber_stays_bounded_and_rejects_nothing() {
        let mirror = &mut Mirror::default();
        hear(mirror, 0);
        (1..=2000).for_each(|number| set(mirror, number, &number.to_string(), true));
        assert_eq!((mirror.amended.len(), mirror.is_unsure()), (MAX_UNREAD, true));
        hear(mirror, 975);
        assert!(mirror.is_unsure());
        hear(mirror, 976);
        assert!(!mirror.is_unsure());
    }
}
