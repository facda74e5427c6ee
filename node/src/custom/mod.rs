//! Filters and triggers that are the application's own code. No code is sent over the network.
//!
//! [`rootcast_engine::custom_filters`] decides when that code runs. This module gives it the code,
//! with the types erased and the panics caught.

mod filter;
mod parameters;
mod registry;
mod trigger;

pub(crate) use filter::downcast;
pub use filter::{CustomFilter, FilterIndex};
pub(crate) use parameters::{EncodedParameters, encode};
pub(crate) use registry::Registry;
pub use trigger::{Firing, Trigger};
