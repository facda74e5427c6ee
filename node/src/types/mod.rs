//! The values that the API takes and returns. None of them refers to a running node.

pub(crate) mod content;
pub(crate) mod error;
pub(crate) mod id;
pub(crate) mod latency;
pub(crate) mod peer;
pub(crate) mod publishable;
pub(crate) mod receipt;
pub(crate) mod settings;
pub(crate) mod stats;
pub(crate) mod status;
pub(crate) mod subscriber;
pub(crate) mod view;
