//! The filter of a live subscription or responder.
//!
//! A filter has a lock of its own, under which custom code runs. It is taken before the node's,
//! and never by the task that does I/O.

mod callbacks;
mod edit;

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
pub use edit::Edit;
use rootcast_engine::{
    Envelope, Predicate, Refusal, Revision, SubscriptionAddress,
    custom_filters::{EditError, FilterDefinition, FilterInput, TriggerResult},
};
use rootcast_filter::{GRAMMAR, Truth};

use crate::{
    ConstraintId, Content, CustomFilter, Error, Message, Value, custom::downcast,
    runtime::state::SharedNode, support::lock,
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
    definition: Mutex<FilterDefinition<Content>>,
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
        definition: FilterDefinition<Content>,
    ) -> Self {
        let (callbacks, revision, not_evaluable) = Default::default();
        let definition = Mutex::new(definition);
        Self(Arc::new(FilterState {
            shared,
            address,
            definition,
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
        let FilterState { shared, address, revision, .. } = &*self.0;
        let commit = |add, remove| self.commit(add, remove);
        let added = self.change(|definition| definition.edit(edit.0, &shared.settings, commit))?;
        let revision = *lock(revision);
        shared
            .until(|state| state.subscriptions.has_reached(address.subscription, revision))
            .await?;
        Ok(added.into_iter().map(ConstraintId).collect())
    }

    /// The texts of these constraints. It fails if any is not there.
    pub fn get(&self, ids: &[ConstraintId]) -> Result<Vec<String>, Error> {
        let definition = lock(&self.0.definition);
        let text = |id: ConstraintId| definition.constraints().get(&id.0).map(ToString::to_string);
        ids.iter().map(|&id| text(id).ok_or(Error::NoSuchConstraint { id })).collect()
    }

    /// All constraints, in the order in which they were added.
    pub fn constraints(&self) -> Vec<(ConstraintId, String)> {
        let definition = lock(&self.0.definition);
        definition
            .constraints()
            .iter()
            .map(|(id, it)| (ConstraintId(*id), it.to_string()))
            .collect()
    }

    /// The values that let a message pass if `field` has one, in ascending order.
    pub fn values(&self, field: &str) -> Vec<Value> {
        lock(&self.0.definition).values(field).cloned().collect()
    }

    /// The custom filter as it is now, if it is an `F`.
    pub fn custom_filter<F: CustomFilter>(&self) -> Option<F> {
        let custom = lock(&self.0.definition).custom()?.clone();
        downcast(&custom).cloned()
    }

    /// The name of its grammar: `rootcast-constraint-1`, or a custom filter's own.
    pub fn grammar(&self) -> &'static str {
        lock(&self.0.definition).custom().map_or(GRAMMAR, |custom| custom.grammar())
    }

    /// [The topics that it cares about](crate::Interest::topics), sorted. An empty list means all
    /// topics.
    pub fn topics(&self) -> Vec<String> {
        lock(&self.0.definition).topics().iter().map(|topic| topic.as_str().into()).collect()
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

    /// Makes an opaque filter's final decision on a message that is being read, and applies the
    /// edits that its trigger made.
    pub(crate) fn admits(&self, message: &Message, envelope: &Bytes) -> bool {
        let (id, envelope) = (message.id.0, Envelope::decode(envelope).unwrap_or_default());
        let results = TriggerResult::find_all(&envelope, self.0.address);
        let is_admitted = results.iter().any(TriggerResult::admits_message);
        for result in results {
            let (settings, commit) =
                (&self.0.shared.settings, |add, remove| self.commit(add, remove));
            match self.change(|it| it.apply_trigger_result(id, result, settings, commit)) {
                Ok(()) | Err(Error::ShutDown | Error::Unsubscribed) => {}
                Err(error) => {
                    tracing::warn!("a trigger's change to its filter was refused: {error}")
                }
            }
        }
        if is_admitted {
            return true;
        }
        let (topic, content) = (message.topic(), message.content());
        let input = FilterInput::new(topic, id.publisher, &envelope, content.payload(), content);
        let truth = lock(&self.0.definition).evaluate(&input);
        if truth == Truth::NotEvaluable {
            self.0.not_evaluable.fetch_add(1, Relaxed);
        }
        truth == Truth::True
    }

    /// Runs an edit under the filter's lock, and then the callbacks outside it.
    fn change<T>(
        &self,
        edit: impl FnOnce(&mut FilterDefinition<Content>) -> Result<T, EditError>,
    ) -> Result<T, Error> {
        let mut definition = lock(&self.0.definition);
        let before = definition.topics().to_vec();
        let result = edit(&mut definition);
        let change = TopicChange::between(&before, definition.topics());
        drop(definition);
        if let Some(change) = change {
            let callbacks = lock(&self.0.callbacks).clone();
            callbacks.notify(&change);
        }
        if let Err(EditError::Refused(Refusal::Leaving)) = result {
            // Tells a subscription that has ended from a node that has.
            self.0.shared.lock().subscriptions.check_live(self.0.address.subscription)?;
        }
        result.map_err(Error::bad_edit)
    }

    /// Gives the engine the predicates that an edit adds and removes.
    fn commit(&self, add: Vec<Predicate>, remove: Vec<Predicate>) -> Result<(), Refusal> {
        let (mut state, id) = (self.0.shared.lock(), self.0.address.subscription);
        state.subscriptions.check_live(id).map_err(|_| Refusal::Leaving)?;
        if !add.is_empty() || !remove.is_empty() {
            let revision = state.try_input(|engine, now| engine.edit(now, id, add, remove))?;
            *lock(&self.0.revision) = Some(revision);
        }
        Ok(())
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").finish_non_exhaustive()
    }
}
