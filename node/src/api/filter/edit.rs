//! Edits of a live filter, as the application writes them.

use rootcast_engine::custom_filters::{EditStep, ValuesOp};
use serde::Serialize;

use crate::{ConstraintId, Value, custom::encode};

/// Changes that [`Filter::edit`](crate::Filter::edit) makes in this order, all or none.
///
/// A subscription with no filter gains one by the first change to its constraints or values, and
/// from then on only what that filter lets pass arrives.
#[derive(Clone, Debug, Default)]
#[must_use = "an edit does nothing until a filter is given it"]
pub struct Edit(pub(crate) Vec<EditStep>);

impl Edit {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a constraint.
    pub fn add_constraint(self, constraint: impl Into<String>) -> Self {
        self.then(EditStep::Add(constraint.into()))
    }

    /// Gives a constraint another text.
    pub fn modify_constraint(self, id: ConstraintId, constraint: impl Into<String>) -> Self {
        self.then(EditStep::Modify(id.0, constraint.into()))
    }

    /// Removes a constraint.
    pub fn remove_constraint(self, id: ConstraintId) -> Self {
        self.then(EditStep::Remove(id.0))
    }

    /// Removes all constraints and values, after which nothing passes.
    pub fn remove_all(self) -> Self {
        self.then(EditStep::RemoveAll)
    }

    /// Also passes messages that have one of these values in `field`. Only the new values are sent.
    pub fn add_values(
        self,
        field: &str,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.values(ValuesOp::Add, field, values)
    }

    /// Takes these out of the values of `field`. Those that are not there are ignored.
    pub fn remove_values(
        self,
        field: &str,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.values(ValuesOp::Remove, field, values)
    }

    /// Replaces the values of `field`. Only the difference is sent.
    pub fn set_values(
        self,
        field: &str,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.values(ValuesOp::Set, field, values)
    }

    /// Replaces [the topics that the filter cares about](crate::Interest::topics). An empty list
    /// means all topics.
    pub fn set_topics(self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.then(EditStep::Topics(patterns.into_iter().map(|it| it.as_ref().into()).collect()))
    }

    /// Gives a custom filter one of [its own updates](crate::CustomFilter::Update).
    pub fn update(self, update: &impl Serialize) -> Self {
        self.then(EditStep::Update(encode(update)))
    }

    fn values(
        self,
        op: ValuesOp,
        field: &str,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.then(EditStep::Values(op, field.into(), values.into_iter().map(Into::into).collect()))
    }

    fn then(mut self, step: EditStep) -> Self {
        self.0.push(step);
        self
    }
}
