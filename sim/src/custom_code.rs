//! The custom filter and the trigger of simulated applications, and the engine crate's state
//! machines that run them on one node.
//!
//! The custom filter is a set of subjects, and its update toggles some of them. So an update that
//! is lost or applied twice leaves another set.

use std::{cell::RefCell, collections::BTreeMap, fmt, rc::Rc, sync::Arc};

use rootcast_engine::{
    DeliveredMessage, Engine, Envelope, Incarnation, MessageNumber, NodeId, OutgoingMessage,
    Pattern, Refusal, Revision, SubscriptionId, Time, Topic, custom_filters::*,
};

use crate::{
    SimMessage, SimSubscription, SubjectEdit, SubjectFilter, SubscriptionSpec, spec::SUBJECTS,
};

/// A message as the simulated code reads it.
#[derive(Clone, Default)]
pub(crate) struct SimContent {
    subject: Option<u32>,
    /// What a trigger takes its choices from.
    number: u32,
    /// Each trigger that runs on the message notes its subscription and its edit here.
    pub fired: Rc<RefCell<Vec<(SimSubscription, SubjectEdit)>>>,
}

impl SimContent {
    pub fn new(message: SimMessage, subject: Option<u32>) -> Self {
        Self { subject, number: message.0 as u32, ..Self::default() }
    }
}

/// Its parameters have a byte for each subject, which is 1 if that passes. An update is XORed in.
struct SubjectSet(NamedParameters);

fn subject_bytes(is_set: impl Fn(u32) -> bool) -> Vec<u8> {
    (0..SUBJECTS).map(|subject| is_set(subject).into()).collect()
}

fn subject_set(parameters: Vec<u8>) -> SharedFilter<SimContent> {
    Arc::new(SubjectSet(NamedParameters { name: "subjects".into(), parameters }))
}

impl FilterCode<SimContent> for SubjectSet {
    fn named(&self) -> &NamedParameters {
        &self.0
    }

    fn grammar(&self) -> &'static str {
        "subjects-1"
    }

    fn topics(&self) -> &[Pattern] {
        &[]
    }

    fn matches(&self, _: &str, content: &SimContent) -> Option<bool> {
        Some(content.subject.is_some_and(|subject| self.0.parameters[subject as usize] == 1))
    }

    fn updated(&self, update: &[u8]) -> Result<SharedFilter<SimContent>, String> {
        Ok(subject_set(self.0.parameters.iter().zip(update).map(|(old, it)| old ^ it).collect()))
    }
}

struct SimRegistry;

impl CodeRegistry<SimContent> for SimRegistry {
    fn filter(&self, named: &NamedParameters) -> Option<SharedFilter<SimContent>> {
        Some(subject_set(named.parameters.clone()))
    }

    fn index(&self, _: &str) -> Option<Box<dyn IndexCode<SimContent>>> {
        None
    }

    /// A trigger is named by its subscription's number. It edits a subject other than the
    /// message's, so that a filter seldom becomes empty.
    fn trigger(&self, named: &NamedParameters) -> Option<TriggerCode<SimContent>> {
        let subscription = SimSubscription(named.name.parse().ok()?);
        Some(Box::new(move |mut run| {
            let SimContent { subject, number, fired } = run.content;
            let subject = ((*subject)? + 1 + number % (SUBJECTS - 1)) % SUBJECTS;
            let sets_to = run.custom.is_none().then_some(number % 2 == 0);
            run.edits.push(match sets_to {
                Some(it) => TriggerEdit::value("subject", &subject.to_string().into(), it).ok()?,
                None => TriggerEdit::Update(subject_bytes(|it| it == subject)),
            });
            fired.borrow_mut().push((subscription, SubjectEdit { subject, sets_to }));
            Some(run)
        }))
    }

    fn has_triggers(&self) -> bool {
        true
    }
}

/// What the library keeps beside the engine of a node that has registered code.
pub(crate) struct CustomCode {
    publisher: PublisherFilters<SimContent>,
    /// The filters that are custom or have a trigger.
    pub definitions: BTreeMap<SubscriptionId, OpaqueFilter>,
}

impl CustomCode {
    pub fn new(engine: &mut Engine, me: (NodeId, Incarnation)) -> Self {
        engine.track_opaque_rules();
        let publisher = PublisherFilters::new(me, Box::new(SimRegistry));
        Self { publisher, definitions: BTreeMap::new() }
    }

    /// `None` means that the message must wait for the topic's aggregated interest.
    pub fn publish(
        &mut self,
        (engine, now): (&mut Engine, Time),
        topic: &Topic,
        message: OutgoingMessage<'_>,
        content: SimContent,
    ) -> Option<Result<MessageNumber, Refusal>> {
        if self.publisher.needs_interest(false)
            && !self.publisher.knows_enough(engine.listening(now, topic).ok()?)
        {
            return None;
        }
        self.publisher.apply_updates(std::iter::from_fn(|| engine.poll_opaque_rule()).collect());
        let accept = |it: OutgoingMessage<'_>| engine.publish_with(now, topic.clone(), it);
        let number = self.publisher.publish(topic.as_str(), false, message, || content, accept);
        assert_eq!(self.publisher.check_invariants(), Ok(()));
        Some(number)
    }
}

impl fmt::Debug for CustomCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomCode").finish_non_exhaustive()
    }
}

/// The subscriber's side of one filter that is custom or has a trigger.
pub(crate) struct OpaqueFilter(pub FilterDefinition<SimContent>);

fn set_values(filter: &SubjectFilter) -> EditStep {
    let subjects = (0..SUBJECTS).filter(|subject| filter.has(*subject));
    EditStep::Values(
        ValuesOp::Set,
        "subject".into(),
        subjects.map(|it| it.to_string().into()).collect(),
    )
}

impl OpaqueFilter {
    pub fn new(subscription: SimSubscription, spec: &SubscriptionSpec, engine: &Engine) -> Self {
        let custom = spec.is_custom.then(|| subject_set(subject_bytes(|it| spec.filter.has(it))));
        let first = Vec::from_iter((!spec.is_custom).then(|| set_values(&spec.filter)));
        let trigger = NamedParameters { name: subscription.0.to_string(), parameters: Vec::new() };
        let trigger = spec.has_trigger.then_some(trigger);
        let definition =
            FilterDefinition::new(custom, trigger, spec.session, first, engine.settings());
        Self(definition.expect("a set of subjects is a filter"))
    }

    /// The application's own edit, which makes the filter `new`.
    pub fn edit(
        &mut self,
        (engine, now): (&mut Engine, Time),
        id: SubscriptionId,
        new: &SubjectFilter,
    ) -> Option<Revision> {
        let (old, settings, mut revision) = (self.subjects(), engine.settings().clone(), None);
        let step = match self.0.custom() {
            Some(_) => EditStep::Update(Ok(subject_bytes(|it| old.has(it) != new.has(it)))),
            None => set_values(new),
        };
        let commit = |add, remove| engine.edit(now, id, add, remove).map(|it| revision = Some(it));
        self.0.edit(vec![step], &settings, commit).ok().and(revision)
    }

    /// Returns whether the application gets the message, and the revision of the rules that
    /// acknowledge its trigger result.
    pub fn read(
        &mut self,
        (engine, now): (&mut Engine, Time),
        id: SubscriptionId,
        message: &DeliveredMessage,
    ) -> (bool, Option<Revision>) {
        let envelope = Envelope::decode(&message.envelope).expect("an envelope arrives whole");
        let results = TriggerResult::find_all(&envelope, engine.subscription_address(id));
        let is_admitted = results.iter().any(TriggerResult::admits_message);
        let mut revision = None;
        for result in results {
            let settings = engine.settings().clone();
            let commit = |add: Vec<_>, remove: Vec<_>| {
                engine.edit(now, id, add, remove).map(|it| revision = Some(it))
            };
            // The checker finds an edit that was refused.
            _ = self.0.apply_trigger_result(message.id, result, &settings, commit);
            assert_eq!(self.0.check_invariants(), Ok(()));
        }
        (is_admitted || self.passes(&envelope), revision)
    }

    /// The subjects that the filter passes now.
    pub fn subjects(&self) -> SubjectFilter {
        let about = |it: &u32| Envelope { subject: Some(it.to_string()), ..Envelope::default() };
        (0..SUBJECTS).filter(|subject| self.passes(&about(subject))).collect()
    }

    /// These filters look at nothing but the subject.
    fn passes(&self, envelope: &Envelope) -> bool {
        let subject = envelope.subject.as_ref().and_then(|subject| subject.parse().ok());
        let content = SimContent { subject, ..SimContent::default() };
        self.0.evaluate(&FilterInput::new("t", NodeId::new(0), envelope, &[], &content))
            == Truth::True
    }
}
