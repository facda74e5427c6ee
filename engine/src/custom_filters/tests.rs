//! A publisher's replica, fed with the rules of a real subscriber's filter.

use super::*;
use crate::{
    Envelope, Incarnation, MessageId, MessageNumber, NodeId, OpaqueRule, OpaqueRuleId,
    OutgoingMessage, Pattern, Rule, Settings, SubscriptionAddress, SubscriptionId,
};

const ME: (NodeId, Incarnation) = (NodeId::new(1), Incarnation(1));
const ADDRESS: SubscriptionAddress = SubscriptionAddress {
    node: NodeId::new(2),
    incarnation: ME.1,
    subscription: SubscriptionId(7),
};

/// A message's content is the edits that the trigger is to make.
type Edits = Vec<TriggerEdit>;

struct Registry;

impl CodeRegistry<Edits> for Registry {
    fn filter(&self, _: &NamedParameters) -> Option<SharedFilter<Edits>> {
        None
    }

    fn index(&self, _: &str) -> Option<Box<dyn IndexCode<Edits>>> {
        None
    }

    fn trigger(&self, _: &NamedParameters) -> Option<TriggerCode<Edits>> {
        Some(Box::new(|run| Some(TriggerRun { edits: run.content.clone(), ..run })))
    }

    fn has_triggers(&self) -> bool {
        true
    }
}

/// The subscriber's filter begins by passing the subject `edit`.
struct Pair {
    subscriber: FilterDefinition<Edits>,
    publisher: PublisherFilters<Edits>,
    last_rule: u64,
}

impl Pair {
    fn new() -> Self {
        let trigger = Some(NamedParameters { name: "t".into(), parameters: Vec::new() });
        let first = vec![EditStep::Values(ValuesOp::Add, "subject".into(), vec!["edit".into()])];
        let subscriber = FilterDefinition::new(None, trigger, 0, first, &Settings::lan()).unwrap();
        let publisher = PublisherFilters::new(ME, Box::new(Registry));
        let mut pair = Self { subscriber, publisher, last_rule: 0 };
        pair.sync();
        pair
    }

    fn rules(&self) -> Vec<Rule> {
        self.subscriber.predicates().into_iter().map(|predicate| predicate.rule).collect()
    }

    fn sync(&mut self) {
        self.list(self.rules());
    }

    /// Replaces the rules that the publisher has.
    fn list(&mut self, rules: Vec<Rule>) {
        let mut updates = Vec::from_iter((1..=self.last_rule).map(|id| (OpaqueRuleId(id), None)));
        for rule in rules {
            let Rule::Opaque(rule) = rule else { panic!("a trigger's rules are opaque") };
            let (pattern, address) = (Pattern::new("t").unwrap(), Some(ADDRESS));
            self.last_rule += 1;
            let rule = OpaqueRule { pattern, cares: None, rule, address, is_responder: false };
            updates.push((OpaqueRuleId(self.last_rule), Some(rule)));
        }
        self.publisher.apply_updates(updates);
        assert_eq!(self.publisher.check_invariants(), Ok(()));
    }

    /// The envelope of the message, unless the publisher rejects it.
    fn publish(&mut self, subject: &str, edits: Edits) -> Option<Envelope> {
        let envelope = Envelope { subject: Some(subject.into()), ..Envelope::default() }.encode();
        let message = OutgoingMessage { envelope: &envelope, ..OutgoingMessage::default() };
        let accept = |it: OutgoingMessage<'_>| {
            Ok(Envelope::decode(it.envelope).filter(|_| !it.verdicts.unwrap().passed.is_empty()))
        };
        self.publisher.publish("t", false, message, || edits, accept).unwrap()
    }

    fn passes(&mut self, subject: &str) -> bool {
        self.publish(subject, Vec::new()).is_some()
    }

    fn fire(&mut self, subject: &str, is_present: bool) -> Envelope {
        let edit = TriggerEdit::value("subject", &subject.into(), is_present).unwrap();
        self.publish("edit", vec![edit]).unwrap()
    }

    fn read(&mut self, envelope: &Envelope) {
        let id = MessageId { publisher: ME.0, incarnation: ME.1, number: MessageNumber(0) };
        let result = TriggerResult::find(envelope, ADDRESS).unwrap();
        self.subscriber.apply_trigger_result(id, result, &Settings::lan(), |_, _| Ok(())).unwrap();
    }
}

#[test]
fn a_trigger_edit_holds_until_it_is_acknowledged_and_then_the_subscribers_filter_does() {
    let mut pair = Pair::new();
    let [first, _, last] = [("a", true), ("b", true), ("c", true)].map(|it| pair.fire(it.0, it.1));
    pair.fire("a", false);
    pair.read(&first);
    pair.sync();
    assert_eq!([pair.passes("a"), pair.passes("b")], [false, true]);

    pair.read(&last);
    pair.sync();
    assert_eq!([pair.passes("b"), pair.passes("c")], [false, true]);
}

#[test]
fn a_replica_far_ahead_of_its_subscriber_stays_bounded_and_rejects_nothing() {
    let mut pair = Pair::new();
    let sent = Vec::from_iter((0..2000).map(|number| pair.fire(&number.to_string(), true)));
    for (read, is_past_limit) in [(0, true), (974, true), (975, false)] {
        pair.read(&sent[read]);
        pair.sync();
        assert_eq!(pair.passes("other"), is_past_limit);
    }
}

#[test]
fn an_unread_edit_outlasts_a_time_without_the_subscriptions_rules() {
    let mut pair = Pair::new();
    let sent = pair.fire("a", true);
    pair.list(Vec::new());
    pair.sync();
    // The subscriber may never read it, so the publisher leaves the decision to the subscriber.
    assert_eq!([pair.passes("a"), pair.passes("b")], [true, true]);
    pair.read(&sent);
    pair.sync();
    assert_eq!([pair.passes("a"), pair.passes("b")], [true, false]);
}

#[test]
fn an_older_version_of_the_filter_that_is_listed_for_a_time_does_not_stay() {
    let mut pair = Pair::new();
    let topics = |pair: &mut Pair, topic: &str| {
        let steps = vec![EditStep::Topics(vec![topic.into()])];
        pair.subscriber.edit(steps, &Settings::lan(), |_, _| Ok(())).unwrap();
        pair.rules()
    };
    let (old, new) = (topics(&mut pair, "elsewhere"), topics(&mut pair, "t"));
    pair.list([new, old.clone()].concat());
    assert!(pair.passes("edit"));

    let old_ids = (0..old.len() as u64).map(|back| OpaqueRuleId(pair.last_rule - back));
    pair.publisher.apply_updates(old_ids.map(|id| (id, None)).collect());
    assert_eq!([pair.passes("edit"), pair.passes("other")], [true, false]);
}
