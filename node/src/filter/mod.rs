//! The filter of a live subscription or responder.
//!
//! A filter has a lock of its own, under which custom code runs. It is taken before the node's,
//! and never by the task that does I/O.

mod callbacks;
mod definition;
mod edit;
mod encoder;
mod evaluator;

use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use callbacks::TopicCallbacks;
pub use callbacks::{CallbackId, TopicChange};
pub(crate) use definition::FilterDefinition;
pub use edit::{ConstraintId, Edit};
use edit::{EditAction, ValuesOp};
use encoder::PredicateDiff;
pub(crate) use evaluator::{Clause, Clauses, FilterBase, FilterInput, covers_topic};
use rootcast_engine::{Envelope, Revision, SubscriptionAddress};
use rootcast_filter::{GRAMMAR, Truth, decode_value};

use crate::{
    Content, CustomFilter, Error, Message, Value,
    custom::{TriggerEdit, TriggerResult, TriggerResultId},
    state::{SharedNode, lock},
};

/// The filter of a [`Subscription`](crate::Subscription) or a [`Responder`](crate::Responder), which
/// can be read and changed while that runs. Clones share it.
///
/// It is a set of constraints with ids and sets of values, any one of which lets a message pass; or
/// it is one [`CustomFilter`].
///
/// ```
/// use rootcast::{Edit, Interest, Node};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::Error> {
/// let node = Node::builder().listen("127.0.0.1:0").start().await?;
/// let moves = node.subscribe(Interest::new("moves").pass_about("ada")).await?;
///
/// let filter = moves.live_filter();
/// let added = filter.edit(Edit::new().add_constraint("headers.volume > 8")).await?;
/// let edit = Edit::new().remove_constraint(added[0]).add_values("subject", ["bo", "cy"]);
/// filter.edit(edit).await?;
/// assert_eq!(filter.values("subject").len(), 3);
/// # node.shutdown().await
/// # }
/// ```
#[derive(Clone)]
pub struct Filter(Arc<FilterState>);

struct FilterState {
    shared: Arc<SharedNode>,
    address: SubscriptionAddress,
    definition: Mutex<FilterDefinition>,
    callbacks: Mutex<TopicCallbacks>,
    /// The revision of the latest edit that was given to the engine.
    revision: Mutex<Option<Revision>>,
    /// Counts only the library's own evaluations; the engine counts the rest.
    not_evaluable: AtomicU64,
}

impl Filter {
    pub(crate) fn new(
        shared: Arc<SharedNode>,
        address: SubscriptionAddress,
        definition: FilterDefinition,
    ) -> Self {
        let (callbacks, revision, not_evaluable) = Default::default();
        Self(Arc::new(FilterState {
            shared,
            address,
            definition: definition.into(),
            callbacks,
            revision,
            not_evaluable,
        }))
    }

    /// Makes all of an edit's changes or, if any is bad, none. It returns once they are in force for
    /// all that is published from then on, with the ids of the constraints that it added.
    ///
    /// A message that is on its way meanwhile may have to pass both the old filter and the new.
    ///
    /// Not cancel-safe: the edit is made when the future is first polled, and stays.
    pub async fn edit(&self, edit: Edit) -> Result<Vec<ConstraintId>, Error> {
        let added = self.apply(edit, None)?;
        let (id, revision) = (self.0.address.subscription, *lock(&self.0.revision));
        self.0.shared.until(|state| state.subscriptions.has_reached(id, revision)).await?;
        Ok(added)
    }

    /// The texts of these constraints. It fails if any is not there.
    pub fn get(&self, ids: &[ConstraintId]) -> Result<Vec<String>, Error> {
        let definition = lock(&self.0.definition);
        let text = |id| definition.constraints.get(id).ok_or(Error::NoSuchConstraint { id: *id });
        ids.iter().map(|id| text(id).map(ToString::to_string)).collect()
    }

    /// All constraints, in the order in which they were added.
    pub fn constraints(&self) -> Vec<(ConstraintId, String)> {
        lock(&self.0.definition)
            .constraints
            .iter()
            .map(|(id, text)| (*id, text.to_string()))
            .collect()
    }

    /// The values that let a message pass if `field` has one, in ascending order.
    pub fn values(&self, field: &str) -> Vec<Value> {
        let definition = lock(&self.0.definition);
        definition
            .values
            .get(field)
            .map_or_else(Vec::new, |values| values.keys().cloned().collect())
    }

    /// The custom filter as it is now, if it is an `F`.
    pub fn custom_filter<F: CustomFilter>(&self) -> Option<F> {
        let custom = lock(&self.0.definition).base.custom.clone()?;
        custom.downcast().cloned()
    }

    /// The name of its grammar: `rootcast-constraint-1`, or a custom filter's own.
    pub fn grammar(&self) -> &'static str {
        lock(&self.0.definition).base.custom.as_ref().map_or(GRAMMAR, |custom| custom.grammar())
    }

    /// [The topics that it cares about](crate::Interest::topics), sorted. An empty list means all
    /// topics.
    pub fn topics(&self) -> Vec<String> {
        lock(&self.0.definition).base.topics().iter().map(|topic| topic.as_str().into()).collect()
    }

    /// How often a constraint was not evaluable for a message, because a field was missing or of the
    /// wrong type or the payload was no JSON; or a custom filter panicked.
    ///
    /// For a filter that is custom or has a trigger, only messages that reached this node count.
    pub fn not_evaluable(&self) -> u64 {
        let upstream = self.0.shared.lock().engine.not_evaluable(self.0.address.subscription);
        upstream.saturating_add(self.0.not_evaluable.load(Relaxed))
    }

    /// Calls `callback` whenever the [topics](Self::topics) change. It runs in the task that made
    /// the edit, or that read the message whose trigger made it, and may use the filter.
    pub fn attach_callback(
        &self,
        callback: impl Fn(&TopicChange) + Send + Sync + 'static,
    ) -> CallbackId {
        lock(&self.0.callbacks).attach(Arc::new(callback))
    }

    /// The callbacks that are attached.
    pub fn callbacks(&self) -> Vec<CallbackId> {
        lock(&self.0.callbacks).attached.keys().copied().collect()
    }

    /// Detaches a callback, and returns whether it was attached.
    pub fn detach_callback(&self, id: CallbackId) -> bool {
        let callback = lock(&self.0.callbacks).attached.remove(&id);
        callback.is_some()
    }

    /// Whether messages must be checked with [`admits`](Self::admits). This never changes.
    pub(crate) fn is_opaque(&self) -> bool {
        lock(&self.0.definition).is_opaque()
    }

    /// Makes the final decision on a message that is being read. Its trigger's edits take effect
    /// here.
    pub(crate) fn admits(&self, message: &Message, envelope: &Bytes) -> bool {
        let envelope = Envelope::decode(envelope).unwrap_or_default();
        if let Some(trigger_result) = TriggerResult::find(&envelope.extra, self.0.address) {
            let id = message.id.0;
            let result_id = TriggerResultId {
                publisher: (id.publisher, id.incarnation),
                number: trigger_result.number,
            };
            self.apply_trigger_edits(trigger_result.edits, result_id);
            return true;
        }
        let (topic, content): (_, &Content) = (message.topic(), message);
        let fields = envelope.fields(topic, message.id.0.publisher, content.payload());
        let truth = lock(&self.0.definition).evaluate(&FilterInput { topic, content, fields });
        if truth == Truth::NotEvaluable {
            self.0.not_evaluable.fetch_add(1, Relaxed);
        }
        truth == Truth::True
    }

    fn apply_trigger_edits(&self, edits: Vec<TriggerEdit>, result_id: TriggerResultId) {
        if edits.is_empty() {
            return;
        }
        let steps = edits.into_iter().filter_map(|edit| match edit {
            TriggerEdit::Update(update) => Some(EditAction::Update(Ok(update))),
            TriggerEdit::Value { field, value, is_present } => {
                let op = if is_present { ValuesOp::Add } else { ValuesOp::Remove };
                Some(EditAction::Values(op, field, vec![decode_value(&value)?]))
            }
        });
        match self.apply(Edit(steps.collect()), Some(result_id)) {
            Ok(_) | Err(Error::ShutDown | Error::Unsubscribed) => {}
            Err(error) => {
                tracing::warn!("a trigger's change to its filter was refused: {error}");
                // Acknowledging the result without its edits removes them from the publisher's
                // replica.
                self.apply(Edit::new(), Some(result_id)).ok();
            }
        }
    }

    fn apply(
        &self,
        edit: Edit,
        result_id: Option<TriggerResultId>,
    ) -> Result<Vec<ConstraintId>, Error> {
        let FilterState { shared, address, definition, callbacks, revision, .. } = &*self.0;
        let commit = |diff: PredicateDiff| {
            let (add, remove) = diff.split();
            let mut state = shared.lock();
            state.subscriptions.check_live(address.subscription)?;
            if !add.is_empty() || !remove.is_empty() {
                let answer = state
                    .request(|engine, now| engine.edit(now, address.subscription, add, remove));
                *lock(revision) = Some(answer.map_err(Error::refused)?);
            }
            Ok(())
        };
        let mut definition = lock(definition);
        let before = definition.base.topics().to_vec();
        let added = definition.edit(edit, result_id, &shared.settings, commit)?;
        let change = TopicChange::between(&before, definition.base.topics());
        drop(definition);
        if let Some(change) = change {
            let callbacks = lock(callbacks).clone();
            callbacks.notify(&change);
        }
        Ok(added)
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}
