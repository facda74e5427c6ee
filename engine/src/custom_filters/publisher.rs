//! The publisher's side: runs its subscribers' custom filters and triggers before it sends.
//!
//! A message must reach the engine before the next is filtered, so that trigger edits take effect
//! in the order of the messages that carry them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rootcast_filter::Index;

use super::{
    code::{CodeRegistry, Replacement},
    dormant::DormantEdits,
    evaluator::{Clause, FilterInput},
    filter_groups::FilterGroups,
    replica::{FilterReplica, build_filter},
    wire::{OpaqueRuleBody, TriggerResult},
};
use crate::{
    Constraint, Envelope, FilterVerdicts, Incarnation, Listening, NodeId, OpaqueRule, OpaqueRuleId,
    OutgoingMessage, Pattern, Refusal, SubscriptionAddress,
};

/// The custom filters and triggers that one publisher has been sent.
pub struct PublisherFilters<C> {
    me: (NodeId, Incarnation),
    registry: Box<dyn CodeRegistry<C>>,
    /// The last rule that was added.
    latest: OpaqueRuleId,
    rules: HashMap<OpaqueRuleId, (Pattern, OpaqueRuleKind)>,
    /// The custom filters of subscribers at index 0, and those of responders at index 1.
    filter_groups: [FilterGroups<C>; 2],
    /// The opaque rules that this node cannot run. Every message passes them.
    unknown: Index<OpaqueRuleId>,
    headers: Index<HeaderRule>,
    replicas: BTreeMap<SubscriptionAddress, FilterReplica<C>>,
    /// The replicas that have clauses but currently no header. Every message passes them too.
    headerless: BTreeSet<SubscriptionAddress>,
    dormant: DormantEdits,
    next_result_number: u64,
}

/// A trigger header's rule, after the subscription that it belongs to.
type HeaderRule = (SubscriptionAddress, OpaqueRuleId);

enum OpaqueRuleKind {
    Unknown,
    Custom { is_responder: bool },
    TriggerHeader(SubscriptionAddress),
    Clause(SubscriptionAddress, Clause),
}

/// What the triggers did with one message.
#[derive(Default)]
struct Firings<C> {
    replacement: Option<Replacement<C>>,
    /// The subscriptions whose triggers ran.
    fired: BTreeSet<SubscriptionAddress>,
    results: Vec<TriggerResult>,
}

impl<C: Clone + Default + 'static> PublisherFilters<C> {
    /// For the node `me`, whose engine must [track opaque rules](crate::Engine::track_opaque_rules).
    pub fn new(me: (NodeId, Incarnation), registry: Box<dyn CodeRegistry<C>>) -> Self {
        let (latest, rules, filter_groups, unknown, headers, replicas, headerless) =
            Default::default();
        Self {
            me,
            registry,
            latest,
            rules,
            filter_groups,
            unknown,
            headers,
            replicas,
            headerless,
            dormant: DormantEdits::default(),
            next_result_number: 1,
        }
    }

    /// Whether a message must wait until the engine [knows who is listening](crate::Engine::listening).
    /// If it went sooner, a trigger would miss it, or a request would miscount its responders.
    pub fn needs_interest(&self, is_request: bool) -> bool {
        is_request || self.registry.has_triggers()
    }

    /// Whether such a message may go, given what the engine knows. A new root may not have heard of
    /// every trigger yet.
    pub fn knows_enough(&self, listening: Option<Listening>) -> bool {
        listening.is_some_and(|it| it.is_confirmed || !self.registry.has_triggers())
    }

    /// Takes all that [`Engine::poll_opaque_rule`](crate::Engine::poll_opaque_rule) has to give.
    pub fn apply_updates(&mut self, updates: Vec<(OpaqueRuleId, Option<OpaqueRule>)>) {
        let mut changed_replicas = BTreeSet::new();
        for (id, opaque_rule) in updates {
            changed_replicas.extend(match opaque_rule {
                Some(opaque_rule) => self.add(id, opaque_rule),
                None => self.remove(id),
            });
        }
        // This is done after all updates, because an edit removes a replica's header before it adds
        // the new one.
        for address in changed_replicas {
            let Some(replica) = self.replicas.get_mut(&address) else { continue };
            replica.adopt_header(self.me, &*self.registry);
            self.headerless.remove(&address);
            if !replica.rules.is_empty() {
                self.headerless.extend((!replica.has_header()).then_some(address));
            } else if let Some(replica) = self.replicas.remove(&address) {
                self.dormant.insert(address, replica.into_unacked_edits());
            }
        }
    }

    fn replica_or_new(&mut self, address: SubscriptionAddress) -> &mut FilterReplica<C> {
        self.replicas.entry(address).or_insert_with(|| self.dormant.take_replica(address))
    }

    /// Returns the subscription whose replica changed, if any.
    fn add(&mut self, id: OpaqueRuleId, opaque_rule: OpaqueRule) -> Option<SubscriptionAddress> {
        let OpaqueRule { pattern, rule, address, is_responder, .. } = opaque_rule;
        self.latest = self.latest.max(id);
        let registry = &*self.registry;
        let kind = match (postcard::from_bytes(&rule), address) {
            (Ok(OpaqueRuleBody::Custom(spec)), _) => build_filter(registry, &spec).map(|filter| {
                self.filter_groups[usize::from(is_responder)]
                    .insert(id, &pattern, filter, registry);
                OpaqueRuleKind::Custom { is_responder }
            }),
            (Ok(OpaqueRuleBody::TriggerHeader(header)), Some(address)) => {
                self.replica_or_new(address).add_header(id, header);
                self.headers.insert(&pattern, None, (address, id));
                Some(OpaqueRuleKind::TriggerHeader(address))
            }
            (Ok(OpaqueRuleBody::Clause { text, is_value }), Some(address)) => {
                Constraint::parse(&text).ok().map(|constraint| {
                    let clause = Clause { constraint, is_value };
                    self.replica_or_new(address).change_clause_count(&clause, 1);
                    OpaqueRuleKind::Clause(address, clause)
                })
            }
            _ => None,
        };
        let kind = kind.unwrap_or_else(|| {
            self.unknown.insert(&pattern, None, id);
            OpaqueRuleKind::Unknown
        });
        let address = address.filter(|_| {
            matches!(kind, OpaqueRuleKind::TriggerHeader(_) | OpaqueRuleKind::Clause(..))
        });
        self.rules.insert(id, (pattern, kind));
        self.replicas.get_mut(&address?)?.rules.insert(id);
        address
    }

    /// Returns the subscription whose replica changed, if any.
    fn remove(&mut self, id: OpaqueRuleId) -> Option<SubscriptionAddress> {
        let (pattern, kind) = self.rules.remove(&id)?;
        let address = match kind {
            OpaqueRuleKind::Unknown => {
                self.unknown.remove(&pattern, None, &id);
                return None;
            }
            OpaqueRuleKind::Custom { is_responder } => {
                self.filter_groups[usize::from(is_responder)].remove(id);
                return None;
            }
            OpaqueRuleKind::TriggerHeader(address) => {
                self.headers.remove(&pattern, None, &(address, id));
                self.replicas.get_mut(&address)?.remove_header(id);
                address
            }
            OpaqueRuleKind::Clause(address, clause) => {
                self.replicas.get_mut(&address)?.change_clause_count(&clause, -1);
                address
            }
        };
        self.replicas.get_mut(&address)?.rules.remove(&id);
        Some(address)
    }

    /// Runs the filters and triggers on a message or a request, and has `accept` give the outcome to
    /// the engine. The triggers' edits take effect only if that succeeds.
    ///
    /// `accept` is called again only if the triggers made the message too large. The message then
    /// goes without its ack requests, and failing that as it was published.
    pub fn publish<T>(
        &mut self,
        topic: &str,
        is_request: bool,
        message: OutgoingMessage<'_>,
        content: impl FnOnce() -> C,
        mut accept: impl FnMut(OutgoingMessage<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut headers = Vec::new();
        if !is_request {
            headers.extend(self.headers.look_up(topic).unconditional().copied());
        }
        if headers.is_empty() && !self.filter_groups[usize::from(is_request)].has_any(topic) {
            return accept(message);
        }
        // The engine refuses an envelope that is too large to decode.
        let Some(envelope) = Envelope::decode(message.envelope) else { return accept(message) };
        // What a session publishes does not come back to it, so a trigger's edit could not either.
        headers.retain(|(address, _)| {
            let is_own = (address.node, address.incarnation) == self.me && envelope.session != 0;
            !is_own || self.replicas[address].session() != envelope.session
        });
        headers.sort();

        let (publisher, content) = (self.me.0, content());
        let original = FilterInput::new(topic, publisher, &envelope, message.payload, &content);
        let (mut firings, mut requests_acks) = (self.fire(&original, &headers), true);
        loop {
            let Firings { replacement, fired, results } = &mut firings;
            let (envelope_sent, payload, content) = match &*replacement {
                Some(it) => (&it.envelope, &it.payload[..], &it.content),
                None => (&envelope, message.payload, &content),
            };
            let input = FilterInput::new(topic, publisher, envelope_sent, payload, content);
            let mut passed = self.passed_without_header(&input, is_request);
            let mut awaited_acks = BTreeMap::new();
            for &(address, id) in &headers {
                let (replica, has_fired) = (&self.replicas[&address], fired.contains(&address));
                let matches = (has_fired && replacement.is_none()) || replica.matches(&input);
                // A subscription whose trigger ran gets the message, whatever that has become.
                if has_fired && !matches && results.iter().all(|it| it.address != address) {
                    let number = self.next_result_number;
                    results.push(TriggerResult {
                        address,
                        number,
                        edits: Vec::new(),
                        is_ack_request: false,
                    });
                }
                if has_fired || matches || replica.may_want(&input) {
                    passed.push(id);
                    awaited_acks.extend(replica.awaited_ack().map(|number| (address, number)));
                }
            }
            passed.sort();
            passed.dedup();

            // A result that has edits is acknowledged anyway, and with it all earlier ones.
            for result in results.iter().filter(|result| !result.edits.is_empty()) {
                awaited_acks.remove(&result.address);
            }
            let result_count = results.len();
            if requests_acks {
                let requests = awaited_acks.into_iter();
                results.extend(requests.map(|(to, number)| TriggerResult::ack_request(to, number)));
            }
            let rewritten = (replacement.is_some() || !results.is_empty()).then(|| {
                let extra = TriggerResult::encode_all(results).into();
                Envelope { session: envelope.session, extra, ..envelope_sent.clone() }.encode()
            });
            let has_ack_requests = results.drain(result_count..).len() > 0;
            let envelope = rewritten.as_deref().unwrap_or(message.envelope);
            let verdicts = Some(&FilterVerdicts { latest: self.latest, passed });
            match accept(OutgoingMessage { envelope, payload, verdicts }) {
                Err(Refusal::TooLarge { .. } | Refusal::EnvelopeTooLarge { .. })
                    if rewritten.is_some() => {}
                answer => return answer.inspect(|_| self.commit(firings.results)),
            }
            requests_acks = false;
            if !has_ack_requests {
                firings = Firings::default();
            }
        }
    }

    /// Runs, once each, the triggers whose filters pass the message as it was published.
    fn fire(&self, original: &FilterInput<'_, C>, headers: &[HeaderRule]) -> Firings<C> {
        let Firings { mut replacement, mut fired, mut results } = Firings::default();
        for &(address, _) in headers {
            let replica = &self.replicas[&address];
            if !(replica.has_trigger() && replica.matches(original) && fired.insert(address)) {
                continue;
            }
            let content = replacement.as_ref().map_or(original.content, |it| &it.content);
            let Some(run) = replica.fire(original.topic, address.node, content) else { continue };
            if !run.edits.is_empty() {
                let number = self.next_result_number;
                results.push(TriggerResult {
                    address,
                    number,
                    edits: run.edits,
                    is_ack_request: false,
                });
            }
            replacement = run.replacement.or(replacement);
        }
        Firings { replacement, fired, results }
    }

    /// The rules that a message passes, apart from those of replicas that have a header.
    fn passed_without_header(
        &mut self,
        input: &FilterInput<'_, C>,
        is_request: bool,
    ) -> Vec<OpaqueRuleId> {
        let mut passed = Vec::from_iter(self.unknown.look_up(input.topic).unconditional().copied());
        passed.extend(self.headerless.iter().flat_map(|address| &self.replicas[address].rules));
        self.filter_groups[usize::from(is_request)].collect_matches(input, &mut passed);
        passed
    }

    /// Applies the triggers' edits, once their message has been published.
    fn commit(&mut self, results: Vec<TriggerResult>) {
        self.next_result_number += 1;
        for TriggerResult { address, number, edits, .. } in results {
            if let Some(replica) = self.replicas.get_mut(&address) {
                replica.apply_edits(number, edits);
            }
        }
    }

    /// Checks that each replica agrees with the rules, and with its own edits.
    pub fn check_invariants(&self) -> Result<(), String> {
        for (address, replica) in &self.replicas {
            if replica.rules.is_empty()
                || replica.rules.iter().any(|id| !self.rules.contains_key(id))
                || self.headerless.contains(address) == replica.has_header()
                || !replica.is_consistent()
            {
                return Err(format!("the replica of the filter of {address:?} is inconsistent"));
            }
        }
        let is_consistent = self.dormant.is_consistent(|it| self.replicas.contains_key(it));
        is_consistent.then_some(()).ok_or("the dormant trigger edits are inconsistent".into())
    }
}
