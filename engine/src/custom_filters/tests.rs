//! A publisher's replica, fed with the rules of a real subscriber's filter.

use super::*;
use crate::{
    Envelope, Incarnation, MessageId, MessageNumber, NodeId, OpaqueRule, OpaqueRuleId,
    OutgoingMessage, Pattern, Refusal, Rule, Settings, SubscriptionAddress, SubscriptionId,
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
    address: SubscriptionAddress,
    last_rule: u64,
}

impl Pair {
    fn new() -> Self {
        let trigger = Some(NamedParameters { name: "t".into(), parameters: Vec::new() });
        let first = vec![EditStep::Values(ValuesOp::Add, "subject".into(), vec!["edit".into()])];
        let subscriber = FilterDefinition::new(None, trigger, 0, first, &Settings::lan()).unwrap();
        let publisher = PublisherFilters::new(ME, Box::new(Registry));
        let mut pair = Self { subscriber, publisher, address: ADDRESS, last_rule: 0 };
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
            let (pattern, address) = (Pattern::new("t").unwrap(), Some(self.address));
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

    /// Whether the subscriber gets the message.
    fn read(&mut self, envelope: &Envelope) -> bool {
        let id = MessageId { publisher: ME.0, incarnation: ME.1, number: MessageNumber(0) };
        let results = TriggerResult::find_all(envelope, self.address);
        let is_admitted = results.iter().any(TriggerResult::admits_message);
        for result in results {
            let settings = &Settings::lan();
            self.subscriber.apply_trigger_result(id, result, settings, |_, _| Ok(())).unwrap();
        }
        let edits = Vec::new();
        let input = FilterInput::new("t", ME.0, envelope, &[], &edits);
        is_admitted || self.subscriber.evaluate(&input) == Truth::True
    }

    /// Whether a message reaches the subscriber and passes there. The publisher gets the new rules.
    fn delivers(&mut self, subject: &str) -> bool {
        let is_delivered = self.publish(subject, Vec::new()).is_some_and(|it| self.read(&it));
        self.sync();
        is_delivered
    }

    /// Whether the trigger runs on a message, which is then not published.
    fn would_fire(&mut self, subject: &str) -> bool {
        let envelope = Envelope { subject: Some(subject.into()), ..Envelope::default() }.encode();
        let message = OutgoingMessage { envelope: &envelope, ..OutgoingMessage::default() };
        let mut has_fired = false;
        let accept = |it: OutgoingMessage<'_>| {
            let results = TriggerResult::find_all(&Envelope::decode(it.envelope).unwrap(), ADDRESS);
            has_fired = results.iter().any(TriggerResult::admits_message);
            Err::<(), _>(Refusal::Full)
        };
        let edits = || vec![TriggerEdit::Update(Vec::new())];
        self.publisher.publish("t", false, message, edits, accept).unwrap_err();
        has_fired
    }

    /// A pair whose filter also passes `a`, and which is in step.
    fn with_a() -> Self {
        let mut pair = Self::new();
        let sent = pair.fire("a", true);
        pair.read(&sent);
        pair.sync();
        pair
    }
}

#[test]
fn a_trigger_edit_holds_until_it_is_acknowledged_and_then_the_subscribers_filter_does() {
    let mut pair = Pair::new();
    let [first, _, last] = [("a", true), ("b", true), ("c", true)].map(|it| pair.fire(it.0, it.1));
    pair.fire("a", false);
    pair.read(&first);
    pair.sync();
    assert_eq!([pair.would_fire("a"), pair.would_fire("b")], [false, true]);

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

#[test]
fn the_trigger_runs_by_the_newest_listed_version_in_whichever_order_they_came() {
    for is_newest_first in [false, true] {
        let mut pair = Pair::new();
        let mut versions = ["elsewhere", "t"].map(|topic| {
            let steps = vec![EditStep::Topics(vec![topic.into()])];
            pair.subscriber.edit(steps, &Settings::lan(), |_, _| Ok(())).unwrap();
            pair.rules()
        });
        pair.list(versions[0].clone());
        versions.rotate_left(is_newest_first.into());
        pair.list(versions.concat());
        assert!(pair.would_fire("edit"));
    }
}

#[test]
fn a_removal_that_is_lost_drops_no_message_and_ends_with_the_next_one_read() {
    for goes_dormant in [false, true] {
        let mut pair = Pair::with_a();
        pair.fire("a", false);
        if goes_dormant {
            pair.list(Vec::new());
            pair.sync();
        }
        assert!(pair.delivers("a"));
        assert_eq!([pair.would_fire("a"), pair.passes("other")], [true, false]);
    }
}

#[test]
fn an_addition_that_is_lost_ends_with_the_next_message_read() {
    let mut pair = Pair::new();
    pair.fire("a", true);
    assert!(!pair.delivers("a"));
    assert!(!pair.passes("a"));
}

#[test]
fn a_lost_removal_of_a_value_that_the_subscriber_has_yet_to_report_drops_no_message() {
    let mut pair = Pair::new();
    let added = pair.fire("a", true);
    pair.fire("a", false);
    pair.read(&added);
    assert!(pair.delivers("a"));
}

#[test]
fn a_lost_edit_of_a_filter_that_passes_everything_drops_no_message() {
    let mut pair = Pair::new();
    let trigger = Some(NamedParameters { name: "t".into(), parameters: Vec::new() });
    pair.subscriber = FilterDefinition::new(None, trigger, 0, vec![], &Settings::lan()).unwrap();
    pair.sync();
    pair.fire("a", true);
    assert!(pair.delivers("b"));
    assert!(pair.would_fire("b"));
}

#[test]
fn an_ack_request_admits_nothing_and_changes_no_rules_once_the_edit_is_read() {
    let mut pair = Pair::with_a();
    let removal = pair.fire("a", false);
    let excluded = pair.publish("a", Vec::new()).unwrap();
    assert!(!pair.passes("other"));

    pair.read(&removal);
    let rules = pair.rules();
    assert!(!pair.read(&excluded));
    assert_eq!(pair.rules(), rules);
}

#[test]
fn an_ack_request_that_does_not_fit_is_left_out_and_its_message_is_sent() {
    let mut pair = Pair::with_a();
    pair.fire("a", false);
    let envelope = Envelope { subject: Some("a".into()), ..Envelope::default() }.encode();
    let message = OutgoingMessage { envelope: &envelope, ..OutgoingMessage::default() };
    let limit = envelope.len();
    let accept = |it: OutgoingMessage<'_>| match it.envelope.len() {
        size if size > limit => Err(Refusal::EnvelopeTooLarge { size, limit }),
        _ => Ok(it.verdicts.unwrap().passed.len()),
    };
    assert_eq!(pair.publisher.publish("t", false, message, Vec::new, accept), Ok(1));
}

#[test]
fn dormant_edits_are_evicted_by_size_and_that_drops_no_message() {
    // Other subscriptions each leave two edits of this size behind.
    for (others, size, is_kept) in [(300, 1, true), (300, 16_000, false), (200, 16_000, false)] {
        let mut pair = Pair::new();
        let unread = pair.fire("a", true);
        for other in 0..others {
            pair.address.subscription = SubscriptionId(100 + other);
            pair.sync();
            let update = || TriggerEdit::Update(vec![0; size]);
            pair.publish("edit", vec![update()]).unwrap();
            pair.publish("edit", vec![update()]).unwrap();
        }
        pair.address = ADDRESS;
        pair.sync();
        let sent = pair.publish("a", Vec::new()).expect("the message is sent");
        assert_eq!(pair.would_fire("a"), is_kept, "{others} of {size} bytes");
        assert!(pair.read(&unread) && pair.read(&sent));
        assert!(pair.delivers("a"));
        assert_eq!([pair.would_fire("a"), pair.passes("other")], [true, false]);
    }
}
