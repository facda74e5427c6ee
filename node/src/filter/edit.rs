//! Edits of a live filter, as the application writes them.

use std::fmt;

use serde::Serialize;

use crate::{
    Value,
    custom::{EncodedParameters, encode},
};

/// Names one constraint of one [`Filter`](crate::Filter). It is never used again in that filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConstraintId(pub(super) u64);

impl fmt::Display for ConstraintId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Changes that [`Filter::edit`](crate::Filter::edit) makes in this order, all or none.
///
/// A subscription with no filter gains one by the first change to its constraints or values, and
/// from then on only what that filter lets pass arrives.
#[derive(Clone, Debug, Default)]
#[must_use = "an edit does nothing until a filter is given it"]
pub struct Edit(pub(super) Vec<EditAction>);

#[derive(Clone, Debug)]
pub(super) enum EditAction {
    Add(String),
    Modify(ConstraintId, String),
    Remove(ConstraintId),
    RemoveAll,
    Values(ValuesOp, String, Vec<Value>),
    Topics(Vec<String>),
    Update(EncodedParameters),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ValuesOp {
    Add,
    Remove,
    Set,
}

impl Edit {
    /// No change yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a constraint.
    pub fn add_constraint(self, constraint: impl Into<String>) -> Self {
        self.then(EditAction::Add(constraint.into()))
    }

    /// Gives a constraint another text.
    pub fn modify_constraint(self, id: ConstraintId, constraint: impl Into<String>) -> Self {
        self.then(EditAction::Modify(id, constraint.into()))
    }

    /// Removes a constraint.
    pub fn remove_constraint(self, id: ConstraintId) -> Self {
        self.then(EditAction::Remove(id))
    }

    /// Removes all constraints and values, after which nothing passes.
    pub fn remove_all(self) -> Self {
        self.then(EditAction::RemoveAll)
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
        self.then(EditAction::Topics(
            patterns.into_iter().map(|text| text.as_ref().into()).collect(),
        ))
    }

    /// Gives a custom filter one of [its own updates](crate::CustomFilter::Update).
    pub fn update(self, update: &impl Serialize) -> Self {
        self.then(EditAction::Update(encode(update)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn values(
        self,
        op: ValuesOp,
        field: &str,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        self.then(EditAction::Values(
            op,
            field.into(),
            values.into_iter().map(Into::into).collect(),
        ))
    }

    fn then(mut self, step: EditAction) -> Self {
        self.0.push(step);
        self
    }
}
