//! What all routes share: how a request is read and checked, and how an answer is written.

pub(crate) mod admission;
pub(crate) mod auth;
pub(crate) mod body;
pub(crate) mod guard;
pub(crate) mod json;
pub(crate) mod page;
pub(crate) mod problem;
pub(crate) mod query;
pub(crate) mod sse;

pub use self::{problem::Problem, query::Query};
