//! Publisher-side filtering: the subscribers' custom filters and triggers, which a publisher runs
//! before it sends.
//!
//! [`PublisherFilters`] has a lock of its own, which is taken before the node's and held until the
//! message is accepted. So trigger edits take effect in the order of the messages that carry them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rootcast_engine::{
    Envelope, FilterVerdicts, Incarnation, NodeId, OpaqueRule, OpaqueRuleId, Pattern,
    SubscriptionAddress,
};
use rootcast_filter::{Constraint, Index};

use super::{
    OpaqueRuleBody, Registry, TriggerResult, filter_groups::FilterGroups, replica::FilterReplica,
};
use crate::{
    Content, Error,
    filter::{Clause, FilterInput},
    publishable::Outgoing,
};

pub(crate) struct PublisherFilters {
    me: (NodeId, Incarnation),
    latest: Option<OpaqueRuleId>,
    rules: HashMap<OpaqueRuleId, (Pattern, OpaqueRuleKind)>,
    /// The custom filters of subscribers at index 0, and those of responders at index 1.
    filter_groups: [FilterGroups; 2],
    /// The opaque rules that this node cannot run. Every message passes them.
    unknown: Index<OpaqueRuleId>,
    headers: Index<(SubscriptionAddress, OpaqueRuleId)>,
    replicas: BTreeMap<SubscriptionAddress, FilterReplica>,
    /// The replicas that have clauses but currently no header. Every message passes them too.
    headerless: BTreeSet<SubscriptionAddress>,
    last_result_number: u64,
}

enum OpaqueRuleKind {
    Unknown,
    Custom { is_responder: bool },
    TriggerHeader(SubscriptionAddress),
    Clause(SubscriptionAddress, Clause),
}

/// The result of running the filters and triggers on one message.
#[derive(Default)]
pub(crate) struct FilteringResult {
    pub(crate) verdicts: Option<FilterVerdicts>,
    /// What to send in place of the message, if a trigger changed it or produced a result to
    /// attach.
    pub(crate) rewritten: Option<(Envelope, Content)>,
    trigger_results: Vec<TriggerResult>,
}

/// The result of running triggers: the message if they replaced it, the subscriptions whose
/// triggers ran, and the edits that those made.
#[derive(Default)]
struct Firings {
    replaced: Option<Content>,
    fired: BTreeSet<SubscriptionAddress>,
    trigger_results: Vec<TriggerResult>,
}

impl PublisherFilters {
    pub(crate) fn new(me: (NodeId, Incarnation)) -> Self {
        let (rules, filter_groups, unknown, headers, replicas, headerless) = Default::default();
        Self {
            me,
            latest: None,
            rules,
            filter_groups,
            unknown,
            headers,
            replicas,
            headerless,
            last_result_number: 0,
        }
    }

    pub(crate) fn apply_updates(
        &mut self,
        updates: Vec<(OpaqueRuleId, Option<OpaqueRule>)>,
        registry: &Registry,
    ) {
        let mut changed_replicas = BTreeSet::new();
        for (id, opaque_rule) in updates {
            changed_replicas.extend(match opaque_rule {
                Some(opaque_rule) => self.add(id, opaque_rule, registry),
                None => self.remove(id),
            });
        }
        // This is done after all updates, because an edit removes a replica's header before it adds
        // the new one.
        for address in changed_replicas {
            let Some(replica) = self.replicas.get(&address) else { continue };
            self.headerless.remove(&address);
            if replica.rules.is_empty() {
                self.replicas.remove(&address);
            } else if replica.header_count == 0 {
                self.headerless.insert(address);
            }
        }
    }

    /// Returns the subscription whose replica changed, if any.
    fn add(
        &mut self,
        id: OpaqueRuleId,
        opaque_rule: OpaqueRule,
        registry: &Registry,
    ) -> Option<SubscriptionAddress> {
        let OpaqueRule { pattern, rule, address, is_responder, .. } = opaque_rule;
        self.latest = self.latest.max(Some(id));
        let kind = match (postcard::from_bytes(&rule), address) {
            (Ok(OpaqueRuleBody::Custom(spec)), _) => registry.remote_filter(&spec).map(|filter| {
                self.filter_groups[usize::from(is_responder)]
                    .insert(id, &pattern, filter, registry);
                OpaqueRuleKind::Custom { is_responder }
            }),
            (Ok(OpaqueRuleBody::TriggerHeader(header)), Some(address)) => {
                let replica = self.replicas.entry(address).or_default();
                replica.header_count += 1;
                replica.set_header(header, self.me, registry);
                self.headers.insert(&pattern, None, (address, id));
                Some(OpaqueRuleKind::TriggerHeader(address))
            }
            (Ok(OpaqueRuleBody::Clause { text, is_value }), Some(address)) => {
                Constraint::parse(&text).ok().map(|constraint| {
                    let clause = Clause { constraint, is_value };
                    self.replicas.entry(address).or_default().change_clause_count(&clause, 1);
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
                self.replicas.get_mut(&address)?.header_count -= 1;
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

    /// Runs the filters, and the triggers if `may_fire`. The result has no lasting effect until it
    /// is [committed](Self::commit).
    pub(crate) fn evaluate(
        &mut self,
        topic: &str,
        outgoing: Outgoing<'_>,
        session: u64,
        is_request: bool,
        may_fire: bool,
    ) -> Result<FilteringResult, Error> {
        let mut headers = Vec::new();
        if !is_request {
            headers.extend(self.headers.look_up(topic).unconditional().copied());
        }
        let has_filters = self.filter_groups[usize::from(is_request)].has_any(topic);
        let Some(latest) = self.latest.filter(|_| has_filters || !headers.is_empty()) else {
            return Ok(FilteringResult::default());
        };
        // What a session publishes does not come back to it, so a trigger edit could not reach it
        // either.
        let is_own = |address: &SubscriptionAddress| {
            (address.node, address.incarnation) == self.me && session != 0
        };
        headers
            .retain(|(address, _)| !is_own(address) || self.replicas[address].session() != session);
        headers.sort();

        let original = outgoing.to_content();
        let Firings { replaced: content, fired, mut trigger_results } = match may_fire {
            true => self.fire(topic, &original, &headers)?,
            false => Default::default(),
        };
        let is_replaced = content.is_some();
        let content = content.unwrap_or(original);
        let mut envelope = Envelope { session, ..content.envelope()? };
        let fields = envelope.fields(topic, self.me.0, content.payload());
        let input = FilterInput { topic, content: &content, fields };

        let mut passed = Vec::from_iter(self.unknown.look_up(topic).unconditional().copied());
        passed.extend(self.headerless.iter().flat_map(|address| &self.replicas[address].rules));
        self.filter_groups[usize::from(is_request)].collect_matches(&input, &mut passed);
        for (address, id) in headers {
            let (replica, has_fired) = (&self.replicas[&address], fired.contains(&address));
            let matches = (has_fired && !is_replaced) || replica.matches(&input);
            if has_fired
                && !matches
                && trigger_results.iter().all(|trigger_result| trigger_result.address != address)
            {
                trigger_results.push(TriggerResult {
                    address,
                    number: self.last_result_number + 1,
                    edits: Vec::new(),
                });
            }
            passed.extend((has_fired || matches || replica.may_be_incomplete()).then_some(id));
        }
        drop(input);
        passed.sort();
        passed.dedup();

        envelope.extra = TriggerResult::encode_all(&trigger_results).into();
        let rewritten = (is_replaced || !trigger_results.is_empty()).then_some((envelope, content));
        Ok(FilteringResult {
            verdicts: Some(FilterVerdicts { latest, passed }),
            rewritten,
            trigger_results,
        })
    }

    /// Runs, once each, the triggers whose filters pass the message as it was published.
    fn fire(
        &self,
        topic: &str,
        original: &Content,
        headers: &[(SubscriptionAddress, OpaqueRuleId)],
    ) -> Result<Firings, Error> {
        let Firings { mut replaced, mut fired, mut trigger_results } = Firings::default();
        let envelope = original.envelope()?;
        let fields = envelope.fields(topic, self.me.0, original.payload());
        let input = FilterInput { topic, content: original, fields };
        for &(address, _) in headers {
            let replica = &self.replicas[&address];
            if !(replica.has_trigger() && replica.matches(&input) && fired.insert(address)) {
                continue;
            }
            let content = replaced.as_ref().unwrap_or(original);
            let Some(firing) = replica.fire(topic, address.node, content) else { continue };
            if firing.is_replaced {
                replaced = Some(firing.content);
            }
            if !firing.edits.is_empty() {
                trigger_results.push(TriggerResult {
                    address,
                    number: self.last_result_number + 1,
                    edits: firing.edits,
                });
            }
        }
        Ok(Firings { replaced, fired, trigger_results })
    }

    /// Applies the trigger edits in `result`, once its message has been published.
    pub(crate) fn commit(&mut self, result: FilteringResult) {
        self.last_result_number += 1;
        for TriggerResult { address, number, edits } in result.trigger_results {
            if let Some(replica) = self.replicas.get_mut(&address) {
                replica.apply_edits(number, edits);
            }
        }
    }
}
